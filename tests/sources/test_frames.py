"""``Frame``: data in memory gets the verdict that the same rows would get in a file."""

import copy
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift import (
    BlockedError,
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    DriftGateOperator,
    Frame,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    Table,
    UnreachableError,
    run_checks,
    run_load,
)
from tests.support.gates import found, only, source
from tests.support.services import free_port

ORDERS = Contract("orders", {"id": "bigint not null unique", "status": "enum('open','paid')", "day": "date"})
GOOD = [{"id": n, "status": "open", "day": date(2026, 1, n)} for n in (1, 2, 3)]
BAD = [*GOOD[:2], {"id": 3, "status": "lost", "day": None}]
KINDS = {
    "dicts": list,
    "generator": iter,
    "pages": lambda rows: [rows[:1], [], rows[1:]],
    "pandas": pd.DataFrame,
    "several frames": lambda rows: [pd.DataFrame(rows[:1]), pd.DataFrame(), pd.DataFrame(rows[1:])],
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "stream": lambda rows: pa.Table.from_pylist(rows).to_reader(max_chunksize=2),
    "views": lambda rows: pa.RecordBatchReader.from_stream(pl.DataFrame(rows)),
}


def checked(data, **fields):
    return run_checks(sources=Frame(data, name="t", contract=Contract("t", fields)))


def written(data, tmp_path, **fields):
    frame = Frame(data, contract=Contract("t", fields))
    report = run_checks(DatatypeValidation(frame, write_to=tmp_path / "t.parquet"), sources=frame)
    assert report.issues == [], str(report)
    return pq.read_table(tmp_path / "t.parquet").to_pydict()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data_is_judged_alike_and_can_be_checked_twice(kind):
    assert run_checks(sources=Frame(KINDS[kind](GOOD), contract=ORDERS)).issues == []
    frame = Frame(KINDS[kind](BAD), contract=ORDERS)
    for _ in range(2):
        (sample,) = only(run_checks(sources=frame)).samples
        assert (sample["location"], sample["key"], sample["values"]) == (
            "orders row 3",
            "3",
            {"status": "lost"},
        )


def test_a_stream_that_breaks_off_never_passes():
    def rows():
        yield GOOD[0]
        raise OSError("hunter2")

    frame = Frame(rows(), contract=ORDERS)
    for report in (run_checks(sources=frame), run_checks(sources=frame)):
        assert report.blocked
        assert only(report).kind == "unreadable"
        assert "hunter2" not in str(report)


def test_a_frame_that_was_changed_is_read_anew():
    frame = Frame(data := pd.DataFrame(GOOD), contract=ORDERS)
    first, second = run_checks(sources=frame), run_checks(sources=Frame(data.copy(), contract=ORDERS))
    data.loc[0, "status"] = "lost"
    third = run_checks(sources=frame)
    digests = [report.manifest["orders"]["digest"] for report in (first, second, third)]
    assert third.blocked
    assert digests[0] == digests[1] != digests[2]


def test_the_types_that_pandas_falls_back_on_are_no_drift(tmp_path):
    data = pd.DataFrame(
        {
            "n": [1, np.nan],
            "price": [0.1, 12.5],
            "day": pd.to_datetime(["2026-01-05", None]).as_unit("ns"),
            "paid": ["2026-01-06", None],
            "note": [np.nan, np.nan],
            "size": pd.Categorical(["s", None], ["s", "unused"]),
            "month": pd.PeriodIndex(["2026-01", None], freq="M"),
            7: [True, None],
        },
        index=pd.Index([10, 20], name="id"),
    )
    fields = {"id": "int not null", "n": "int", "price": "decimal(8,2)", "day": "date", "paid": "date"}
    fields |= {"note": "string", "size": "enum('s')", "month": "string", "7": "boolean"}
    assert written(data, tmp_path, **fields) == {
        "id": [10, 20],
        "n": [1, None],
        "price": [Decimal("0.10"), Decimal("12.50")],
        "day": [date(2026, 1, 5), None],
        "paid": [date(2026, 1, 6), None],
        "note": [None, None],
        "size": ["s", None],
        "month": ["2026-01", None],
        "7": [True, None],
    }


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([1, "x", None], "int"),
        ([1.0, 3.7, np.nan], "int"),
        ([1.0, np.inf], "int"),
        ([1, np.nan], "int not null"),
        ([1, 2**70], "bigint"),
        ([date(2026, 1, 5), datetime(2026, 1, 5, 10)], "date"),
        (pd.to_datetime(["2026-01-05 00:00", "2026-01-05 10:00"]), "date"),
        (pd.Categorical([1, "x"]), "int"),
    ],
)
def test_the_value_that_would_be_lost_is_named_by_its_position(values, declared):
    data = pd.DataFrame({"v": values}, index=range(90, 90 + len(values)))
    for given in (data, data.to_dict("records")):
        report = checked(given, v=declared)
        assert report.blocked
        assert {sample["row"] for issue in report.issues for sample in issue.samples} - {None} == {2}, str(
            report
        )


def test_drift_alone_sees_a_fraction_in_a_column_of_integers():
    assert run_checks(SchemaDrift(Frame(pd.DataFrame({"v": [1, 3.7]}), contract={"v": "int"}))).blocked


def test_nanoseconds_are_never_written_as_microseconds(tmp_path):
    frame = Frame(pd.DataFrame({"v": pd.to_datetime([0, 1], unit="ns")}), contract={"v": "timestamp"})
    assert only(run_checks(DatatypeValidation(frame, write_to=tmp_path / "a.parquet"))).samples[0]["row"] == 2


