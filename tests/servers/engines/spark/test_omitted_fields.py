"""On Spark too, a split fills defaults and leaves out what the database fills."""

import json

from airflow_provider_drift import DatatypeValidation, Files, Split
from tests.support.gates import write


def test_omitted_fields(tmp_path, alike):
    write(tmp_path / "in/a.jsonl", [{"n": 1, "doc": {"k": 1}}, {"n": 2, "qty": 5, "doc": "x"}])
    write(tmp_path / "in/b.jsonl", [{"n": 3, "state": "old"}])
    fields = {"id": "int not null generated", "n": "int", "qty": "int not null default 1", "doc": "json"}
    good = tmp_path / "good.jsonl"

    def gate(state, outputs):
        orders = Files(tmp_path / "in", contract=fields | {"state": state})
        return alike(DatatypeValidation(orders, split=Split(good, tmp_path / "bad.csv")), outputs=outputs)

    assert not gate("string generated default 'new'", [good]).blocked
    assert list(map(json.loads, good.read_text().splitlines())) == [
        {"n": 1, "qty": 1, "doc": {"k": 1}, "state": "new"},
        {"n": 2, "qty": 5, "doc": "x", "state": "new"},
        {"n": 3, "qty": 1, "doc": None, "state": "old"},
    ]
    assert gate("string generated", []).blocked
