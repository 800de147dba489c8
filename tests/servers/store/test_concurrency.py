import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from airflow_provider_drift import store
from tests.servers.store.reports import drift, report, run
from tests.servers.store.writers import KILLED_AFTER, WRITERS, report_of


def test_twenty_writers_on_a_new_store_lose_and_double_nothing_though_some_are_killed(database, pytestconfig):
    command = [sys.executable, "-m", "tests.servers.store.writers", database.conn_id]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    numbers = range(WRITERS + 1)
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "first": [-signal.SIGKILL if number in KILLED_AFTER else 0 for number in numbers],
        "between": len(numbers) - len(KILLED_AFTER),
        "second": [0] * (len(KILLED_AFTER) + 2),
    }, done.stderr

    at = {"conn_id": database.conn_id}
    (shared,) = store.fetch_issues(kind="type_changed", **at)
    assert shared.occurrences == store.issue_occurrences(shared.id, **at).total == len(numbers)
    assert [event.action for event in store.issue_events(shared.id, **at)] == ["opened"]
    own = sorted((issue.record_id, issue.occurrences) for issue in store.fetch_issues(kind="orphan", **at))
    assert own == sorted((f"key {number}", 1) for number in numbers)
    assert sum(day.blocked for day in store.source_history("orders", **at)) == len(numbers)
    assert database.execute("SELECT count(*) FROM drift_report") == [(len(numbers) + 2,)]
    for number in KILLED_AFTER:
        assert [stored.report for stored in store.run_reports("orders", f"run {number}", **at)] == [
            report_of(number)
        ]


def test_of_many_threads_one_is_told_that_it_opened_the_issue(default_store):
    with ThreadPoolExecutor(8) as pool:
        recorded = pool.map(
            lambda number: store.record_report(report(drift()), run=run(str(number))), range(8)
        )
        assert sum(len(each.opened) for each in recorded) == 1
