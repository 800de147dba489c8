import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.issue import IssueKind
from tests.servers.store.conftest import START
from tests.servers.store.reports import DRIFT, KEYS, drift, files, orphans, report, run, table

pytestmark = pytest.mark.usefixtures("default_store", "calendar")


def states():
    return [issue.state for issue in store.fetch_issues(state=None, sort="id")]


def test_a_report_comes_back_as_it_went_in():
    written = report(drift(), orphans("a", "b"), drift(found="date"), drift("note", "extra_field", "low"))
    recorded = store.record_report(written, run=run())

    (stored,) = store.run_reports("orders", "monday")
    assert stored.report == written
    assert (stored.run, stored.at, stored.issue_ids) == (run(), START, recorded.issue_ids)
    assert store.load_report(recorded.report_id) == stored
    assert store.run_reports("orders", "monday", "another_task") == []
    assert [issue.field for issue in recorded.opened] == ["amount", "id", "note"]
    assert json.loads(json.dumps(recorded.opened[1].to_dict()))["first_seen"] == "2030-01-07T09:00:00+00:00"


def test_findings_with_one_identity_are_one_issue_and_all_are_kept():
    first, second = drift(severity="medium", count=2), drift(found="date", count=3)
    store.record_report(report(first, second), run=run())

    (issue,) = store.fetch_issues()
    assert (issue.severity, issue.count, issue.message) == ("critical", 5, "amount is string\namount is date")
    assert store.issue_occurrences(issue.id).items[0].findings == [first, second]


def test_repeats_merge_and_a_retry_does_not_count(calendar):
    assert len(store.record_report(report(drift()), run=run()).opened) == 1
    calendar.wait(days=1)
    for attempt in (1, 1, 2):
        again = store.record_report(
            report(drift(), pinned=files("tue.csv")), run=run("tuesday", attempt=attempt)
        )
        assert not again.opened
        assert not again.reopened

    (issue,) = store.fetch_issues()
    assert (issue.occurrences, issue.first_seen, issue.last_seen) == (2, START, START + timedelta(days=1))
    assert [seen.run for seen in store.issue_occurrences(issue.id)] == [run("tuesday", attempt=2), run()]
    assert store.issue_occurrences(issue.id, limit=1).total == 2


def test_drift_is_resolved_by_a_clean_run_and_reopened_by_a_recurrence():
    (issue,) = store.record_report(report(drift()), run=run()).opened
    assert [gone.id for gone in store.record_report(report(), run=run("tuesday")).resolved] == [issue.id]
    assert store.fetch_issues().total == 0
    assert [back.id for back in store.record_report(report(drift()), run=run("wednesday")).reopened] == [
        issue.id
    ]
    assert [(event.action, event.by) for event in store.issue_events(issue.id)] == [
        ("opened", "orders.gate in monday"),
        ("resolved", "orders.gate in tuesday"),
        ("reopened", "orders.gate in wednesday"),
    ]


@pytest.mark.parametrize(
    ("bad", "clean", "later", "state"),
    [
        pytest.param(
            files(), files(version="v2"), run(attempt=2), "resolved", id="mended in place and cleared"
        ),
        pytest.param(table(), table(), run(attempt=2), "resolved", id="table mended and cleared"),
        pytest.param(files(), files(), run("manual"), "resolved", id="same file, reference mended"),
        pytest.param(files("mon.csv"), files("tue.csv"), run("tuesday"), "open", id="next day, dated path"),
        pytest.param(files(), files(version="v2"), run("tuesday"), "open", id="next day, same path"),
        pytest.param(table(), table(), run("tuesday"), "open", id="next day, same table"),
        pytest.param(table(), table(), run(task="after_reload"), "open", id="another task, same table"),
        pytest.param(files("a.csv"), files("b.csv"), run(attempt=2), "open", id="cleared, but another file"),
    ],
)
def test_only_their_own_batch_resolves_orphans(bad, clean, later, state):
    store.record_report(report(orphans("a"), pinned=bad), run=run())
    store.record_report(report(pinned=clean, master=files("master.csv", "v2")), run=later)
    assert states() == [state]


def test_another_days_reference_makes_another_batch():
    store.record_report(report(orphans("a"), master=files("mon/master.csv")), run=run())
    store.record_report(report(master=files("tue/master.csv")), run=run("tuesday"))
    assert states() == ["open"]


