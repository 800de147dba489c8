import re
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from pydantic import create_model

from airflow_provider_drift import (
    Baseline,
    Contract,
    DatatypeValidation,
    Files,
    Frame,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    Table,
    recheck,
    registry,
    run_checks,
    store,
)
from airflow_provider_drift.gate import serialize
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef
from tests.servers.recheck.models import Even

pytestmark = pytest.mark.usefixtures("workplace")
IDS = Contract("ids", {"id": "int"})


def write(name, text):
    Path(name).write_text(text)
    return name


def gate(*checks, dag="load", run="monday"):
    options = Options(persist=True, run=RunRef(dag, run, "gate"))
    return record(run_gate(checks, [], options), options).issue_ids


def bad_batch(name="a.csv", contract=IDS, **where):
    (number,) = gate(DatatypeValidation(Files(write(name, "id\n2\nx\n"), contract=contract)), **where)
    return number


def registered():
    return registry.register(IDS, by="me").name


def in_a_file():
    IDS.to_odcs("ids.yaml")
    return Path("ids.yaml")


@pytest.mark.parametrize(
    "contract",
    [
        lambda: IDS,
        lambda: {"id": "int"},
        lambda: pa.schema({"id": pa.int32()}),
        lambda: create_model("Local", id=(int, ...)),
        registered,
        in_a_file,
    ],
)
def test_an_issue_remains_until_its_file_is_mended(contract, workplace, monkeypatch):
    number = bad_batch(contract=contract())
    # A clean file of the same relative name is not the batch.
    monkeypatch.chdir(workplace.parent)
    write("a.csv", "id\n2\n")
    assert recheck(number, by="me").to_dict() == {
        "resolved": [],
        "remaining": [number],
        "unchecked": [],
        "opened": [],
    }
    write(workplace / "a.csv", "id\n2\n")
    assert recheck(number, by="me").resolved == [number]
    assert store.get_issue(number).occurrences == 1
    assert {event.action: event.by for event in store.issue_events(number)}["resolved"] == "me"
    assert Path.cwd() == workplace.parent


def test_the_history_has_the_outcome_of_each_recheck():
    def outcome():
        recheck(number, by="me")
        last = store.issue_events(number)[-1]
        assert (last.action, last.by) == ("resolved" if "is gone" in last.note else "rechecked", "me")
        return last.note

    number = bad_batch(contract=Contract("ids", {"id": "int unique"}))
    assert outcome() == "The recheck found the fault again."
    Path("a.csv").unlink()
    assert re.match(r"The recheck could not check it: .*no file matches", outcome())
    write("a.csv", "id\n2\n2\n")
    assert re.match(
        r"This fault is gone, but the recheck found 1 new issue: issue 2 \(.*share 1 key", outcome()
    )
    number = 2
    write("a.csv", "id\n2\n")
    assert outcome() == "The fault is gone."


def test_ids_contracts_and_dags_narrow_it():
    first, second, third = (
        bad_batch(f"{name}.csv", Contract(name, {"id": "int"}), dag=name) for name in ("a", "b", "c")
    )
    for name in "abc":
        write(f"{name}.csv", "id\n2\n")
    assert recheck([], by="me").resolved == recheck(by="me", dag_ids=[]).resolved == []
    for hidden in ({"issue_ids": 99}, {"issue_ids": first, "dag_ids": ["b"]}):
        with pytest.raises(store.NotFoundError):
            recheck(by="me", **hidden)
    assert recheck(contract="a", by="me").resolved == [first]
    assert recheck(dag_ids=["b"], by="me").resolved == [second]
    assert recheck(by="me").resolved == [third]


def test_a_late_master_row_resolves_the_orphan_in_a_table(sqlite):
    sqlite.execute("CREATE TABLE master (id INTEGER)", "INSERT INTO master VALUES (1)")
    master = Table("master", conn_id=sqlite.conn_id)
    orphans = gate(ReferentialIntegrity(write("a.csv", "id\n1\n2\n"), master, on="id"))
    assert recheck(by="me").remaining == orphans
    sqlite.execute("INSERT INTO master VALUES (2)")
    assert recheck(by="me").resolved == orphans


def test_a_batch_that_has_been_archived_resolves_and_opens_nothing():
    number = bad_batch()
    Path("a.csv").unlink()
    assert "no file matches" in recheck(by="me").unchecked[number]
    assert [issue.id for issue in store.fetch_issues()] == [number]


def test_a_new_fault_is_opened():
    number = bad_batch()
    write("a.csv", "other\n2\n")
    result = recheck(by="me")
    assert [store.get_issue(new).kind for new in result.opened] == ["missing_field"]
    assert (result.resolved, list(result.unchecked)) == ([], [number])


