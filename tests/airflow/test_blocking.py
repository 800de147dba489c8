"""Blocking, on a real scheduler. The DAGs are in dags/blocking.py."""

import shutil
from pathlib import Path

import pytest

from airflow_provider_drift import store

DATA = Path(__file__).parent / "dags" / "data"
GOOD, BAD = str(DATA / "good.csv"), str(DATA / "bad.csv")
MODES = ["fail", "skip"]
HANDLERS = ["handler_direct", "handler_sequel", "handler_deep", "handler_behind_load"]
UNUSUAL = ["mapped_gate_fail", "mapped_loads_fail", "fail_fast", "looped"]

MISHAPS = {
    "empty_path": ("rules_skip", {"path": ""}),
    "undefined_template": ("rules_fail", {}),
    "crash": ("rules_skip", {"path": GOOD, "mishap": "crash"}),
    "killed": ("rules_fail", {"path": GOOD, "mishap": "kill"}),
    "index_killed": ("mapped_gate_skip", {"path": GOOD, "mishap": "kill"}),
    "timeout": ("timeout", {"path": GOOD, "mishap": "hang"}),
    "store_down": ("rules_fail", {"path": GOOD, "store": "down"}),
    "store_down_blocked": ("rules_skip", {"path": BAD, "store": "down"}),
    "outage": ("rules_skip", {"path": GOOD, "outages": 2}),
    "never_checked": ("never_checked", {"path": GOOD}),
}


@pytest.fixture(scope="module")
def runs(airflow, tmp_path_factory):
    """All runs start together, since most of a run is waiting."""
    plans = MISHAPS | {"short_outage": ("rules_fail", {"path": GOOD, "outages": 1})}
    for mode in MODES:
        plans[f"good_{mode}"] = (f"rules_{mode}", {"path": GOOD})
        for dag_id in ("rules", "mapped_gate", "mapped_loads", "mapped_group"):
            plans[f"{dag_id}_{mode}"] = (f"{dag_id}_{mode}", {"path": BAD})
    for dag_id in ("plain", "fail_fast", "grouped", "looped"):
        plans[dag_id] = (dag_id, {"path": BAD})
    nothing = {"folder": str(tmp_path_factory.mktemp("nothing"))}
    for dag_id in ("listed_fail", "listed_skip", "listed_group", "listed_fail_fast", "branched"):
        plans[dag_id] = (dag_id, nothing)
    for name, path in {"good": GOOD, "bad": BAD}.items():
        shutil.copy(path, folder := tmp_path_factory.mktemp(name))
        plans[f"{name}_listed_fail_fast"] = ("listed_fail_fast", {"folder": str(folder)})
    plans["terminated"] = ("plain", {"path": GOOD, "mishap": "terminate"})
    for dag_id in UNUSUAL:
        plans[f"good_{dag_id}"] = (dag_id, {"path": GOOD})
    return {name: airflow.trigger(dag_id, **conf) for name, (dag_id, conf) in plans.items()}