def test_an_unchanged_file_repeats_its_orphans_and_either_run_can_resolve_them():
    store.record_report(report(orphans("a")), run=run())
    store.record_report(report(orphans("a")), run=run("tuesday"))
    store.record_report(report(orphans("z"), pinned=files(version="new")), run=run("wednesday"))
    assert [issue.occurrences for issue in store.fetch_issues(sort="id")] == [2, 1]

    store.record_report(report(pinned=files(version="mended")), run=run("tuesday", attempt=2))
    assert states() == ["resolved", "open"]
    assert [stored.report.blocked for stored in store.run_reports("orders", "tuesday")] == [False]
    assert [stored.report.blocked for stored in store.run_reports("orders", "tuesday", every_try=True)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("hours", "state"), [(1, "resolved"), (24, "open")])
def test_outside_a_dag_a_batch_lasts_the_day(calendar, hours, state):
    store.record_report(report(orphans("a")))
    calendar.wait(hours=hours)
    store.record_report(report(pinned=files(version="v2")))
    assert states() == [state]


def test_a_report_resolves_nothing_that_it_did_not_check():
    store.record_report(report(drift(), orphans("a")), run=run())
    for blind in (
        report(status="partial"),
        report(status="not_run"),
        report(fields=["day"]),
        report(files=50, files_checked=5),
        report(filtered=1),
        report(source="refunds"),
        report(checks=["datatype_validation"]),
        report(checks=[KEYS], rows=None),
        report(seconds=60),
        replace(report(), coverage=report().coverage + report(status="partial").coverage),
        report(drift(None, "unreadable"), drift(None, "unreadable", check=KEYS)),
        report(drift("id", "missing_field"), checks=[KEYS]),
    ):
        store.record_report(blind, run=run(attempt=2))
        assert states()[:2] == ["open", "open"], blind
    store.record_report(report(), run=run(attempt=3))
    assert set(states()) == {"resolved"}


def test_a_filtered_report_resolves_once_it_says_what_it_hid():
    low = drift("note", "extra_field", "low")
    store.record_report(report(drift(), low), run=run())
    store.record_report(report(filtered=1), run=run("tuesday"), hidden=[low])
    assert states() == ["resolved", "open"]


def test_an_outage_ends_even_in_a_filtered_sample():
    store.record_report(report(drift(None, "connection"), status="not_run"), run=run())
    store.record_report(report(filtered=1, files=9), run=run(attempt=2))
    assert states() == ["resolved"]


def test_fields_that_no_contract_lists_any_more():
    found = drift("note", "extra_field"), drift("fax", "missing_field"), orphans("a", field="id,day")
    store.record_report(report(*found), run=run())
    store.record_report(report(contract="another"), run=run(attempt=2))
    assert states() == ["resolved", "open", "resolved"]
    store.record_report(report(contract="orders"), run=run(attempt=3))
    assert states() == ["resolved"] * 3


def test_a_mapped_gate_does_not_resolve_its_siblings_drift():
    for index, found in enumerate([[drift()], [drift()], []]):
        store.record_report(report(*found, pinned=files(f"{index}.csv")), run=run(index=index))
    store.record_report(report(pinned=files("1.csv", "v2")), run=run(index=1, attempt=2))
    assert states() == ["open"]
    assert [recheck.run for recheck in store.plan_rechecks()] == [run(index=0)]
    store.record_report(report(pinned=files("0.csv", "v2")), run=run(index=0, attempt=2))
    assert states() == ["resolved"]


@pytest.mark.parametrize("is_recheck", [False, True])
def test_an_older_batch_run_again_does_not_resolve_a_newer_ones_drift(is_recheck):
    monday = store.record_report(report(), run=run())
    store.record_report(report(drift(), pinned=files("tue.csv")), run=run("tuesday"))
    again = {"recheck_of": monday.report_id} if is_recheck else {"run": run(attempt=2)}
    store.record_report(report(), **again)
    assert states() == ["open"]
    store.record_report(report(pinned=files("tue.csv", "v2")), run=run("tuesday", attempt=2))
    assert states() == ["resolved"]


def test_a_recheck_gets_the_stored_checks_and_resolves_only_its_batch():
    for day, key in (("monday", "a"), ("tuesday", "b")):
        store.record_report(report(orphans(key), pinned=table()), run=run(day), rerun={"day": day})
    monday, _ = store.fetch_issues(sort="id")

    (plan,) = store.plan_rechecks(ids=[monday.id])
    assert (plan.rerun, plan.checks, plan.issue_ids) == ({"day": "monday"}, [(KEYS, "orders")], [monday.id])
    store.record_report(report(orphans("a"), pinned=table()), recheck_of=plan.report_id)
    assert store.get_issue(monday.id).occurrences == 1

    (plan,) = store.plan_rechecks(ids=[monday.id])
    assert plan.rerun == {"day": "monday"}
    store.record_report(report(pinned=table()), recheck_of=plan.report_id, by="ada")
    assert states() == ["resolved", "open"]
    assert store.issue_events(monday.id)[-1].by == "ada"
    assert [stored.report.blocked for stored in store.run_reports("orders", "monday")] == [True]


