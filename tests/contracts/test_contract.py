import copy
import os
import pickle
import re
import subprocess
import sys

import pytest

from airflow_provider_drift.contracts.load import is_stored_name, load_contract
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.types import STRING, Field


@pytest.mark.parametrize(
    ("dotted", "nested"),
    [
        ({"a.b": "int", "c": "int", "a.d": "date"}, {"a": "struct<b: int, d: date>", "c": "int"}),
        ({"a.b.c": "int not null"}, {"a": "struct<b: struct<c: int not null> not null> not null"}),
        ({"a.b": "int not null", "a": "struct"}, {"a": "struct<b: int not null>"}),
        ({"a": "struct<b: struct<c: int>>", "a.b.d": "int"}, {"a": "struct<b: struct<c: int, d: int>>"}),
        ({"tags[].x": "int not null"}, {"tags": "list<struct<x: int not null> not null>"}),
        ({"tags": "list not null", "tags[]": "int"}, {"tags": "list<int> not null"}),
        ({"m{value}[]": "int"}, {"m": "map<string, list<int>>"}),
        ({'a."b.c"': "int"}, {"a": 'struct<"b.c": int>'}),
    ],
)
def test_dotted_names_nest(dotted, nested):
    assert Contract("c", dotted) == Contract("c", nested)


@pytest.mark.parametrize(
    ("given", "name"),
    [('"a.b"', "a.b"), ("No. of items", "No. of items"), ("Lat.", "Lat."), ('size"', 'size"'), (" a", " a")],
)
def test_headings_stay_whole(given, name):
    assert Contract("c", {given: "text"}).fields == (Field(name, STRING),)


def test_the_primary_key_is_required_with_its_parents():
    contract = Contract(
        "c", {"a.b": "int", "a.c": "int", "d": "int unique"}, primary_key="a.b", unique=[["a.c", "d"]]
    )
    assert [path for path, chain in contract.paths.items() if chain[-1].required] == ["a", "a.b"]
    assert contract.unique_keys == [("a.b",), ("d",), ("a.c", "d")]


@pytest.mark.parametrize(
    ("path", "forbidden"), [("x", True), ("a.x", True), ("b.x", False), ("b.c[].x", False), ("b.d.x", True)]
)
def test_the_nearest_parent_decides_on_extra_fields(path, forbidden):
    fields = {"a.n": "int", "b": "struct open", "b.c[].n": "int", "b.d": "struct<n: int> closed"}
    assert Contract("c", fields, closed=True).forbids_extra(path) is forbidden


@pytest.mark.parametrize(
    ("fields", "options", "complaint"),
    [
        ({}, {}, "no fields"),
        (["id"], {}, "it holds 'id'"),
        ({1: "int"}, {}, "name of a field is text"),
        ({"a": "int", "a.b": "int"}, {}, "both as a int and as a struct"),
        ({"a[]": "int", "a.b": "int"}, {}, "both as a list and as a struct"),
        ({"a": "struct<b: int>", "a.b": "date"}, {}, "'a.b' is declared twice"),
        ({'"a.b"': "int", "a.b": "int"}, {}, "'a.b' is declared twice"),
        ([Field("a", STRING)] * 2, {}, "'a' is declared twice"),
        ({".".join("a" * 2000): "int"}, {}, "limit of 64"),
        ({"ident": "int"}, {"primary_key": "idnt"}, "Did you mean 'ident'?"),
        ({"a": "int"}, {"primary_key": ["a", "a"]}, "names a field twice"),
        ({"a[]": "int"}, {"primary_key": "a[]"}, "many values"),
        ({"a.b": "int"}, {"unique": ["a"]}, "cannot be enforced on 'a'"),
        ({"a": "int"}, {"unique": [[]]}, "empty group"),
        ({"a": "int"}, {"relationships": [Relationship("b", "other", "id")]}, "unknown field 'b'"),
        ({"a": "int"}, {"relationships": [Relationship("a", "c", "id")]}, "unknown field 'id'"),
        ({"a": "int"}, {"closed": "no"}, "True or False"),
        ({"a": "int"}, {"model": dict}, "pydantic model"),
    ],
)
def test_refusals(fields, options, complaint):
    with pytest.raises(ContractError, match=f"Contract 'c': .*{re.escape(complaint)}"):
        Contract("c", fields, **options)


def test_the_deepest_contract_can_be_used():
    contract = Contract("c", {".".join("a" * 64): "int"})
    assert Contract.from_odcs(contract.to_odcs()) == contract
    assert pickle.loads(pickle.dumps(contract)) == copy.deepcopy(contract)
    assert repr(contract).count("struct<") == 63


def test_declaring_is_light_and_the_same_in_every_process():
    script = """
import sys
from airflow_provider_drift import Contract
fields = {"a": {"type": "text", "allowed": set("uvwxyz")}, "b": "int"}
print(repr(Contract("c", fields, primary_key={"a", "b"})))
assert not {"pyarrow", "duckdb", "sqlglot", "pydantic", "yaml"} & set(sys.modules)
"""
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1


@pytest.mark.parametrize(
    ("declared", "is_stored"),
    [
        ("events", True),
        ("dw.orders", True),
        ("a.yaml", False),
        ("a.YML#b", False),
        ("c/a", False),
        ({}, False),
    ],
)
def test_stored_names(declared, is_stored):
    assert is_stored_name(declared) is is_stored


def test_a_dict_loads():
    assert load_contract({"kind": "text"}, name="n") == Contract("n", {"kind": "text"})


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ("events", "stored contract"),
        ("", "A contract is"),
        (7, "A contract is"),
        (dict, "A contract is"),
        ("missing.yaml", "no such file"),
        ("s3://bucket/a.yaml", "must be local"),
        ({"a": r"text pattern '\p{Klingon}'"}, "RE2 refuses"),
        ({"a": "text pattern '[z-a]'"}, "RE2 refuses"),
    ],
)
def test_what_cannot_be_loaded(declared, complaint):
    with pytest.raises(ContractError, match=complaint):
        load_contract(declared)


def test_a_path_is_looked_for_in_the_base_then_in_the_working_directory(tmp_path, monkeypatch):
    base = tmp_path / "dags"
    base.mkdir()
    monkeypatch.chdir(tmp_path)
    Contract("outer", {"a": "int"}).to_odcs("c.yaml")
    assert load_contract("c.yaml", base_dir=base).name == "outer"
    Contract("inner", {"a": "int"}).to_odcs(base / "c.yaml")
    assert load_contract("c.yaml", base_dir=base).name == "inner"
    assert load_contract(tmp_path / "c.yaml", base_dir=base).name == "outer"
