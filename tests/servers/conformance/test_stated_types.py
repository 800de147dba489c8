"""With no contract, values compare by the types that JSON and Parquet state."""

from datetime import date

import pyarrow as pa
import pytest

from airflow_provider_drift import CrossSourceConsistency, ReferentialIntegrity
from tests.support.gates import found, source

pytestmark = pytest.mark.parametrize("backend", ["files", "spark"], indirect=True)
# A value in JSON, a cell that equals it, and one that does not.
CELLS = [
    ("1.50", "1.5", "1.51"),
    ("1e-7", "0.0000001", "1e-8"),
    ("7", "007", "seven"),
    ("-0.0", "0", "0.1"),
    ("12345678901234567890123", "12345678901234567890123.0", "12345678901234567890124"),
    ("false", "0", "1"),
    ("true", "True", "maybe"),
    ('"007"', "007", "7"),
    ('"1.50"', "1.50", "1.5"),
    ('{"a": 1.0, "b": [null]}', '"{""b"":[null],""a"":1}"', '"{""b"":[],""a"":1}"'),
    ("[1, 2]", '"[1.0,2]"', '"[2,1]"'),
]


def test_json_against_csv(backend, tmp_path):
    names = [f"c{number}" for number in range(len(CELLS))]
    members = ", ".join(f'"{name}": {case[0]}' for name, case in zip(names, CELLS, strict=True))
    lines = source(tmp_path / "a.jsonl", f'{{"id": 1.0, {members}}}\n{{"id": 2, {members}}}')
    rows = [["id", *names], *([str(row), *(case[row] for case in CELLS)] for row in (1, 2))]
    cells = source(tmp_path / "b.csv", "\n".join(map(",".join, rows)))
    report = backend.run(CrossSourceConsistency(lines, cells, on="id", columns=names))
    assert {(i.kind.value, i.field, i.count, i.record_id) for i in report.issues} == {
        ("conflict", name, 1, "2") for name in names
    }


def test_json_keys_of_late_and_mixed_types(backend, tmp_path):
    records = [{"late": None, "mixed": 1.5, "code": "007"}] * 3000 + [
        {"late": 2.0, "mixed": "007", "code": "8"}
    ]
    lines = source(tmp_path / "a.jsonl", records)
    cells = source(tmp_path / "b.csv", "late,mixed,code\n2,1.50,007\nX9,007,08\n")
    report = backend.run(*(ReferentialIntegrity(lines, cells, on=name) for name in records[0]))
    assert found(report) == [("orphan", "code", 1)]


def test_a_tolerance_keeps_every_digit(backend, tmp_path):
    lines = source(
        tmp_path / "a.jsonl", '{"id": 1, "n": 1.1, "m": 1}\n{"id": 2, "n": 9007199254740993, "m": 1}'
    )
    cells = source(tmp_path / "b.csv", "id,n,m\n1,1.0,1\n2,9007199254740992,1\n")
    for columns in (["n"], ["n", "m"]):
        check = CrossSourceConsistency(lines, cells, on="id", columns=columns, tolerance=0.1)
        assert [(i.kind, i.count, i.record_id) for i in backend.run(check).issues] == [("conflict", 1, "2")]


def test_lists_structs_and_maps(backend, tmp_path):
    columns = {
        "id": [1, 2],
        "sizes": pa.array([[0.1, None]] * 2, pa.list_(pa.float32())),
        "site": [{"since": date(2024, 1, 1), "city": None}] * 2,
        "labels": pa.array([[(2, "b"), (1, "a")]] * 2, pa.map_(pa.int32(), pa.string())),
    }
    records = [
        {"id": 1, "sizes": [0.1, None], "site": {"since": "2024-01-01"}, "labels": {"1": "a", "2": "b"}},
        {"id": 2, "sizes": [0.1], "site": {"since": "2024-01-01", "zip": 1}, "labels": {"1": "b", "2": "a"}},
    ]
    typed, names = source(tmp_path / "a.parquet", columns), list(columns)[1:]
    copy, lines = source(tmp_path / "b.parquet", columns), source(tmp_path / "c.jsonl", records)
    assert found(backend.run(CrossSourceConsistency(typed, copy, on="id", columns=names))) == []
    report = backend.run(CrossSourceConsistency(typed, lines, on="id", columns=names))
    assert found(report) == [("conflict", name, 1) for name in sorted(names)]
