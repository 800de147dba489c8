from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import Severity
from tests.servers.store.conftest import START
from tests.servers.store.reports import drift, files, orphans, report, run, table

pytestmark = pytest.mark.usefixtures("default_store", "calendar")
WEEK = timedelta(days=7)


def opened(issue, **options):
    return store.record_report(report(issue, **options), run=run()).issue_ids[0]


def waived(issue, **options):
    return store.waive(opened(issue, **options), by="ada", reason="The vendor knows.", until=WEEK)


def passes(issue, when=None, **options):
    (waiver,) = store.find_waivers([issue], report(**options).manifest, run=when or run(attempt=2))
    return waiver is not None


def test_an_acknowledged_issue_blocks_and_stays_acknowledged_until_it_worsens():
    issue_id = opened(drift(severity="medium"))
    assert store.acknowledge(issue_id, by="ada", note="On it.").state == "acknowledged"
    assert store.issue_events(issue_id)[-1] == store.Event("acknowledged", "ada", START, "On it.", None, None)
    assert not passes(drift(severity="medium"))
    assert not store.record_report(report(drift(severity="medium")), run=run("tuesday")).reopened
    assert store.fetch_issues(state="acknowledged").total == 1
    assert store.record_report(report(drift()), run=run("wednesday")).reopened[0].state == "open"


def test_a_waiver_covers_the_same_drift_in_later_batches_until_it_ends(calendar):
    issue = waived(drift())
    found = [drift(message="in another file", count=1), drift("day")]
    assert store.find_waivers(found, report(pinned=files("tue.csv")).manifest, run=run("tuesday")) == [
        store.Waiver(issue.id, "ada", "The vendor knows.", START, START + WEEK),
        None,
    ]
    assert not store.record_report(report(drift()), run=run("tuesday")).reopened
    assert store.summary("state") == [{"state": "waived", "count": 1}]

    calendar.wait(days=7)
    assert not passes(drift())
    assert [(shown.state, shown.waived_until) for shown in store.fetch_issues(state="open")] == [
        ("open", None)
    ]
    assert len(store.record_report(report(drift()), run=run("next week")).reopened) == 1
    assert store.issue_events(issue.id)[-1].note == "The waiver has expired."


def test_a_waiver_does_not_cover_another_type_or_severity():
    issue = waived(drift(severity="medium"))
    assert not passes(drift(severity="medium", found="date"))
    assert not passes(drift(severity="critical"))
    both = report(drift(severity="medium"), drift(severity="medium", found="date"))
    assert [back.id for back in store.record_report(both, run=run("tuesday")).reopened] == [issue.id]


def test_a_waiver_outlives_a_clean_day():
    issue = waived(drift())
    store.record_report(report(), run=run("tuesday"))
    assert passes(drift())
    assert not store.record_report(report(drift()), run=run("wednesday")).reopened
    assert store.get_issue(issue.id).state == "waived"


def test_a_waiver_of_orphans_covers_those_keys_in_that_batch():
    waived(orphans("a", "b"))
    mended = files(version="v2")
    assert passes(orphans("a", "b"))
    assert passes(orphans("a", "b"), run("manual"))
    assert passes(orphans("b"), pinned=mended)
    assert not passes(orphans("a", "c"), pinned=mended)
    assert not passes(orphans("a", "a"), pinned=mended)
    assert not passes(orphans("a", "b", count=3), pinned=mended)
    assert not passes(orphans("a", "b"), run("tuesday"), pinned=mended)


@pytest.mark.parametrize("unseen", [orphans("a", "b", count=500), orphans("***")], ids=["sampled", "masked"])
def test_rows_that_are_not_in_evidence_are_waived_only_while_the_files_are_unchanged(unseen):
    waived(unseen)
    assert passes(unseen)
    assert not passes(unseen, pinned=files(version="v2"))
    assert not passes(unseen, master=files("master.csv", "v2"))


def test_in_a_table_the_count_and_the_samples_must_match():
    waived(orphans("a", "b", count=500), pinned=table())
    assert passes(orphans("a", "b", count=500), pinned=table())
    assert not passes(orphans("a", "b", count=501), pinned=table())
    assert not passes(orphans("a", "c", count=500), pinned=table())
    assert not passes(orphans("a", "b", count=500), run("tuesday"), pinned=table())


def test_an_unreadable_file_is_waived_for_that_file_only():
    waived(drift(None, "unreadable"))
    assert passes(drift(None, "unreadable"))
    assert not passes(drift(None, "unreadable"), pinned=files(version="v2"))


def test_waiving_again_can_shorten_a_waiver(calendar):
    store.waive(waived(drift()).id, by="bo", reason="Only today.", until=START + timedelta(hours=8))
    calendar.wait(days=1)
    assert not passes(drift())