def test_python_values_survive(tmp_path):
    at, exact = datetime(2026, 1, 5, 10, tzinfo=UTC), Decimal("12345678901234567890.12")
    row = {"at": pd.Timestamp(at), "d": exact, "b": b"\0\xff", "n": np.int32(4), "l": (1, pd.NA)}
    fields = {"at": "timestamptz", "d": "decimal(30,2)", "b": "binary", "n": "int", "l[]": "int"}
    for data in ([row], pd.DataFrame([row])):
        assert written(data, tmp_path, **fields) == {
            "at": [at],
            "d": [exact],
            "b": [b"\0\xff"],
            "n": [4],
            "l": [[1, None]],
        }


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (pd.DataFrame([[1, 2]], columns=["v", "v"]), "duplicate column name: 'v'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "duplicate column name: '1'"),
        (pl.DataFrame({"v": pl.Series([object()], dtype=pl.Object)}), "row 1: a value of the type"),
        (pd.Series([1]), "single column"),
        ([{"v": 1}, {"v": "\ud800"}], "row 2"),
        ([{"v": 1}, 5], "not a JSON object"),
        ([], "no rows"),
        (pd.DataFrame({"v": []}), "no rows"),
        (pd.DataFrame(), "t"),
    ],
)
def test_what_cannot_be_checked_blocks(data, said):
    report = checked(data, v="int")
    assert report.blocked
    assert said in str(report)


def test_frames_without_names_are_compared_with_each_other_and_with_files(tmp_path):
    ours, theirs = Frame(pd.DataFrame(BAD)), Frame(GOOD[1:])
    report = run_checks(ReferentialIntegrity(ours, theirs, on="id"))
    assert (only(report).samples[0]["row"], len(report.manifest)) == (1, 2)
    file = source(tmp_path / "a.csv", "id,day\n2,2026-01-02\n3,2026-01-04\n", {"id": "int", "day": "date"})
    assert found(run_checks(CrossSourceConsistency(file, theirs, on="id", columns="day"))) == [
        ("conflict", "day", 1)
    ]
    twins = [Frame([{"id": None}], contract={"id": "int not null"}) for _ in range(2)]
    assert len(run_checks(list(map(DatatypeValidation, twins))).issues) == 2


def test_rows_are_counted_across_blocks():
    values = np.arange(300_000, dtype=float)
    values[200_000] = 0.5
    assert only(checked(pd.DataFrame({"v": values}), v="int")).samples[0]["row"] == 200_001


def test_a_stream_is_split_and_loaded_once(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE orders (id bigint primary key, status text, day date)")
    target, split = (
        Table("orders", conn_id=sqlite.conn_id),
        Split(rejected=tmp_path / "r.jsonl", max_rejected_rows=1),
    )
    loads = [run_load(Frame(KINDS["stream"](BAD), contract=ORDERS), target, split=split) for _ in range(2)]
    assert [report.loaded for report in loads] == [2, 0]
    assert json.loads((tmp_path / "r.jsonl").read_text())["_row"] == 3
    assert (
        run_checks(
            CrossSourceConsistency(Frame(GOOD[:2]), target, on="id", columns="day", complete=True)
        ).issues
        == []
    )


def test_a_declaration_never_shows_or_copies_its_data():
    frame = Frame([{"card": "4111"}], name="cards")
    assert repr(SchemaDrift(frame)) == "SchemaDrift(source=Frame(data=<list>, name='cards'))"
    assert copy.deepcopy(frame) == frame != Frame([{"card": "4111"}], name="cards")
    with pytest.raises(ConfigError, match=r"not a dict\.$"):
        Frame({"card": "4111"})
    with pytest.raises(ConfigError, match=r"use Frame\(data\)"):
        run_checks(sources=pd.DataFrame(GOOD))


def test_a_blocked_report_raises_for_good_and_an_outage_for_a_retry(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DOWN", f"postgres://nobody@127.0.0.1:{free_port()}/none")
    run_checks(sources=Frame(GOOD, contract=ORDERS)).raise_if_blocked()
    with pytest.raises(BlockedError, match="orders row 3") as raised:
        run_checks(sources=Frame(BAD, contract=ORDERS)).raise_if_blocked()
    assert raised.value.report.blocked
    assert isinstance(raised.value, AirflowFailException)
    with pytest.raises(UnreachableError) as outage:
        run_checks(sources=Table("t", conn_id="down", contract=ORDERS)).raise_if_blocked()
    assert not isinstance(outage.value, AirflowFailException)


def test_a_tasks_output_is_fetched_once_and_never_rendered():
    pulls = []

    class Output:
        def resolve(self, context):
            pulls.append(rows := [{"id": 1, "note": "{{ secret }} {%"}])
            return rows

    frame = Frame(
        Output(), name="notes", contract=Contract("notes", {"id": "int", "note": "enum('{{ secret }} {%')"})
    )
    with DAG("d"):
        gate = DriftGateOperator(
            task_id="gate", sources=frame, checks=ReferentialIntegrity(frame, frame, on="id")
        )
    gate.render_template_fields({})
    checks, sources = gate.declared()
    report = run_checks(checks, sources=sources)
    assert (report.issues, list(report.manifest), len(pulls)) == ([], ["notes"], 1)
