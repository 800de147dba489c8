"""Each backend holds the same rows in its own way, and must give the same findings."""

import pytest

from tests.servers.conformance.backends import InFiles, InTables, OnSpark


@pytest.fixture(
    params=[
        "files",
        "spark",
        *(
            f"{kind}-{engine}"
            for kind in ("sqlite", "postgres", "mariadb")
            for engine in ("database", "embedded")
        ),
    ]
)
def backend(request, tmp_path):
    if request.param == "files":
        return InFiles(tmp_path)
    if request.param == "spark":
        return OnSpark(tmp_path, request.getfixturevalue("spark_session"))
    kind, engine = request.param.split("-")
    return InTables(request.getfixturevalue(kind), engine)
