import copy
import random
from datetime import date
from typing import Annotated, Literal
from uuid import UUID

import jsonschema
import pytest
import yaml
from pydantic import BaseModel, ConfigDict, Field, RootModel

from airflow_provider_drift import Contract, ContractError, Relationship, run_checks
from tests.support.gates import source, write

SCHEMA = {
    "title": "orders",
    "type": "object",
    "additionalProperties": False,
    "required": ["id", "note"],
    "properties": {
        "id": {"type": "integer", "exclusiveMinimum": 0.5, "maximum": 9},
        "note": {"type": ["string", "null"], "maxLength": 3, "pattern": "^a"},
        "state": {"enum": ["on", "off", None]},
        "price": {"type": "number", "multipleOf": 0.5},
        "site": {"anyOf": [{"$ref": "#/$defs/site"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"const": "x"}, "minItems": 1},
        "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
        "anything": True,
        "whole": {"type": "integer", "allOf": [{"type": "number"}]},
        "code": {"type": "string", "anyOf": [{"maxLength": 1}, {"type": "null"}]},
    },
    "$defs": {"site": {"type": "object", "properties": {"open": {"type": "boolean"}}, "required": ["open"]}},
}
CHANGES = {
    "id": [0, 1, 9, 10, 1.5, None],
    "note": ["a", "b", "aaaa", None],
    "state": ["on", "ON", None],
    "price": [1, 1.5, 1.25, None],
    "site": [None, {}, {"open": True, "more": 1}, {"open": None}, []],
    "tags": [[], ["x"], ["y"], [None]],
    "counts": [{}, {"a": 1}, {"a": "many"}],
    "anything": [None, [1, {}]],
    "whole": [1, 1.5, "x"],
    "code": ["a", "ab", None],
    "unknown": [1],
}
DBT = """
sources:
  - name: shop
    tables:
      - name: orders
        data_tests:
          - dbt_utils.unique_combination_of_columns: {combination_of_columns: [customer_id, state]}
        columns:
          - {name: id, data_type: bigint, tests: [unique, not_null]}
          - name: customer_id
            data_tests:
              - relationships: {arguments: {to: "ref('customers')", field: id}}
              - not_null: {config: {enabled: false}}
          - name: state
            data_tests: [{accepted_values: {values: [NO, SE]}}]
models:
  - name: customers
    config: {contract: {enforced: true}}
    constraints: [{type: primary_key, columns: [id]}]
    columns:
      - {name: id, data_type: int}
      - name: credit
        data_type: numeric(8,2)
        constraints: [{type: not_null}, {type: check, expression: credit > 0}]
        data_tests: [{unique: {config: {where: id > 5}}}]
"""


@pytest.mark.parametrize(("name", "value"), [(n, value) for n, values in CHANGES.items() for value in values])
def test_the_verdict_is_that_of_a_json_schema_validator(tmp_path, name, value):
    record = {"id": 1, "note": None, name: value}
    report = run_checks(sources=source(tmp_path / "t.json", record, Contract.from_json_schema(SCHEMA)))
    assert report.blocked is not jsonschema.Draft202012Validator(SCHEMA).is_valid(record), str(report)


def test_the_json_schema_of_a_pydantic_model(tmp_path):
    class Order(BaseModel):
        model_config = ConfigDict(extra="forbid")
        id: UUID
        day: date
        size: Literal["s", "m"]
        weight: int = Field(ge=1)

    expected = {"id": "uuid", "day": "date", "size": "enum('s','m')", "weight": "bigint >= 1"}
    contract = Contract.from_json_schema(write(tmp_path / "order.json", Order.model_json_schema()))
    assert contract == Contract(
        "Order", {name: f"{type_} not null" for name, type_ in expected.items()}, closed=True
    )


@pytest.mark.parametrize(
    ("member", "complaint"),
    [
        ({"type": ["string", "integer"]}, "type on x"),
        ({"oneOf": [{"type": "string"}, {"type": "integer"}]}, "oneOf on x"),
        ({"type": "string", "format": "duration"}, "format on x"),
        ({"type": "string", "pattern": "(?!a)"}, "pattern on x"),
        ({"type": "string", "minLenght": 1}, "minLenght on x"),
        ({"minimum": 1}, "minimum on x"),
        ({"$ref": "#"}, "$ref on x"),
        ({"$ref": "#/properties/x"}, "$ref on x"),
        ({"$ref": "other.json"}, "$ref on x"),
    ],
)
def test_json_schema_rules_that_cannot_be_enforced(member, complaint):
    schema = {"properties": {"x": member}, "self": {"vendor": "v"}, "example": {}}
    assert [name.partition(",")[0] for name in Contract.from_json_schema(schema).unchecked] == [complaint]
    assert not Contract.from_json_schema(schema, ignore=[complaint.split()[0]]).unchecked


@pytest.mark.parametrize(
    ("member", "complaint"),
    [
        ({"type": "string", "allOf": [{"type": "integer"}]}, "both string and integer"),
        ({"$ref": "#/nowhere"}, "nowhere"),
        ({"$ref": "gone.json"}, "no such file"),
    ],
)
def test_json_schemas_that_are_broken(tmp_path, member, complaint):
    with pytest.raises(ContractError, match=complaint):
        Contract.from_json_schema(write(tmp_path / "s.json", {"properties": {"x": member}}))


def test_json_schemas_merge_with_their_neighbours(tmp_path):
    base = {"properties": {"id": {"$ref": "#/$defs/id"}}, "required": ["id"]}
    write(tmp_path / "common" / "base.json", base | {"$defs": {"id": {"type": "integer", "minimum": 0}}})
    own = {"properties": {"id": {"minimum": 1}, "next": {"$ref": "common/base.json#/$defs/id"}}}
    path = write(tmp_path / "s.json", {"allOf": [{"$ref": "common/base.json"}, own]})
    expected = {"id": "bigint not null >= 1", "next": "bigint not null omittable >= 0"}
    assert Contract.from_json_schema(path, "s") == Contract("s", expected)


@pytest.mark.parametrize("keyword", ["minItems", "maxItems"])
def test_a_limit_on_the_number_of_records_is_not_dropped(keyword):
    records = {"type": "array", "items": {"properties": {"id": {"type": "integer"}}}}
    assert not Contract.from_json_schema(records | {"minItems": 1}).unchecked
    assert list(Contract.from_json_schema(records | {keyword: 2}).unchecked) == [f"{keyword} on the file"]


def dbt_column(*tests, **column):
    return Contract.from_dbt(
        {"models": [{"name": "m", "columns": [{"name": "n", "tests": tests, **column}]}]}
    )


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("tests", "good", "bad"),
    [
        ([{"dbt_utils.accepted_range": {"min_value": 0, "max_value": 9}}], 9, 10),
        ([{"dbt_utils.accepted_range": {"min_value": "2024-01-02"}}], "2024-01-02", "2024-01-01"),
        ([{"accepted_values": {"values": [True]}}], True, False),
        ([{"accepted_values": {"values": [1, 2]}}], 2, 3),
        ([{"accepted_values": {"values": ["a", "b"]}}, {"accepted_values": {"values": ["a"]}}], "a", "b"),
    ],
)
def test_dbt_tests_on_a_column_without_a_type(tmp_path, suffix, tests, good, bad):
    for value, expected in ((good, []), (bad, [1])):
        content = {
            "parquet": {"n": [value, None]},
            "jsonl": [{"n": value}, {"n": None}],
            "csv": f"n\n{value}\n",
        }
        report = run_checks(sources=source(tmp_path / f"t.{suffix}", content[suffix], dbt_column(*tests)))
        assert [issue.count for issue in report.issues] == expected, str(report)


