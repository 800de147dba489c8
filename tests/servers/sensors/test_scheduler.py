"""The sensors, the recheck DAG, propagation and the approval example under a real scheduler and triggerer."""

import json
import shutil
import time
from pathlib import Path

import pytest

from airflow_provider_drift import Contract, Files, SchemaDrift, registry, run_checks, store
from airflow_provider_drift.triggers.condition import LEAST_FIRST_PAUSE_SECONDS
from tests.support.airflow import running_airflow

EXAMPLES = Path(__file__).parents[3] / "dags_examples"
WAITING_STATES = {"poke": "running", "reschedule": "up_for_reschedule", "deferrable": "deferred"}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    dags = shutil.copytree(Path(__file__).parent / "dags", home / "dags")
    shutil.copytree(EXAMPLES / "data", dags / "data")
    for name in ("approve_drift.py", "drift_recheck.py"):
        shutil.copy(EXAMPLES / name, dags)
    connection = json.dumps({"conn_type": "sqlite", "host": str(home / "store.db")})
    variables = {"AIRFLOW_CONN_DRIFT_DEFAULT": connection}
    with pytest.MonkeyPatch.context() as patch, running_airflow(home, dags, **variables) as running:
        patch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", connection)
        running.start("triggerer", "--skip-serve-logs")
        yield running


def instances(run):
    return f"/dags/{run.dag_id}/dagRuns/{run.run_id}/taskInstances"


def states_now(run):
    return {ti["task_id"]: ti["state"] for ti in run.airflow.call("GET", instances(run))["task_instances"]}


def link(run, task_id):
    """Where the task's one button leads, once the server has shown that page."""
    (address,) = run.airflow.call("GET", f"{instances(run)}/{task_id}/links")["extra_links"].values()
    assert run.airflow.client.get(run.airflow.client.base_url.join(address)).status_code == 200
    return address


def test_sensors_wait_in_each_mode_until_an_acceptance_and_a_recheck(airflow, tmp_path):
    drifted = "id,coupon\n1,SPRING\n"
    (tmp_path / "feed.csv").write_text(drifted)
    registry.register(Contract("feed", {"id": "int"}), by="me")
    run_checks(SchemaDrift(Files(tmp_path / "feed.csv", contract="feed")), persist=True)
    (issue,), (proposal,) = store.fetch_issues(contract="feed"), registry.proposals("feed")
    run = airflow.trigger("waiting", folder=str(tmp_path), contract="feed")
    impatient = airflow.trigger("impatient")
    logs, waited = airflow.home / "logs" / "dag_id=waiting" / f"run_id={run.run_id}", set()

    def all_have_waited():
        for task, state in states_now(run).items():
            assert state not in ("success", "failed"), task
            has_looked = any("Waiting." in log.read_text() for log in logs.glob(f"task_id={task}/*.log"))
            if state == WAITING_STATES[task.partition("_")[2]] and has_looked:
                waited.add(task)
        return len(waited) == 4

    airflow.wait("the sensors to wait", all_have_waited)
    assert link(run, "clean_poke") == "/drift/issues?contract=feed"
    assert link(run, "accepted_deferrable") == "/drift/contract?name=feed"
    (tmp_path / "feed.tmp").write_text(drifted)
    (tmp_path / "feed.tmp").rename(tmp_path / "late.csv")
    registry.accept(proposal.id, by="me", base_version=1)
    recheck = airflow.trigger("drift_recheck", issue_ids=[issue.id])

    assert recheck.state == "success", recheck.log("recheck")
    assert recheck.xcom("recheck", "result")["resolved"] == [issue.id]
    assert {event.action: event.by for event in store.issue_events(issue.id)}["resolved"] == "Anonymous"
    assert run.states == dict.fromkeys(waited, "success")
    assert run.xcom("accepted_deferrable", "return_value") == {"contract": "feed", "version": 2}
    assert [one["field"] for one in run.xcom("changed_deferrable", "return_value")["issues"]] == ["coupon"]
    assert link(run, "changed_deferrable").endswith("/tasks/changed_deferrable/plugin/drift-task")
    shown = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": "changed_deferrable"}
    assert "coupon" in airflow.client.get(airflow.client.base_url.join("/drift/run"), params=shown).text
    assert link(recheck, "recheck") == f"/drift/issues/{issue.id}"
    assert impatient.states == {"wait": "skipped"}


def test_propagation_fails_without_retry_until_its_proposal_is_accepted(airflow):
    registry.register(Contract("sales", {"id": "int"}), by="me")
    registry.derive("sales_copy", "sales", by="me")
    registry.register(Contract("sales", {"id": "int", "price": "double"}), by="me")
    run = airflow.trigger("propagating", contract="sales")

    assert (run.states, run.tries("verify")) == ({"verify": "failed", "publish": "upstream_failed"}, 1)
    (proposal,) = registry.proposals("sales_copy")
    assert proposal.proposed_by == f"propagating.verify in {run.run_id}"
    step = run.xcom("verify", "impact")["steps"][-1]
    assert (step["status"], step["columns"], step["proposal_id"]) == ("changes", ["price"], proposal.id)
    assert link(run, "verify") == "/drift/contract?name=sales"

    registry.accept(proposal.id, by="me", base_version=1)
    run.clear("verify", downstream=True)
    assert run.states == {"verify": "success", "publish": "success"}


def test_only_an_approval_accepts_the_drift_and_loads(airflow):
    def answer(run, option):
        # Airflow 3.2 waits for the answer in the triggerer.
        airflow.wait(
            "the review", lambda: states_now(run)["review"] in ("awaiting_input", "deferred", "failed")
        )
        # No person answers so soon that the scheduler has yet to hear of the task's pause.
        time.sleep(LEAST_FIRST_PAUSE_SECONDS)
        details = f"{instances(run)}/review/-1/hitlDetails"
        assert "add:coupon" in airflow.call("GET", details)["body"]
        airflow.call("PATCH", details, json={"chosen_options": [option]})

    first = airflow.trigger("approve_drift", batch="clean")
    assert (first.states["review"], first.states["load"]) == ("skipped", "success")

    rejected, approved = (airflow.trigger("approve_drift", batch="coupons") for _ in range(2))
    answer(rejected, "Reject")
    assert [rejected.states[task] for task in ("accept", "gate", "load")] == ["skipped"] * 3
    assert registry.show("reviewed_orders").version == 1

    answer(approved, "Approve")
    assert approved.state == "success", approved.states
    assert approved.xcom("load", "return_value") == [str(airflow.home / "dags/data/coupons/orders.csv")]
    latest = registry.show("reviewed_orders")
    assert (latest.version, latest.by, latest.contract.fields[-1].name) == (2, "Anonymous", "coupon")
    assert store.fetch_issues(contract="reviewed_orders").total == 0

    registry.register(registry.resolve("reviewed_orders@1"), by="ada", confirm_unreadable=True)
    overtaken = airflow.trigger("approve_drift", batch="coupons")
    (proposal,) = airflow.wait("the proposal", lambda: registry.proposals("reviewed_orders"))
    airflow.wait("the search", lambda: states_now(overtaken)["find_drift"] == "success")
    registry.accept(proposal.id, by="ada", base_version=3, note="On its page.")
    answer(overtaken, "Approve")
    assert (overtaken.state, overtaken.states["load"]) == ("success", "success")
