"""Time the store's queries over 100,000 open issues with 1,000,000 occurrences.

Run from the checkout: python -m benchmarks.store [sqlite] [postgres] [mariadb]
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift import store
from airflow_provider_drift.model.issue import Issue, IssueKind, Severity
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import clock, tables
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import chunks, writing
from tests.servers.store.reports import drift, orphans, report
from tests.support.services import Database, running_mariadb, running_postgres

ISSUES, REPEATS, ISSUES_PER_REPORT = 100_000, 10, 10
SOURCES, DAGS, DAYS = 200, 50, 365
GATES = ISSUES // ISSUES_PER_REPORT
NOW = clock.now()


def source_of(gate: int) -> str:
    return f"s3://lake/vendor_{gate % SOURCES}/{{{{ ds }}}}/orders/*.json"


def finding(number: int) -> Issue:
    gate, field = number // ISSUES_PER_REPORT, f"column_{number % 97}"
    return replace(
        orphans(f"key-{number}", f"key-{number + 1}"),
        kind=list(IssueKind)[number % len(IssueKind)],
        severity=list(Severity)[number % len(Severity)],
        source=source_of(gate),
        contract=f"contract_{gate % SOURCES}",
        field=field,
        message=f"{source_of(gate)}.{field}: 2 of 100,000 rows have no match in master.entity_id",
    )


def rows_of_report(number: int) -> Iterator[tuple[sa.Table, dict[str, Any]]]:
    gate, at = number % GATES, NOW - timedelta(days=DAYS * (1 - number / (GATES * REPEATS)))
    run, key = RunRef(f"dag_{gate % DAGS}", f"scheduled__{at}", "gate"), fingerprint(number)
    common = {"id": number + 1, "dag_id": run.dag_id, "blocked": number % 7 == 0}
    keys = dict.fromkeys(("dag_run", "task_instance", "slot", "outline"), key)
    yield tables.reports, common | keys | {"recorded_at": at, "run": asdict(run), "is_recheck": False}
    yield tables.verdicts, common | {"report_id": number + 1, "source": source_of(gate), "day": at.date()}


def rows_of_issue(number: int) -> Iterator[tuple[sa.Table, dict[str, Any]]]:
    issue, gate = finding(number), number // ISSUES_PER_REPORT
    names = {name: str(getattr(issue, name)) for name in ("kind", "severity", "source", "contract", "field")}
    keys = {"id": number + 1, "identity": fingerprint(number), "scope": fingerprint(gate)}
    seen = {"first_seen": NOW - timedelta(days=DAYS), "last_seen": NOW - timedelta(seconds=ISSUES - number)}
    yield (
        tables.issues,
        names | keys | seen | {"state": "open", "check_name": issue.check, "occurrences": REPEATS},
    )
    evidence = {"status": "standing", "findings": {"0": issue.to_dict()}}
    yield tables.occurrences, evidence | {"issue_id": number + 1, "report_id": gate + 1}
    latest = {"issue_id": number + 1, "report_id": gate + 1, "occurrence_id": number + 1}
    words = f"{issue.field}\n{issue.contract}\n{issue.source}\n{issue.kind}\n{issue.message}\nkey-{number}"
    yield tables.sightings, latest | {"dag_id": f"dag_{gate % DAGS}", "words": words}


def fill(database: Database) -> None:
    """Write rows directly, since recording 100,000 reports one by one would take an hour."""
    for rows_of, count in ((rows_of_report, GATES * REPEATS), (rows_of_issue, ISSUES)):
        for numbers in chunks(range(count), 10_000):
            by_table: dict[sa.Table, list[dict[str, Any]]] = {}
            for number in numbers:
                for table, row in rows_of(number):
                    by_table.setdefault(table, []).append(row)
            with writing(None) as connection:
                for table, rows in by_table.items():
                    connection.execute(table.insert(), rows)
    for repeat in range(1, REPEATS):
        database.execute(
            "INSERT INTO drift_occurrence (issue_id, report_id, status, findings) "
            f"SELECT issue_id, report_id + {repeat * GATES}, status, findings "
            f"FROM drift_occurrence WHERE id <= {ISSUES}"
        )
    # Both servers gather statistics by themselves in time. SQLite never does.
    if database.kind == "postgres":
        numbered = ("drift_report", "drift_issue", "drift_verdict")
        database.execute(*(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}" for name in numbered))
        database.execute("VACUUM ANALYZE")
    elif database.kind == "mariadb":
        database.execute(f"ANALYZE TABLE {', '.join(tables.metadata.tables)}")
    assert database.execute("SELECT count(*) FROM drift_occurrence") == [(ISSUES * REPEATS,)]


def cases() -> dict[str, Any]:
    few, every = ({f"dag_{number}" for number in range(count)} for count in (5, DAGS))
    page = partial(store.fetch_issues, limit=50)
    return {
        "list": page,
        "list, last page": partial(page, offset=ISSUES - 50),
        "list by severity": partial(page, sort="-severity, -last_seen"),
        "list of one contract": partial(page, contract="contract_7", severity="critical"),
        "list for a reader of 5 DAGs": partial(page, dag_ids=few),
        "list for a reader of 50 DAGs": partial(page, dag_ids=every),
        "search, one match": partial(page, search="key-77777"),
        "search, all match": partial(page, search="master"),
        "summary by severity": partial(store.summary, "severity"),
        "summary by severity, field": partial(store.summary, "severity, field"),
        "summary by source, severity": partial(store.summary, "source, severity"),
        "summary for a reader of 50 DAGs": partial(store.summary, "severity", dag_ids=every),
        "occurrences of an issue": partial(store.issue_occurrences, 77_777),
        "history of 30 days": store.source_history,
        "state of every source": store.source_states,
        "record a report": lambda: store.record_report(
            report(drift(), orphans("a")), run=RunRef("new", str(time.time()), "gate")
        ),
    }


def milliseconds(call: Any) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


@contextmanager
def empty_database(kind: str) -> Iterator[Database]:
    if kind == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield Database(kind, "", sa.URL.create("sqlite", database=f"{folder}/drift.db"))
        return
    with {"postgres": running_postgres, "mariadb": running_mariadb}[kind]() as server:
        server.execute("CREATE DATABASE benchmark")
        yield replace(server, url=server.url.set(database="benchmark"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["sqlite", "postgres", "mariadb"])
    kinds = parser.parse_args().kinds
    results: dict[str, list[float]] = {name: [] for name in cases()}
    for kind in kinds:
        with empty_database(kind) as database:
            os.environ["AIRFLOW_CONN_DRIFT_DEFAULT"] = database.connection_json()
            fill(database)
            for name, call in cases().items():
                results[name].append(milliseconds(call))
    print(f"| Median of 7, in ms | {' | '.join(kinds)} |\n|---|{'--:|' * len(kinds)}")
    for name, times in results.items():
        print(f"| {name} | {' | '.join(f'{each:.0f}' for each in times)} |")


if __name__ == "__main__":
    main()
