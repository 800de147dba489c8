import asyncio
import json
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred

from airflow_provider_drift import (
    ConfigError,
    Contract,
    ContractAcceptedSensor,
    Files,
    NoOpenIssuesSensor,
    SchemaChangedSensor,
    SchemaDrift,
    SchemaMatchesSensor,
    Table,
    registry,
    run_checks,
    store,
)
from airflow_provider_drift.gate import watching
from airflow_provider_drift.triggers.condition import ConditionTrigger

pytestmark = pytest.mark.usefixtures("workplace")
IDS = Contract("ids", {"id": "int not null"})
FEED = Files("feed.csv", contract=IDS)
CONTEXT = {"dag": DAG("sensing")}


def is_met(sensor, **arguments):
    return bool(sensor(task_id="wait", **arguments).poke(CONTEXT))


def gate(text, contract=IDS):
    Path("feed.csv").write_text(text)
    run_checks(SchemaDrift(Files("feed.csv", contract=contract)), persist=True)


def deferred(sensor):
    with pytest.raises(TaskDeferred) as deferral:
        sensor.execute(CONTEXT)
    return ConditionTrigger(**json.loads(json.dumps(deferral.value.trigger.serialize()[1])))


async def first_event(trigger):
    return (await anext(trigger.run())).payload


@pytest.mark.parametrize(
    ("text", "matches", "changed"),
    [
        (None, False, False),
        ("", False, False),
        ('id,new\n1,"cut', False, False),
        ("id\n1\n", True, False),
        ("ID\n1\n", True, False),
        ("id,new\n1,2\n", True, True),
        ("id\nx\n", False, True),
        ("other\n1\n", False, True),
    ],
)
def test_what_matches_and_what_has_changed(text, matches, changed):
    if text is not None:
        Path("feed.csv").write_text(text)
    assert (is_met(SchemaMatchesSensor, source=FEED), is_met(SchemaChangedSensor, source=FEED)) == (
        matches,
        changed,
    )
    assert store.fetch_issues().total == 0


def test_each_poke_sees_a_table_as_it_now_is(sqlite):
    source = Table("feed", conn_id=sqlite.conn_id, contract={"id": "bigint"})
    assert not is_met(SchemaMatchesSensor, source=source)
    sqlite.execute("CREATE TABLE feed (id BIGINT)")
    assert is_met(SchemaMatchesSensor, source=source)
    sensor = SchemaChangedSensor(task_id="wait", source=source)
    assert not sensor.poke(CONTEXT)
    sqlite.execute("ALTER TABLE feed ADD COLUMN new TEXT")
    assert sensor.poke(CONTEXT)
    assert not is_met(SchemaChangedSensor, source=source, kinds="missing_field")


@pytest.mark.parametrize("names", [{"contract": "ids"}, {"source": FEED}])
def test_no_open_issues_needs_a_report_and_heeds_only_waivers(names):
    assert not is_met(NoOpenIssuesSensor, **names)
    gate("id\n1\n")
    assert is_met(NoOpenIssuesSensor, **names)
    gate("id,new\n1,2\n")
    store.acknowledge(1, by="me")
    assert not is_met(NoOpenIssuesSensor, **names)
    assert is_met(NoOpenIssuesSensor, severity="critical", **names)
    store.waive(1, by="me", reason="known", until=timedelta(days=1))
    assert is_met(NoOpenIssuesSensor, **names)


def test_a_store_that_is_down_is_waited_for(monkeypatch):
    assert is_met(NoOpenIssuesSensor)
    monkeypatch.setenv("AIRFLOW_CONN_DOWN", json.dumps({"conn_type": "sqlite", "host": "absent/store.db"}))
    assert not is_met(NoOpenIssuesSensor, store_conn_id="down")


@pytest.mark.parametrize("wanted", [{"contract": "ids"}, {"proposal_id": "1"}])
def test_an_ignored_proposal_fails_and_an_accepted_one_passes(wanted):
    assert not is_met(ContractAcceptedSensor, contract="ids")
    registry.register(IDS, by="me")
    gate("id,new\n1,2\n", "ids")
    sensor = ContractAcceptedSensor(task_id="wait", deferrable=True, poke_interval=0, **wanted)
    trigger = deferred(sensor)
    registry.ignore(1, by="me", base_version=1)
    with pytest.raises(AirflowFailException, match="ignored"):
        sensor.execute_complete(CONTEXT, asyncio.run(first_event(trigger)))
    with pytest.raises(AirflowSkipException):
        ContractAcceptedSensor(task_id="wait", deferrable=True, soft_fail=True, **wanted).execute(CONTEXT)
    assert not is_met(ContractAcceptedSensor, contract="ids", version=2)
    registry.accept(1, by="me", base_version=1)
    assert sensor.execute(CONTEXT) == {"contract": "ids", "version": 2}
    assert is_met(ContractAcceptedSensor, contract="ids", version=2)


def test_the_triggerer_needs_no_contract_file():
    IDS.to_odcs("ids.yaml")
    source = Files("feed.csv", contract="ids.yaml")
    trigger = deferred(SchemaMatchesSensor(task_id="wait", source=source, deferrable=True, poke_interval=0))
    Path("ids.yaml").unlink()
    Path("feed.csv").write_text("id\n1\n")
    assert json.loads(asyncio.run(first_event(trigger)))["status"] == "met"


def test_a_slow_look_leaves_the_loop_free_and_is_cancelled_with_its_trigger(monkeypatch):
    trigger = deferred(SchemaMatchesSensor(task_id="wait", source=FEED, deferrable=True, poke_interval=0))
    began, cancelled = threading.Event(), []
    monkeypatch.setattr(watching, "look", lambda _, cancel: began.set() or cancelled.append(cancel.wait(30)))

    async def cancel_meanwhile():
        waiting = asyncio.create_task(first_event(trigger))
        await asyncio.to_thread(began.wait, 30)
        waiting.cancel()

    asyncio.run(cancel_meanwhile())
    assert cancelled == [True]


def test_an_output_inside_a_source_becomes_an_upstream_task():
    with DAG("wired"):
        path = task(task_id="find")(lambda: "feed.csv")()
        sensor = SchemaMatchesSensor(task_id="wait", source=Files(path, contract=IDS))
    assert sensor.upstream_task_ids == {"find"}


@pytest.mark.parametrize(
    ("sensor", "arguments", "words"),
    [
        (SchemaMatchesSensor, {"source": "feed.csv"}, "no contract"),
        (SchemaMatchesSensor, {"source": FEED, "fail_on": "high"}, "Unknown severity"),
        (SchemaChangedSensor, {"source": FEED, "kinds": "orphan"}, "no change"),
        (NoOpenIssuesSensor, {"contract": []}, "empty list"),
        (ContractAcceptedSensor, {}, "either"),
    ],
)
def test_a_bad_declaration_fails_when_the_dag_is_parsed(sensor, arguments, words):
    with pytest.raises(ConfigError, match=words):
        sensor(task_id="wait", **arguments)