@pytest.mark.parametrize("data_type", ["bignumeric", "geography", "super"])
def test_a_dbt_type_that_only_its_database_knows(tmp_path, data_type):
    report = run_checks(sources=source(tmp_path / "t.csv", "n\n1\n", dbt_column(data_type=data_type)))
    assert (report.blocked, report.coverage[-1]["unjudged"]) == (False, ["n"])


def test_a_dbt_source(tmp_path):
    contract = Contract.from_dbt(write(tmp_path / "sources.yml", DBT), "shop.orders")
    fields = {"id": "bigint not null", "customer_id": "any", "state": "enum('NO','SE')"}
    assert contract == Contract(
        "orders",
        {name: {"type": type_, "present": True} for name, type_ in fields.items()},
        unique=["id", ["customer_id", "state"]],
        relationships=[Relationship(("customer_id",), "customers", ("id",))],
    )


def test_a_dbt_model_names_what_it_must_leave_to_dbt(tmp_path):
    path = write(tmp_path / "models.yml", DBT)
    whole = Contract.from_dbt(path, "customers")
    assert list(whole.unchecked) == ["unique with where on credit"]
    assert Contract.from_odcs(whole.to_odcs()) == whole
    report = run_checks(sources=source(tmp_path / "t.csv", "id,credit\n1,0\n2,5\n", whole))
    assert [(issue.field, issue.count) for issue in report.issues] == [("check on credit", 1)]
    with pytest.raises(ContractError, match=r"Choose from: customers, shop\.orders"):
        Contract.from_dbt(path)
    contract = Contract.from_dbt(path, "customers", ignore=["check", "unique with where"])
    assert contract == Contract(
        "customers", {"id": "int", "credit": "decimal(8,2) not null"}, primary_key="id", closed=True
    )


