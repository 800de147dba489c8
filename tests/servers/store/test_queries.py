from datetime import date, timedelta

import pytest

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import ConfigError
from tests.servers.store.reports import DRIFT, drift, files, orphans, report, run

pytestmark = pytest.mark.usefixtures("default_store", "calendar")


@pytest.fixture
def _five_issues(default_store, calendar):
    store.record_report(report(drift(), drift("Note", "extra_field", "low"), orphans("K-17")), run=run())
    calendar.wait(hours=1)
    of_refunds = {"source": "refunds", "contract": None}
    found = (
        drift("sum", severity="medium", **of_refunds),
        drift(None, "unreadable", message="100% cut", **of_refunds),
    )
    store.record_report(report(*found, source="refunds"), run=run(dag="finance"))


def fields(*filters, **conditions):
    return [issue.field for issue in store.fetch_issues(*filters, **{"sort": "id"} | conditions)]


@pytest.mark.usefixtures("_five_issues")
def test_filters():
    for conditions, expected in [
        ({"severity": "WARNING"}, ["sum"]),
        ({"severity": ["low", "medium"]}, ["Note", "sum"]),
        ({"kind": "orphan"}, ["id"]),
        ({"source": "refunds", "check": DRIFT}, ["sum", None]),
        ({"contract": "orders", "field": ["amount", "sum", "note"]}, ["amount"]),
        ({"record_id": "K-17"}, ["id"]),
        ({"state": "resolved"}, []),
        ({"search": "k-17"}, ["id"]),
        ({"search": "STRING refunds"}, ["sum"]),
        ({"search": "%"}, [None]),
        ({"search": "s_m"}, []),
        ({"search": "string", "dag_ids": {"orders"}}, ["amount", "Note"]),
        ({"dag_ids": ["Finance"]}, []),
        ({"dag_ids": set()}, []),
        ({"source": []}, []),
    ]:
        assert fields(**conditions) == expected, conditions
    assert fields(store.IssueFilter(source="orders"), severity="critical") == ["amount", "id"]


@pytest.mark.usefixtures("_five_issues")
def test_sorting_and_paging():
    assert [issue.field for issue in store.fetch_issues()] == [None, "sum", "id", "Note", "amount"]
    assert fields(sort="-severity, field") == [None, "amount", "id", "sum", "Note"]
    assert fields(sort=["-field"]) == ["sum", "id", "amount", "Note", None]
    pages = [store.fetch_issues(sort="state", limit=2, offset=offset) for offset in (0, 2, 4, 6)]
    assert [issue.field for page in pages for issue in page] == ["amount", "Note", "id", "sum", None]
    assert {page.total for page in pages} == {5}
    assert fields(limit=None, offset=3) == ["sum", None]


@pytest.mark.usefixtures("_five_issues")
def test_summary_counts_by_any_fields():
    assert store.summary("severity, contract") == [
        {"severity": "critical", "contract": "orders", "count": 2},
        {"severity": "critical", "contract": None, "count": 1},
        {"severity": "low", "contract": "orders", "count": 1},
        {"severity": "medium", "contract": None, "count": 1},
    ]
    assert store.summary(["dag_id", "state"], limit=1) == [{"dag_id": "orders", "state": "open", "count": 3}]
    assert store.summary("source", dag_ids=["finance"]) == [{"source": "refunds", "count": 2}]
    assert store.summary("") == [{"count": 5}]


@pytest.mark.parametrize("default_store", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "wrong",
    [
        {"state": "opne"},
        {"kind": "orphans"},
        {"severity": "high"},
        {"sort": "age"},
        {"offset": -1},
        {"ids": ["1"]},
    ],
)
def test_a_misspelt_condition_is_an_error_and_not_an_empty_list(wrong):
    with pytest.raises(ConfigError):
        store.fetch_issues(**wrong)


def test_a_reader_sees_only_the_evidence_of_their_dags():
    mine = store.record_report(report(drift(message="public")), run=run())
    theirs = store.record_report(report(drift(message="salaries"), drift("day")), run=run(dag="finance"))
    store.record_report(report(drift("id"), checks=[]))
    shared, hidden = theirs.issue_ids
    readable = {"dag_ids": {"orders"}}

    assert store.get_issue(shared).message == "salaries"
    assert [(issue.message, issue.run) for issue in store.fetch_issues(**readable)] == [("public", run())]
    assert store.fetch_issues(search="salaries", **readable).total == 0
    assert [seen.report_id for seen in store.issue_occurrences(shared, **readable)] == [mine.report_id]
    assert store.summary("dag_id", **readable) == [{"dag_id": "orders", "count": 1}]
    assert {state.report_id for state in store.source_states(**readable)} == {mine.report_id}
    assert [day.blocked for day in store.source_history("orders", **readable)] == [1]
    assert [plan.report_id for plan in store.plan_rechecks(**readable)] == [mine.report_id]
    for read in (store.get_issue, store.issue_events, store.issue_occurrences):
        with pytest.raises(store.NotFoundError):
            read(hidden, **readable)
    with pytest.raises(store.NotFoundError):
        store.load_report(theirs.report_id, **readable)

    store.record_report(report(), run=run("tuesday", dag="finance"))
    assert [event.by for event in store.issue_events(shared, **readable)] == [str(run()), "another run"]


def test_history_counts_each_task_instance_once(calendar):
    store.record_report(report(drift()), run=run())
    store.record_report(report(drift()), run=run(attempt=2))
    store.record_report(report(), run=run("noon"))
    calendar.wait(days=1)
    store.record_report(report(drift()), run=run("tuesday"))
    store.record_report(report(pinned=files(version="v2")), run=run("tuesday", attempt=2))

    monday, tuesday = date(2030, 1, 7), date(2030, 1, 8)
    assert store.source_history() == [
        store.SourceDay("master", monday, passed=2, blocked=0),
        store.SourceDay("master", tuesday, passed=1, blocked=0),
        store.SourceDay("orders", monday, passed=1, blocked=1),
        store.SourceDay("orders", tuesday, passed=1, blocked=0),
    ]
    assert [day.day for day in store.source_history("orders", since=timedelta(hours=1))] == [tuesday]
