import pytest

from airflow_provider_drift import Spark, run_checks
from tests.support.object_store import s3 as s3


def _findings(report):
    told = report.to_dict()
    coverage = [{**entry, "engine": None} for entry in told["coverage"]]
    return told["blocked"], told["issues"], coverage


@pytest.fixture
def alike(spark_session):
    """Run checks with a task for each file, and demand the embedded engine's report word for word."""

    def run(*checks, outputs=(), **options):
        embedded = run_checks(checks, engine="embedded", **options)
        written = [sorted(path.read_text().splitlines()) for path in outputs]
        for path in outputs:
            path.unlink()
        report = run_checks(checks, engine=Spark(session=spark_session, bytes_per_task=1), **options)
        assert {entry["engine"] for entry in report.coverage} == {"spark"}
        assert _findings(report) == _findings(embedded)
        assert [sorted(path.read_text().splitlines()) for path in outputs] == written
        return report

    return run