def test_outputs_are_left_alone_and_rejects_keep_their_severity():
    outputs = ["good.csv", "rejected.csv", "evidence.csv"]
    source = Files(write("a.csv", "id\n2\nx\n"), contract=IDS)
    split = Split(*outputs[:2], max_rejected_share=1)
    (number,) = gate(DatatypeValidation(source, split=split, evidence=outputs[2]))
    for name in outputs:
        write(name, "as it was")
    assert recheck(by="me").remaining == [number]
    assert store.get_issue(number).severity == "medium"
    write("a.csv", "id\n2\n")
    assert recheck(by="me").resolved == [number]
    assert {Path(name).read_text() for name in outputs} == {"as it was"}


def test_it_records_no_baseline():
    gate(SchemaDrift(Files("late.csv", contract=Baseline("late"))))
    write("late.csv", "id\n1\n")
    assert recheck(by="me").resolved == [1]
    assert registry.list_contracts() == []


def test_the_validators_of_an_importable_model_run_again():
    number = bad_batch(contract=Even)
    write("a.csv", "id\n3\n")
    assert recheck(by="me").remaining == [number]
    write("a.csv", "id\n4\n")
    assert recheck(by="me").resolved == [number]


def test_a_lost_model_stops_only_the_check_that_needs_its_validators():
    class Local(Even):
        pass

    source = Files(write("a.csv", "id,extra\n3,x\n"), contract=Local)
    odd, extra = gate(SchemaDrift(source), DatatypeValidation(source))
    write("a.csv", "id\n3\n")
    result = recheck(by="me")
    assert result.resolved == [extra]
    assert "Local cannot be imported" in result.unchecked[odd]


def test_no_check_takes_the_place_of_a_lost_one_of_its_name():
    class Local(Even):
        pass

    path = write("a.csv", "id\n3\n")
    (odd,) = gate(*(DatatypeValidation(Files(path, contract=contract)) for contract in (Local, IDS)))
    assert list(recheck(by="me").unchecked) == [odd]


def test_a_topic_that_has_moved_on_resolves_nothing(kafka):
    kafka.send([{"id": 1.5}])
    numbers = gate(DatatypeValidation(kafka.topic(contract=IDS, latest=1)))
    assert recheck(by="me").remaining == numbers
    kafka.send([{"id": 1}])
    assert "no longer gives" in recheck(by="me").unchecked[numbers[0]]


def test_a_gate_that_cannot_be_described_is_recorded_all_the_same(monkeypatch):
    monkeypatch.setattr(serialize, "Serializer", None)
    assert run_checks(
        DatatypeValidation(Files(write("a.csv", "id\nx\n"), contract=IDS)), persist=True
    ).blocked
    assert "could not be described" in recheck(by="me").unchecked[1]


@pytest.mark.parametrize(("rerun", "reason"), [(None, "without the checks"), ({"version": 99}, "Upgrade")])
def test_a_description_that_cannot_be_read_says_why(rerun, reason):
    report = run_checks(DatatypeValidation(Files(write("a.csv", "id\nx\n"), contract=IDS)))
    store.record_report(report, rerun=rerun)
    assert reason in recheck(by="me").unchecked[1]


def test_a_frame_is_not_stored_nor_rechecked_and_its_waiver_covers_no_other_data():
    def is_blocked(note):
        frame = Frame([{"id": "x"}, {"id": 1, "note": note}], name="ids", contract={"id": "int"})
        return run_checks(DatatypeValidation(frame), persist=True).blocked

    assert is_blocked("hunter2")
    (issue,) = store.fetch_issues()
    assert "cannot be repeated" in recheck(issue.id, by="me").unchecked[issue.id]
    assert "hunter2" not in repr([plan.rerun for plan in store.plan_rechecks(store.IssueFilter())])
    store.waive(issue.id, by="me", reason="known", until=timedelta(days=1))
    assert (is_blocked("hunter2"), is_blocked("other")) == (False, True)


def test_a_rule_is_rechecked_and_only_a_run_of_it_resolves_its_issue():
    contract = Contract("ids", {"id": "int", "top": "int"}, rules={"below": "id < top"})
    (number,) = gate(DatatypeValidation(Files(write("a.csv", "id,top\n2,1\n"), contract=contract)))
    assert recheck(number, by="me").remaining == [number]
    write("a.csv", "id\n2\n")
    assert recheck(number, by="me").resolved == []
    write("a.csv", "id,top\n2,3\n")
    assert number in recheck(number, by="me").resolved
