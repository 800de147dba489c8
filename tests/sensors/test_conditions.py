import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    TaskDeferred,
)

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
from airflow_provider_drift.model.errors import CancelledError
from airflow_provider_drift.sensors import conditions
from airflow_provider_drift.triggers.condition import ConditionTrigger
from tests.support.tasks import TaskInstance

pytestmark = pytest.mark.usefixtures("workplace")
IDS = Contract("ids", {"id": "int not null"})
FEED = Files("feed.csv", contract=IDS)
TI = TaskInstance()
CONTEXT = {"dag": DAG("sensing"), "ti": TI}


def is_met(sensor, **arguments):
    return bool(sensor(task_id="wait", **arguments).poke(CONTEXT))


def gate(text, contract=IDS):
    Path("feed.csv").write_text(text)
    run_checks(SchemaDrift(Files("feed.csv", contract=contract)), persist=True)


def deferral(start):
    with pytest.raises(TaskDeferred) as raised:
        start(CONTEXT)
    return raised.value


@pytest.fixture(autouse=True)
def _no_first_pause(monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.triggers.condition.LEAST_FIRST_PAUSE_SECONDS", 0)


def trigger_of(deferred):
    return ConditionTrigger(**json.loads(json.dumps(deferred.trigger.serialize()[1])))


async def first_event(trigger):
    return (await anext(trigger.run())).payload


def resume(sensor, deferred):
    event = asyncio.run(first_event(trigger_of(deferred)))
    return sensor.resume_execution(deferred.method_name, deferred.kwargs | {"event": event}, CONTEXT)


def deferrable(sensor=SchemaMatchesSensor, **arguments):
    return sensor(task_id="wait", deferrable=True, poke_interval=0, **arguments)


def use_store(monkeypatch, name, path):
    monkeypatch.setenv(f"AIRFLOW_CONN_{name}", json.dumps({"conn_type": "sqlite", "host": path}))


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
    use_store(monkeypatch, "DOWN", "absent/store.db")
    assert not is_met(NoOpenIssuesSensor, store_conn_id="down")


@pytest.mark.parametrize("conn_id", ["misspelt", "web", "pathless"])
def test_a_store_that_is_wrongly_declared_is_not_waited_for(monkeypatch, conn_id):
    monkeypatch.setenv("AIRFLOW_CONN_WEB", "http://127.0.0.1")
    use_store(monkeypatch, "PATHLESS", "")
    with pytest.raises(AirflowFailException, match=conn_id):
        is_met(NoOpenIssuesSensor, store_conn_id=conn_id)


@pytest.mark.parametrize("wanted", [{"contract": "ids"}, {"proposal_id": "1"}])
def test_an_ignored_proposal_fails_and_an_accepted_one_passes(wanted):
    assert not is_met(ContractAcceptedSensor, contract="ids")
    registry.register(IDS, by="me")
    gate("id,new\n1,2\n", "ids")
    sensor = ContractAcceptedSensor(task_id="wait", deferrable=True, poke_interval=0, **wanted)
    deferred = deferral(sensor.execute)
    registry.ignore(1, by="me", base_version=1)
    with pytest.raises(AirflowFailException, match="ignored"):
        resume(sensor, deferred)
    with pytest.raises(AirflowSkipException):
        ContractAcceptedSensor(task_id="wait", deferrable=True, soft_fail=True, **wanted).execute(CONTEXT)
    assert not is_met(ContractAcceptedSensor, contract="ids", version=2)
    registry.accept(1, by="me", base_version=1)
    assert sensor.execute(CONTEXT) == {"contract": "ids", "version": 2}
    assert is_met(ContractAcceptedSensor, contract="ids", version=2)


def test_ignored_drift_stops_failing_the_sensor_once_the_source_is_mended():
    registry.register(IDS, by="me")
    gate("id,new\n1,2\n", "ids")
    registry.ignore(1, by="me", base_version=1)
    gate("id\n1\n", "ids")
    assert is_met(ContractAcceptedSensor, contract="ids")
    gate("id,new\n1,2\n", "ids")
    with pytest.raises(AirflowFailException, match="ignored"):
        is_met(ContractAcceptedSensor, contract="ids")


def test_the_triggerer_needs_no_contract_file():
    IDS.to_odcs("ids.yaml")
    trigger = trigger_of(deferral(deferrable(source=Files("feed.csv", contract="ids.yaml")).execute))
    Path("ids.yaml").unlink()
    Path("feed.csv").write_text("id\n1\n")
    assert trigger._look(threading.Event())["status"] == "met"


def test_a_triggerer_with_a_store_of_its_own_gives_no_pass_and_does_not_extend_the_timeout(monkeypatch):
    gate("id,new\n1,2\n")
    sensor = deferrable(NoOpenIssuesSensor, timeout=600)
    first = deferral(sensor.execute)
    with monkeypatch.context() as triggerer:
        use_store(triggerer, "DRIFT_DEFAULT", "another.db")
        event = asyncio.run(first_event(trigger_of(first)))
    second = deferral(lambda context: sensor.execute_complete(context, event=event, **first.kwargs))
    assert second.kwargs == first.kwargs
    assert second.timeout < first.timeout <= timedelta(seconds=600)
    with pytest.raises(AirflowSensorTimeout):
        sensor.execute_complete(CONTEXT, event=event, deadline=first.kwargs["deadline"] - 600)


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [({}, MemoryError), ({"never_fail": True}, AirflowSkipException), ({"silent_fail": True}, TaskDeferred)],
)
@pytest.mark.parametrize("after_deferring", [False, True])
def test_airflows_flags_decide_on_an_unforeseen_error_in_a_deferred_sensor(
    monkeypatch, flags, outcome, after_deferring
):
    sensor = deferrable(source=FEED, **flags)
    deferred, look = deferral(sensor.execute), conditions.look
    errors = [MemoryError] * (1 + after_deferring)

    def failing(*arguments):
        if errors:
            raise errors.pop()
        return look(*arguments)

    monkeypatch.setattr(conditions, "look", failing)
    with pytest.raises(outcome):
        resume(sensor, deferred) if after_deferring else sensor.execute(CONTEXT)