@pytest.mark.parametrize("seed", range(4))
def test_damaged_documents_give_a_contract_or_a_clear_error(seed):
    rng, outcomes = random.Random(seed), set()

    def damage(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            damage(node[key])
        else:
            node[key] = rng.choice([None, 1, -1.5, "x", [], {}, ["x"], {"x": 1, "y": 2}, True])

    for _ in range(150):
        read, document = rng.choice(
            [
                (Contract.from_json_schema, SCHEMA),
                (Contract.from_dbt, yaml.safe_load(DBT.replace("NO", "FI"))),
            ]
        )
        damage(document := copy.deepcopy(document))
        try:
            outcomes.add(type(read(document, "orders")))
        except ContractError as error:
            outcomes.add(type(error))
    assert outcomes == {Contract, ContractError}


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_row_that_is_one_of_several_models(tmp_path, suffix):
    class Sale(BaseModel):
        kind: Literal["sale"]
        amount: int = Field(gt=0)

    class Visit(BaseModel):
        kind: Literal["visit"]
        page: str

    rows = [{"kind": "sale", "amount": 1}, {"kind": "visit", "page": "/"}, {"kind": "sale", "amount": 0}]
    content = rows if suffix == "jsonl" else "kind,amount,page\nsale,1,\nvisit,,/\nsale,0,\n"
    event = RootModel[Annotated[Sale | Visit, Field(discriminator="kind")]]
    report = run_checks(sources=source(tmp_path / f"t.{suffix}", content, event))
    assert [(issue.field, issue.count) for issue in report.issues] == [("amount", 1)], str(report)


def test_a_source_with_several_formats(tmp_path):
    formats, rows = (
        ["%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M:%S"],
        "at\n1/22/2020 17:00\n2020-02-01T19:43:03\nsoon\n",
    )
    times = source(tmp_path / "t.csv", rows, {"at": "timestamp <= '2020-01-31'"}, timestamp_format=formats)
    assert [sample["values"]["at"] for sample in run_checks(sources=times).issues[0].samples] == rows.split(
        "\n"
    )[2:4]
    declared = Contract("t", {"at": {"type": "timestamp", "format": times.timestamp_format}})
    assert Contract.from_odcs(declared.to_odcs()) == declared
    with pytest.raises(ContractError, match="would read '02/03/2001' differently"):
        run_checks(
            sources=source(tmp_path / "t.csv", rows, {"at": "date"}, date_format=["%m/%d/%Y", "%d/%m/%Y"])
        )


def test_an_avro_schema(tmp_path):
    state = {"type": "enum", "name": "state", "symbols": ["on", "off"]}
    members = [
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "weight", "type": "double", "default": 0.5},
        {"name": "state", "type": ["null", state], "default": None},
        {"name": "history", "type": {"type": "array", "items": "state"}},
        {"name": "hash", "type": {"type": "fixed", "name": "hash", "size": 2}},
    ]
    path = write(tmp_path / "order.avsc", {"type": "record", "name": "shop.order", "fields": members})
    expected = {
        "id": "uuid not null",
        "weight": {"type": "double not null", "default": 0.5},
        "state": "enum('on','off')",
        "history": "list<enum('on','off') not null> not null",
        "hash": {"type": "binary not null", "min_length": 2, "max_length": 2},
    }
    assert Contract.from_avro(path) == Contract("order", expected)


@pytest.mark.parametrize(("type_", "complaint"), [(["int", "string"], "union"), ("nowhere", "nowhere")])
def test_avro_schemas_that_cannot_be_enforced(type_, complaint):
    with pytest.raises(ContractError, match=complaint):
        Contract.from_avro({"type": "record", "name": "r", "fields": [{"name": "x", "type": type_}]})
