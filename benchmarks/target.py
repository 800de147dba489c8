"""The PostgreSQL table of the workload ``load``."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TABLE = """
CREATE TABLE bench.orders (id bigint, customer bigint, ref varchar(36), day date, at timestamp,
    qty smallint, amount numeric(12,2), status varchar(10))
"""
TOTALS = "SELECT count(*), CAST(sum(amount) AS text) FROM bench.orders"


@contextmanager
def counting_loads() -> Iterator[Callable[[Callable[[], dict]], dict]]:
    """Yield a function that gives a tool's run an empty table, and takes what arrived for its findings."""
    from tests.support.services import running_postgres

    with running_postgres() as server:
        # dlt does not escape the password that the tests use.
        server.execute("CREATE USER bench SUPERUSER PASSWORD 'bench'")
        url = server.url.set(drivername="postgresql", username="bench", password="bench")
        os.environ["AIRFLOW_CONN_BENCH"] = url.render_as_string(hide_password=False)

        def counted(run: Callable[[], dict]) -> dict:
            server.execute("DROP SCHEMA IF EXISTS bench CASCADE", "CREATE SCHEMA bench", TABLE, "CHECKPOINT")
            result = run()
            return result | {
                "findings": dict(zip(("loaded", "total"), server.execute(TOTALS)[0], strict=True))
            }

        yield counted