@pytest.fixture
def stored(airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_STORE", airflow.env["AIRFLOW_CONN_STORE"])

    def issues(run):
        run.wait()
        (recorded,) = store.run_reports(run.dag_id, run.run_id, "gate", conn_id="store")
        return [(issue.kind, issue.field) for issue in recorded.report.issues]

    return issues


def loads(run):
    found = {name: state for name, state in run.states.items() if "load" in name and "handler" not in name}
    assert found
    return found


def loaded(run):
    return sorted(name for name, state in loads(run).items() if state not in ("skipped", "upstream_failed"))


def assert_passed(run):
    assert run.state == "success"
    # With nothing skipped above them, these have no reason to run.
    assert loaded(run) == sorted(name for name in loads(run) if "all_skipped" not in name)
    assert not [name for name in HANDLERS if run.states.get(name, "skipped") != "skipped"]


def test_a_bad_batch_fails_the_gate_and_the_run_without_retry(runs):
    run = runs["rules_fail"]
    assert (run.state, run.states["gate"], run.tries("gate")) == ("failed", "failed", 1)
    assert loaded(run) == []


def test_teardowns_handlers_and_tasks_let_through_run_after_a_failed_gate(runs):
    states = runs["rules_fail"].states
    assert {states[name] for name in [*HANDLERS, "teardown", "notify"]} == {"success"}


def test_skip_mode_is_green_and_skips_all_but_teardowns_and_tasks_let_through(runs):
    run = runs["rules_skip"]
    unskipped = {name: state for name, state in run.states.items() if state != "skipped"}
    assert unskipped == dict.fromkeys(["setup", "other", "gate", "teardown", "notify"], "success")
    assert run.state == "success"


@pytest.mark.parametrize("mode", MODES)
def test_a_blocked_gate_reports_to_log_and_xcom_and_emits_no_asset_event(runs, mode):
    run = runs[f"rules_{mode}"]
    report = run.xcom("gate")
    assert report["blocked"]
    assert [(issue["kind"], issue["field"]) for issue in report["issues"]] == [("invalid_value", "amount")]
    assert "lots" in run.log("gate")
    assert run.asset_events == []


@pytest.mark.parametrize("mode", MODES)
def test_a_good_batch_loads_and_emits_its_asset_event(runs, mode):
    run = runs[f"good_{mode}"]
    assert_passed(run)
    assert run.xcom("gate")["blocked"] is False
    assert [event["name"] for event in run.asset_events] == [f"orders_{mode}"]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_gate_that_ends_without_a_verdict_stops_every_load(runs, mishap):
    run = runs[mishap]
    assert loaded(run) == []
    assert run.state == "failed"
    assert {run.states[name] for name in [*HANDLERS, "teardown", "notify"]} == {"success"}
    assert run.asset_events == []


def test_a_gate_that_is_told_to_stop_gives_no_pass(runs):
    run = runs["terminated"]
    assert (run.states["gate"], loaded(run), run.xcom("gate")["blocked"]) == ("failed", [], True)


def test_a_configuration_error_is_not_retried_and_reaches_xcom(runs):
    run = runs["empty_path"]
    assert run.tries("gate") == 1
    assert run.xcom("gate")["blocked"]
    assert "A path is empty" in run.xcom("gate")["error"]


@pytest.mark.parametrize(("name", "blocked"), [("store_down", False), ("store_down_blocked", True)])
def test_with_the_store_down_the_verdict_still_reaches_xcom(runs, name, blocked):
    assert runs[name].states["gate"] == "failed"
    assert runs[name].xcom("gate")["blocked"] is blocked
    assert ("lots" in runs[name].log("gate")) is blocked


def test_an_outage_is_recorded_and_retried(runs, stored):
    run = runs["outage"]
    assert run.tries("gate") == 2
    assert [issue["kind"] for issue in run.xcom("gate")["issues"]] == ["connection"]
    assert stored(run) == [("connection", None)]


@pytest.mark.parametrize("mode", MODES)
def test_a_blocked_gate_records_its_issues_under_its_run(runs, stored, mode):
    assert stored(runs[f"rules_{mode}"]) == [("invalid_value", "amount")]


def test_a_retry_that_passes_loads_everything(runs):
    assert runs["short_outage"].tries("gate") == 2
    assert_passed(runs["short_outage"])


@pytest.mark.parametrize(
    ("mode", "gate", "end"), [("fail", "failed", "failed"), ("skip", "success", "success")]
)
def test_one_bad_index_of_a_mapped_gate_stops_every_load(runs, mode, gate, end):
    run = runs[f"mapped_gate_{mode}"]
    assert loaded(run) == []
    assert (run.states["gate[0]"], run.states["gate[1]"], run.state) == (gate, "success", end)
    assert [run.xcom("gate", map_index=index)["blocked"] for index in (0, 1)] == [True, False]


@pytest.mark.parametrize(
    ("dag_id", "end"),
    [*((f"listed_{kind}", "failed") for kind in ("fail", "group", "fail_fast")), ("listed_skip", "success")],
)
def test_an_empty_list_is_a_blocked_batch(runs, dag_id, end):
    assert (loaded(runs[dag_id]), runs[dag_id].state) == ([], end)


def test_an_empty_list_is_named_and_reaches_the_handlers(runs):
    run = runs["listed_fail"]
    assert "gate was mapped over an empty list" in run.log("gate__empty")
    assert {run.states[name] for name in ("handler_direct", "handler_behind_load", "notify")} == {"success"}


def test_a_mapped_gate_that_a_branch_passes_by_blocks_nothing_though_its_list_is_empty(runs):
    run = runs["branched"]
    assert (run.state, run.states["join"], run.states["gate__empty"]) == ("success", "success", "skipped")


@pytest.mark.parametrize(("mode", "end"), [("fail", "failed"), ("skip", "success")])
def test_mapped_loads_are_stopped(runs, mode, end):
    run = runs[f"mapped_loads_{mode}"]
    assert (loaded(run), run.state) == ([], end)


@pytest.mark.parametrize("dag_id", [*UNUSUAL, "listed_fail_fast"])
def test_no_shape_of_dag_stops_a_good_batch(runs, dag_id):
    assert_passed(runs[f"good_{dag_id}"])


@pytest.mark.parametrize(("mode", "end"), [("fail", "failed"), ("skip", "success")])
def test_in_a_mapped_group_each_gate_stops_its_own_index_and_what_follows_the_group(runs, mode, end):
    run = runs[f"mapped_group_{mode}"]
    assert (loaded(run), run.state) == (["each.load[1]", "each.load_deep[1]"], end)
    assert run.states["each.gate[0]"] == end


@pytest.mark.parametrize("dag_id", ["plain", "fail_fast", "bad_listed_fail_fast", "grouped", "looped"])
def test_the_run_ends_red_whatever_its_leaves(runs, dag_id):
    assert (loaded(runs[dag_id]), runs[dag_id].state) == ([], "failed")


def test_clearing_loads_keeps_them_stopped_and_clearing_a_mended_gate_runs_them(airflow, tmp_path):
    path = shutil.copy(BAD, tmp_path / "orders.csv")
    dag_ids = ["rules_fail", "rules_skip", "mapped_gate_fail", "mapped_loads_skip"]
    runs = [airflow.trigger(dag_id, path=str(path)) for dag_id in dag_ids]
    empty, spoilt = tmp_path / "empty", tmp_path / "spoilt"
    empty.mkdir()
    spoilt.mkdir()
    shutil.copy(GOOD, spoilt / "1.csv")
    shutil.copy(BAD, spoilt / "2.csv")
    listed = [
        airflow.trigger("listed_fail", folder=str(empty)),
        airflow.trigger("listed_skip", folder=str(spoilt)),
    ]
    for run in runs + listed:
        # Deep down, `all_skipped` asks to run exactly when the loads above it were skipped.
        run.clear(*{name.partition("[")[0] for name in loads(run)} - {"load_deep_all_skipped"})
    assert [loaded(run) for run in runs + listed] == [[]] * len(runs + listed)

    shutil.copy(GOOD, path)
    shutil.copy(GOOD, empty)
    (spoilt / "2.csv").unlink()
    for run in runs:
        run.clear("gate", downstream=True)
    for run in listed:
        run.clear("listing", downstream=True)
    for run in runs + listed:
        assert_passed(run)
