"""The diff of two contracts, taking part of it, and the edit of a file."""

import json
import random

import pytest
import yaml

from airflow_provider_drift import ConfigError, Contract, ContractError
from airflow_provider_drift.contracts.amend import amended
from airflow_provider_drift.contracts.diff import diff_contracts, renamed_paths
from airflow_provider_drift.contracts.odcs.editor import edited_odcs

SAFE, READERS, DATA = "safe", "breaks readers", "breaks written data"
BOTH = "breaks readers and written data"


def effects(old, new):
    return {change.id: change.effect for change in diff_contracts(old, new)}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("int", "bigint", {"retype:x": SAFE}),
        ("bigint", "int", {"retype:x": DATA}),
        ("float", "double", {"retype:x": SAFE}),
        ("varchar(4)", "varchar(9)", {"retype:x": SAFE}),
        ("string", "varchar(9)", {"retype:x": DATA}),
        ("decimal(5,2)", "decimal(7,2)", {"retype:x": SAFE}),
        ("decimal(5,2)", "decimal(5,3)", {"retype:x": BOTH}),
        ("int", "string", {"retype:x": READERS}),
        ("string", "int", {"retype:x": BOTH}),
        ("int", "boolean", {"retype:x": BOTH}),
        ("timestamptz", "timestamp", {"retype:x": BOTH}),
        ("int", "list<int>", {"retype:x": BOTH}),
        ("int", "int not null", {"rules:x": DATA}),
        ("int not null", "int", {"rules:x": READERS}),
        ("int >= 9", "int >= 10", {"rules:x": DATA}),
        ("int <= 9", "int <= 10", {"rules:x": READERS}),
        ("enum('a','b')", "enum('a','b','c')", {"rules:x": READERS}),
        ("enum('a','b')", "enum('a','c')", {"rules:x": BOTH}),
        ("string sensitive", "string", {"rules:x": READERS}),
        ("string", "string description 'Text'", {"rules:x": SAFE}),
        ("struct<a: int>", "struct<a: int, b: int>", {"add:x.b": SAFE}),
        ("struct<a: int>", "struct<a: int, b: int not null>", {"add:x.b": DATA}),
        (
            "list<struct<a: int, b: int>>",
            "list<struct<a: bigint>>",
            {"retype:x[].a": SAFE, "remove:x[].b": READERS},
        ),
        ("struct<qty: int>", "struct<quantity: int>", {"rename:x.qty": BOTH}),
        ("map<string, int>", "map<string, string>", {"retype:x{value}": READERS}),
        ("struct<a: int, b: int>", "struct<b: int, a: int>", {"reorder:x": SAFE}),
    ],
)
def test_each_change_says_whom_it_hurts(old, new, expected):
    assert effects(Contract("c", {"x": old}), Contract("c", {"x": new})) == expected


def test_rules_of_the_whole_contract():
    fields = {"id": "int not null", "day": "date not null"}
    plain, keyed = Contract("c", fields), Contract("c", fields, primary_key="id", closed=True)
    assert effects(plain, keyed) == {"primary_key": DATA, "closed": DATA}
    assert effects(keyed, plain) == {"primary_key": READERS, "closed": SAFE}
    assert effects(keyed, Contract("c", {"id": "int"}, primary_key="id", closed=True)) == {"remove:day": BOTH}


OLD = Contract("c", {"id": "int", "qty": "int", "gone": "date"}, primary_key="qty")
NEW = Contract("c", {"id": "bigint", "quantity": "int", "fresh": "string"}, primary_key="quantity")


@pytest.mark.parametrize(
    ("only", "fields", "key"),
    [
        (["retype:id"], {"id": "bigint", "qty": "int", "gone": "date"}, "qty"),
        (["rename:qty", "remove:gone"], {"id": "int", "quantity": "int"}, "quantity"),
        (["add:fresh"], {"id": "int", "qty": "int", "gone": "date", "fresh": "string"}, "qty"),
        (["remove:qty", "add:quantity"], {"id": "int", "gone": "date", "quantity": "int not null"}, ()),
    ],
)
def test_part_of_a_diff(only, fields, key):
    assert amended(OLD, NEW, only) == Contract("c", fields, primary_key=key)


@pytest.mark.parametrize("only", [[], ["add:fersh"], ["rename:qty", "add:quantity"]])
def test_a_senseless_choice_is_refused(only):
    with pytest.raises(ConfigError):
        amended(OLD, NEW, only)


def drawn(dice):
    names = ["id", "qty", "quantity", "site.city", "site.zip", "lines[].sku", "lines[].price", "a b"]
    types = ["int", "bigint >= 0", "string not null", "enum('a','b')", "date", "varchar(5) sensitive", "uuid"]
    chosen = dice.sample(names, dice.randint(1, len(names)))
    return Contract("c", {name: dice.choice(types) for name in chosen}, closed=dice.random() < 0.3)


@pytest.mark.parametrize("seed", range(15))
def test_all_changes_together_lead_to_the_new_contract(seed):
    dice = random.Random(seed)
    old, new = drawn(dice), drawn(dice)
    changes = diff_contracts(old, new)
    assert amended(old, new, [change.id for change in changes]) == new
    text = old.to_odcs(version=dice.choice(["3.1", "3.2"]))
    assert Contract.from_odcs(edited_odcs(text, old, new, renamed_paths(changes), ".")) == new


FILE = """\
# Kept by the sales team.
apiVersion: v3.1.0
kind: DataContract
id: sales
version: 1.0.0
status: active
tags: ['NO', finance]
schema:
  - name: c
    properties:
      - name: id  # from the till
        logicalType: integer
        physicalType: int
        businessName: Receipt
      - name: qty
        logicalType: integer
        physicalType: INT
        primaryKey: true
        tags: [counted]
      - name: gone
        logicalType: date
  - name: other
    properties:
      - name: qty
        logicalType: string
"""


def test_an_edited_file_keeps_all_else():
    expected = (
        FILE.replace("physicalType: int", "physicalType: bigint")
        .replace("name: qty", "name: quantity", 1)
        .replace(
            "gone\n        logicalType: date",
            "fresh\n        logicalType: string\n        physicalType: string",
        )
    )
    assert edited_odcs(FILE, OLD, NEW, {"qty": "quantity"}, ".") == expected
    as_json = json.dumps(yaml.safe_load(FILE), indent=4)
    assert json.loads(edited_odcs(as_json, OLD, NEW, {"qty": "quantity"}, ".")) == yaml.safe_load(expected)


def test_an_edit_that_would_say_something_else_is_refused():
    text = FILE.replace("primaryKey: true", "primaryKey: true\n        unique: true")
    with pytest.raises(ContractError, match="by hand"):
        edited_odcs(text, OLD, NEW, {"qty": "quantity"}, ".")