def test_a_sensor_that_is_told_to_stop_between_pokes_gives_no_pass():
    sensor = NoOpenIssuesSensor(task_id="wait")
    sensor.on_kill()
    with pytest.raises(CancelledError):
        sensor.poke(CONTEXT)


@pytest.mark.parametrize(("soft", "outcome"), [(False, AirflowFailException), (True, AirflowSkipException)])
def test_a_path_that_renders_to_nothing_is_a_bad_declaration(soft, outcome):
    sensor = SchemaMatchesSensor(task_id="wait", source=Files("{{ path }}", contract=IDS), soft_fail=soft)
    sensor.render_template_fields({"path": ""})
    with pytest.raises(outcome):
        sensor.execute(CONTEXT)


@pytest.mark.parametrize(("sensor", "blocked"), [(SchemaMatchesSensor, True), (SchemaChangedSensor, False)])
def test_the_report_of_a_look_is_blocked_only_while_the_sensor_waits(monkeypatch, sensor, blocked):
    monkeypatch.setenv("AIRFLOW__DRIFT__SAMPLES", "0")
    Path("feed.csv").write_text("other\n1\n")
    TI.xcom.clear()
    is_met(sensor, source=FEED)
    assert TI.xcom["report"]["blocked"] is blocked
    assert {issue["kind"]: issue["samples"] for issue in TI.xcom["report"]["issues"]} == {
        "missing_field": [],
        "extra_field": [],
    }


def test_a_slow_look_leaves_the_loop_and_its_threads_free_and_is_cancelled_with_its_trigger(monkeypatch):
    trigger = trigger_of(deferral(deferrable(source=FEED).execute))
    began, cancelled = threading.Event(), threading.Event()

    def look(_, options):
        began.set()
        if options.cancel.wait(30):
            cancelled.set()

    monkeypatch.setattr(conditions, "look", look)

    async def cancel_meanwhile():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        waiting = asyncio.create_task(first_event(trigger))
        while not began.is_set():
            await asyncio.sleep(0.01)
        await asyncio.to_thread(print)
        waiting.cancel()

    asyncio.run(cancel_meanwhile())
    assert cancelled.wait(30)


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
