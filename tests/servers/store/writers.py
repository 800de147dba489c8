"""Twenty processes that record into one new store at once. Prints how each ended, as JSON.

Every third is killed after its n-th statement that changes something, and is then tried again, as Airflow
would. The first is killed in the middle of the migration, so that the others start on what it left.
"""

import itertools
import json
import multiprocessing
import os
import signal
import sys

import alembic.command  # noqa: F401
import sqlalchemy as sa

from airflow_provider_drift import connections, store
from tests.servers.store.reports import drift, files, orphans, report, run

WRITERS = 20
KILLED_AFTER = {0: 8, 3: 1, 6: 5, 9: 8, 12: 9, 15: 11, 18: 12}


def report_of(number):
    return report(drift(), orphans(f"key {number}"), pinned=files(f"{number}.csv"))


def write(conn_id, number, attempt, start):
    changes = itertools.count(1)

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def die(connection, cursor, statement, *_):
        changing = statement.split()[0] in ("CREATE", "INSERT", "UPDATE", "DELETE")
        if changing and attempt == 1 and next(changes) == KILLED_AFTER.get(number):
            os.kill(os.getpid(), signal.SIGKILL)

    start.wait()
    store.record_report(report_of(number), conn_id=conn_id, run=run(f"run {number}", attempt=attempt))


def together(conn_id, numbers, attempt):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(len(numbers))
    writers = [context.Process(target=write, args=(conn_id, number, attempt, start)) for number in numbers]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    return [writer.exitcode for writer in writers]


if __name__ == "__main__":
    conn_id = sys.argv[1]
    # Load Airflow and the driver once, and not in every child.
    if (found := connections.require_connection(conn_id)).conn_type != "sqlite":
        connections.server_driver(found)
    first = together(conn_id, [0], 1) + together(conn_id, range(1, WRITERS + 1), 1)
    between = store.fetch_issues(conn_id=conn_id, kind="orphan").total
    # Writers 1 and 2 had succeeded, like a task that dies just after its commit.
    second = together(conn_id, [1, 2, *KILLED_AFTER], 2)
    print(json.dumps({"first": first, "between": between, "second": second}))