def test_the_whole_manifest_is_kept_once(default_store):
    # Random tokens do not compress, so the manifest takes more than one row.
    noise = random.Random(0).randbytes
    listing = [{"path": f"in/{n}.json", "size": n, "token": noise(400).hex()} for n in range(3000)]
    pinned = files() | {"files": listing, "count": 3000}
    cut = pinned | {"files": listing[:5], "truncated": True}
    store.record_report(report(pinned=cut), run=run("sunday"))
    assert store.load_manifest(pinned["digest"]) is None

    store.record_report(report(pinned=pinned), run=run())
    parts = default_store.execute("SELECT count(*) FROM drift_document")
    assert default_store.execute("SELECT max(part) FROM drift_document") == [(1,)]
    store.record_report(report(pinned=pinned), run=run("tuesday"))
    assert default_store.execute("SELECT count(*) FROM drift_document") == parts
    assert store.load_manifest(pinned["digest"]) == pinned


def test_a_write_that_fails_at_its_end_leaves_nothing(default_store):
    default_store.execute("ALTER TABLE drift_verdict RENAME TO away")
    try:
        with pytest.raises(StoreError, match="drift_verdict"):
            store.record_report(report(drift()), run=run())
    finally:
        default_store.execute("ALTER TABLE away RENAME TO drift_verdict")
    assert states() == []
    assert store.run_reports("orders", "monday") == []


ODD_NAMES = [
    *("id", "ID", "id ", "id  ", "", "é", "e", "e\u0301", "😀", "😁", "a\0", "a", "a\\u0000", "a\\", "%_"),
    *(
        "\ud800",
        "\udcff",
        "x" * 254,
        "x" * 255,
        "x" * 70_000 + "a",
        "x" * 70_000 + "b",
        "😀" * 254,
        "\0" * 50,
    ),
]


def test_any_name_is_stored_and_stays_distinct():
    def named(name):
        return orphans(name, source=name, field=name, contract=name, message=name)

    store.record_report(report(*map(named, ODD_NAMES)), run=run("\ud800\0", dag="d" * 250))

    for name in ODD_NAMES:
        (issue,) = store.fetch_issues(source=name, dag_ids=["d" * 250])
        assert (issue.field, issue.record_id, issue.message, issue.run.run_id) == (
            name,
            name,
            name,
            "\ud800\0",
        )
    assert sorted(group["field"] for group in store.summary("field")) == sorted(ODD_NAMES)
    assert {state.source for state in store.source_states()} == {*ODD_NAMES, "orders", "master"}
    assert {source for _, source in store.plan_rechecks()[0].checks} == set(ODD_NAMES)
    assert [issue.field for issue in store.fetch_issues(search="\udcff")] == ["\udcff"]


def test_any_field_name_resolves_only_itself():
    store.record_report(report(*map(drift, ODD_NAMES)), run=run())
    recorded = store.record_report(report(checks=[DRIFT], fields=ODD_NAMES[::2]), run=run("tuesday"))
    assert [issue.field for issue in recorded.resolved] == ODD_NAMES[::2]


def test_a_report_with_more_issues_than_one_statement_takes():
    wide = [drift(f"column_{n}", "extra_field", "low") for n in range(1100)]
    assert len(store.record_report(report(*wide), run=run()).opened) == 1100
    assert len(store.record_report(report(*wide[:550]), run=run("tuesday")).resolved) == 550
    assert store.summary("state", state=None) == [
        {"state": "open", "count": 550},
        {"state": "resolved", "count": 550},
    ]


def test_a_field_that_cannot_be_judged_holds_back_only_itself():
    invalid = [replace(orphans("a", field=field), kind=IssueKind.INVALID_VALUE) for field in ("id", "day")]
    store.record_report(report(*invalid), run=run())
    partial = report(drift(source="master"), status="partial", unjudged=["day"])
    store.record_report(partial, run=run(attempt=2))
    assert states()[:2] == ["resolved", "open"]
    assert {state.source: state.blocked for state in store.source_states()} == {
        "master": True,
        "orders": False,
    }


def test_the_logical_date_orders_batches():
    store.record_report(report(drift()), run=run("june"), logical_date=START)
    store.record_report(report(), run=run("january"), logical_date=START - timedelta(days=150))
    assert states() == ["open"]
    assert {state.run for state in store.source_states()} == {run("june")}