def test_waivers_that_are_refused():
    seen = store.get_issue(opened(drift()))
    store.record_report(report(drift(found="date")), run=run("tuesday"))
    fine = {"by": "ada", "reason": "Known.", "until": WEEK}
    with pytest.raises(store.RefusedError, match="changed since"):
        store.waive(seen.id, **fine, as_of=seen.report_id)
    for wrong in ({"reason": " "}, {"by": ""}, {"until": START}, {"until": None}):
        with pytest.raises(ConfigError):
            store.waive(seen.id, **fine | wrong)
    with pytest.raises(store.RefusedError, match="outage"):
        store.waive(opened(drift(None, "connection"), status="not_run"), **fine)
    with pytest.raises(store.NotFoundError):
        store.waive(2**70, **fine)
    store.clear("orders", by="ada")
    with pytest.raises(store.RefusedError, match="cleared"):
        store.waive(seen.id, **fine)


def test_reopening_and_clearing_end_a_waiver():
    assert store.reopen(waived(drift()).id, by="bo").state == "open"
    assert not passes(drift())
    store.clear(issue_id=waived(drift()).id, by="bo")
    assert not passes(drift())


def test_clearing_narrows_keeps_the_history_and_lets_nothing_through():
    found = report(drift(), orphans("a"), drift("day"), drift("id", contract="refunds"))
    amount, orphan, day, other = store.record_report(found, run=run()).issue_ids
    with pytest.raises(ConfigError, match="contract"):
        store.clear(by="ada", field="amount")
    assert store.clear("orders", by="ada", record_id="a", field="amount") == []
    assert store.clear("orders", by="ada", record_id="a") == [orphan]
    assert store.clear("orders", by="ada", field="amount") == [amount]
    assert store.clear("orders", by="ada") == [day]
    assert [issue.id for issue in store.fetch_issues()] == [other]
    assert [event.action for event in store.issue_events(day)] == ["opened", "cleared"]
    assert len(store.record_report(found, run=run(attempt=2)).reopened) == 3


def test_acting_needs_every_dag_that_shares_the_issue():
    issue_id = opened(drift())
    store.record_report(report(drift()), run=run(dag="finance"))
    with pytest.raises(store.NotFoundError):
        store.acknowledge(issue_id, by="ada", dag_ids=["other"])
    with pytest.raises(store.RefusedError, match="may not edit"):
        store.waive(issue_id, by="ada", reason="Known.", until=WEEK, dag_ids=["orders"])
    assert store.clear("orders", by="ada", dag_ids=["orders"]) == []
    assert store.clear("orders", by="ada", dag_ids=["orders", "finance"]) == [issue_id]


def test_a_source_is_not_blamed_for_a_waived_fault():
    waived(drift())
    both = report(drift(), drift(source="master"))
    store.record_report(replace(both, fail_on=Severity.WARNING), run=run("tuesday"))
    assert {state.source: state.blocked for state in store.source_states()} == {
        "master": True,
        "orders": False,
    }


def test_pruning_keeps_what_is_open_and_its_last_report(calendar, default_store):
    long_name = "x" * 300
    first = report(drift(), drift("day"), orphans("a", field=long_name), pinned=files("first.csv"))
    kept, resolved, cleared = store.record_report(first, run=run("first")).issue_ids
    last = report(drift(), drift("day"), pinned=files("last.csv"))
    store.record_report(last, run=run("last"), rerun={"checks": 1})
    store.record_report(report(fields=["day"]), run=run("clean"))
    store.clear(issue_id=cleared, by="ada")
    calendar.wait(days=100)
    store.record_report(report(checks=[]), run=run("recent"))

    assert store.prune(timedelta(days=101)) == {"issues": 0, "reports": 0}
    assert store.prune(timedelta(days=90), dry_run=True) == {"issues": 2, "reports": 2}
    assert store.prune(timedelta(days=90)) == {"issues": 2, "reports": 2}

    assert [(issue.id, issue.occurrences) for issue in store.fetch_issues(state=None)] == [(kept, 2)]
    (stored,) = store.run_reports("orders", "last")
    assert (stored.report, stored.issue_ids) == (last, [kept, None])
    assert store.run_reports("orders", "recent")[0].report == report(checks=[])
    assert store.plan_rechecks()[0].rerun == {"checks": 1}
    assert store.load_manifest(files("first.csv")["digest"]) is None
    assert default_store.execute("SELECT * FROM drift_long_name") == []
    assert default_store.execute("SELECT * FROM drift_batch") == []
    assert opened(drift("day")) not in (resolved, cleared)


def test_pruning_spares_a_waiver_and_the_future(calendar):
    waived(drift())
    store.record_report(report(), run=run("tuesday"))
    calendar.wait(days=2)
    assert store.prune(timedelta(days=1)) == {"issues": 0, "reports": 1}
    assert passes(drift())
    with pytest.raises(ConfigError, match="future"):
        store.prune(-WEEK)
