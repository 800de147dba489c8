"""Blocking, on a real scheduler. The DAGs are in dags/blocking.py."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from airflow_provider_drift import store
from tests.support.airflow import airflow_command, airflow_env

DATA = Path(__file__).parent / "dags" / "data"
GOOD, BAD = str(DATA / "good.csv"), str(DATA / "bad.csv")
MODES = ["fail", "skip"]
HANDLERS = ["handler_direct", "handler_sequel", "handler_deep", "handler_behind_load"]
UNUSUAL = ["mapped_gate_fail", "mapped_loads_fail", "fail_fast", "looped_fail"]
UNUSUAL += ["mapped_gate_skip", "mapped_loads_skip", "mapped_group_skip", "skip_fail_fast", "looped_skip"]
TWO_GATES = {"first_blocks": (BAD, GOOD), "second_blocks": (GOOD, BAD), "both_pass": (GOOD, GOOD)}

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
        for dag_id in ("rules", "mapped_gate", "mapped_loads", "mapped_group", "looped"):
            plans[f"{dag_id}_{mode}"] = (f"{dag_id}_{mode}", {"path": BAD})
        plans[f"branched_{mode}"] = (f"branched_{mode}", {"path": GOOD})
        for name, (first, second) in TWO_GATES.items():
            plans[f"{name}_{mode}"] = (f"two_gates_{mode}", {"path": first, "second": second})
    for dag_id in ("plain", "fail_fast", "skip_fail_fast", "grouped"):
        plans[dag_id] = (dag_id, {"path": BAD})
    nothing = {"folder": str(tmp_path_factory.mktemp("nothing"))}
    for dag_id in ("listed_fail", "listed_skip", "listed_group", "listed_fail_fast"):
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
    unskipped = {name: state for name, state in run.states.items() if state != "skipped" and "__" not in name}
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


@pytest.mark.parametrize("mode", MODES)
def test_a_gate_that_a_branch_passes_by_or_that_passes_changes_no_join(runs, mode):
    run = runs[f"branched_{mode}"]
    assert (run.state, run.states["join"], run.states["idle_join"]) == ("success", "success", "skipped")


@pytest.mark.parametrize("mode", MODES)
def test_each_of_two_gates_stops_the_loads(runs, mode):
    assert [len(loaded(runs[f"{name}_{mode}"])) for name in TWO_GATES] == [0, 0, 2]


@pytest.mark.parametrize("dag_id", ["skip_fail_fast", "looped_skip"])
def test_skip_mode_holds_in_any_dag(runs, dag_id):
    assert (loaded(runs[dag_id]), runs[dag_id].state) == ([], "success")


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


@pytest.mark.parametrize("dag_id", ["plain", "fail_fast", "bad_listed_fail_fast", "grouped", "looped_fail"])
def test_the_run_ends_red_whatever_its_leaves(runs, dag_id):
    assert (loaded(runs[dag_id]), runs[dag_id].state) == ([], "failed")


def test_clearing_loads_keeps_them_stopped_and_clearing_a_mended_gate_runs_them(airflow, tmp_path):
    path = shutil.copy(BAD, tmp_path / "orders.csv")
    dag_ids = ["rules_fail", "rules_skip", "mapped_gate_fail", "mapped_gate_skip", "mapped_loads_skip"]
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
        run.clear(*{name.partition("[")[0] for name in loads(run)})
    assert [loaded(run) for run in runs + listed] == [[]] * len(runs + listed)

    shutil.copy(GOOD, path)
    shutil.copy(GOOD, empty)
    if version("apache-airflow-core").startswith("3.2."):
        # It never runs an all_success task below a mapped one whose list has shrunk.
        shutil.copy(GOOD, spoilt / "2.csv")
    else:
        (spoilt / "2.csv").unlink()
    for run in runs:
        run.clear("gate", downstream=True)
    for run in listed:
        run.clear("listing", downstream=True)
    for run in runs + listed:
        assert_passed(run)


@pytest.mark.parametrize("mode", MODES)
def test_clearing_the_loads_of_a_mapped_group_runs_only_those_of_a_good_index(airflow, mode):
    run = airflow.trigger(f"mapped_group_{mode}", path=BAD)
    run.clear("each.load", "each.load_deep", "load_all")
    assert loaded(run) == ["each.load[1]", "each.load_deep[1]"]


def test_a_person_who_marks_the_gate_as_a_success_releases_the_loads(airflow):
    run = airflow.trigger("grouped", path=BAD)
    run.mark("checks.gate", "success")
    assert_passed(run)


def test_a_bare_dag_test_stops_the_loads_too(tmp_path):
    """It runs the DAG as it was written, without the tasks that loading its file adds."""
    (script := tmp_path / "script.py").write_text(f"""
from airflow.sdk import DAG, task
from airflow_provider_drift import DatatypeValidationOperator, Files
@task
def load(part=0): ...
dags = []
for mode in {MODES}:
    with DAG(mode) as dag:
        orders = Files({BAD!r}, contract={{"amount": "double"}})
        gate = DatatypeValidationOperator(task_id="gate", source=orders, on_block=mode, persist=False)
        gate >> load() >> load.override(task_id="load_mapped", trigger_rule="all_done").expand(part=[0, 1])
    dags.append(dag)
if __name__ == "__main__":
    runs = [dag.test() for dag in dags]
    ran = [ti.task_id for run in runs for ti in run.get_task_instances() if ti.state == "success"]
    print([run.state.value for run in runs], [name for name in ran if "load" in name])
""")
    env = airflow_env(tmp_path / "home", tmp_path)
    airflow_command(env, "db", "migrate")
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert "['failed', 'success'] []" in done.stdout, done.stderr
