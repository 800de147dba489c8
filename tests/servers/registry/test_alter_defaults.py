"""The statements for a changed contract keep its defaults."""

import pytest
import sqlalchemy as sa

from airflow_provider_drift import Contract
from airflow_provider_drift.contracts.ddl import alter_table

ODD = "it's \\'; --"
OLD = Contract("t", {"id": "int", "qty": {"type": "int default 1", "description": ODD}})
NEW = Contract(
    "t",
    {
        "id": "int",
        "qty": {"type": "bigint default 1", "description": ODD},
        "note": {"type": "string not null", "default": ODD},
    },
)


@pytest.mark.parametrize(("server", "dialect"), [("postgres", "postgres"), ("mariadb", "mysql")])
def test_old_and_new_rows_get_the_defaults(request, server, dialect):
    database = request.getfixturevalue(server)
    database.execute("CREATE TABLE t (id int, qty int DEFAULT 1)", "INSERT INTO t (id) VALUES (1)")
    database.execute(*alter_table("t", dialect, OLD, NEW), "INSERT INTO t (id) VALUES (2)")
    assert database.execute("SELECT * FROM t ORDER BY id") == [(1, 1, ODD), (2, 1, ODD)]
    if dialect == "mysql":
        assert sa.inspect(database.engine).get_columns("t")[1]["comment"] == ODD
