import copy
import json
import random
import re
from importlib.resources import files

import pytest
import yaml
from jsonschema import Draft201909Validator

from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.type_notation import parse_field
from tests.contracts.generate import damaged, random_contract

HEAD = "apiVersion: v3.2.0\nkind: DataContract\nid: c\nversion: 1.0.0\n"
ELSEWHERE = "customProperties: [{property: driftEnforce, value: false}]"


def document(keys, beside=""):
    return f"{HEAD}schema:\n- name: t\n  properties:\n  - {{name: f, {keys}}}\n{beside}"


def options(logical, keys):
    return f"logicalType: {logical}, logicalTypeOptions: {{{keys}}}"


def quality(rule):
    return f"logicalType: string, quality: [{{{rule}}}]"


@pytest.mark.parametrize(
    ("keys", "declaration"),
    [
        ("logicalType: integer, required: true, unique: true", "bigint not null unique"),
        ("logicalType: number", "double"),
        ("logicalType: number, physicalType: 'NUMERIC(8,2)'", "decimal(8,2)"),
        ("logicalType: number, physicalType: int2", "smallint"),
        ("logicalType: integer, physicalType: 'int(11)'", "int"),
        ("logicalType: integer, physicalType: double", "bigint"),
        ("logicalType: boolean, physicalType: 'tinyint(1)'", "boolean"),
        ("logicalType: string, physicalType: 'varchar[15]'", "varchar(15)"),
        ("logicalType: string, physicalType: xml", "string"),
        ("logicalType: date, physicalType: 'varchar(10)'", "date"),
        ("logicalType: date, physicalType: timestamp", "timestamp"),
        ("physicalType: uuid", "uuid"),
        ("physicalType: VARCHAR2(20 BYTE)", "varchar(20)"),
        ("logicalType: number, physicalType: 'float(3,2)'", "float"),
        ("logicalType: string, physicalType: enum", "string"),
        ("physicalType: banana", "any unjudged 'banana'"),
        ("logicalType: number, physicalType: 'decimal(50,2)'", "any unjudged 'decimal(50,2)'"),
        (options("string", "format: date"), "date"),
        (options("timestamp", "format: yyyy-MM-ddTHH:mmZ"), "datetime format '%Y-%m-%dT%H:%M%z'"),
        (options("date", "format: date-time"), "datetime"),
        (options("date", "format: dd.MM.yyyy HH:mm"), "datetime format '%d.%m.%Y %H:%M'"),
        ("required: true", "any not null"),
        ("logicalType: timestamp", "datetime"),
        ("logicalType: object, physicalType: record", "any"),
        ("logicalType: array", "list<any>"),
        ("logicalType: array, items: {logicalType: date, required: true}", "list<date not null>"),
        ("logicalType: map, map: {key: {logicalType: string}, value: {physicalType: int}}", "map<text, int>"),
        ("logicalType: string, classification: PII", "string sensitive"),
        ("logicalType: string, classification: Public", "string"),
        (
            "logicalType: string, enum: [{value: NO}, {value: 010}, {value: 12:30}]",
            "enum('NO','010','12:30')",
        ),
        (options("integer", "format: i16"), "smallint"),
        (options("integer", "format: u8, minimum: -1, maximum: 9"), "smallint between 0 and 9"),
        (options("integer", "format: i8") + ", physicalType: int", "int between -128 and 127"),
        (options("integer", "format: i64") + ", physicalType: int", "int"),
        (options("number", "exclusiveMinimum: 0, multipleOf: 0.5"), "double > 0 multiple_of 0.5"),
        (
            options("number", "maximum: 12345678901234567.01") + ", physicalType: decimal",
            "decimal <= 12345678901234567.01",
        ),
        (options("string", "minLength: 1, pattern: '^a'"), "string min_length 1 pattern '^a'"),
        (options("string", "format: uuid") + ", physicalType: 'char(36)'", "uuid"),
        (options("date", "format: dd.MM.yyyy, minimum: 2020-01-31"), "date format '%d.%m.%Y' >= 2020-01-31"),
        (options("timestamp", "timezone: false"), "timestamp"),
        (
            options("timestamp", "format: yyyy-MM-dd'T'HH:mm:ss.SSSXXX") + ", physicalType: timestamp",
            "timestamptz format '%Y-%m-%dT%H:%M:%S.%f%z'",
        ),
        (options("array", "maxItems: 3, uniqueItems: false"), "list<any> max_length 3"),
        (options("object", "required: [a]"), "struct<a: any present>"),
        (options("object", "minProperties: 1"), "map<string, any> min_length 1"),
        (options("vector", "dimensions: 3"), "list<float not null> length 3"),
        (quality("metric: nullValues, mustBe: 0"), "string not null"),
        (quality("metric: duplicateValues, mustBeLessThan: 1"), "string unique"),
        (quality("metric: missingValues, mustBe: 0"), "string not null min_length 1"),
        (quality("metric: invalidValues, mustBe: 0, arguments: {validValues: [a, null]}"), "enum('a')"),
        (quality("metric: invalidValues, mustBe: 0, arguments: {pattern: a}"), "string pattern 'a'"),
        (quality("type: text, description: Comes from the till."), "string"),
        (quality(f"type: sql, query: select 1, mustBe: 1, {ELSEWHERE}"), "string"),
    ],
)
def test_properties(keys, declaration):
    assert Contract.from_odcs(document(keys)).fields == (parse_field("f", declaration),)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("email", "a.b+c@example.org", "a@b@c"),
        ("uri", "urn:isbn:1", "no scheme"),
        ("hostname", "db-1.example.org", "-db.example.org"),
        ("ipv4", "192.0.2.255", "192.0.2.256"),
        ("byte", "YQ==", "YQ="),
    ],
)
def test_text_formats(name, good, bad):
    pattern = Contract.from_odcs(document(options("string", f"format: {name}"))).fields[0].pattern
    assert re.search(pattern, good)
    assert not re.search(pattern, bad)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            document("logicalType: string, requried: true"),
            "t.f: unknown key 'requried'. Did you mean 'required'",
        ),
        (document("logicalType: array, items: {uniqe: true}"), "t.f[]: unknown key 'uniqe'"),
        (document("logicalType: strnig"), "Did you mean 'string'"),
        (document("logicalType: string, items: {}"), "items cannot stand here"),
        (document("required: yes"), "not of type 'boolean'"),
        (document("required: true, required: false"), "'required' stands twice"),
        (document(options("string", "minimum: 1")), "unknown key 'minimum'"),
        (document("customProperties: [{property: driftPresnt, value: true}]"), "'driftPresent'"),
        (document("required: true", "- {name: u}"), "2 schema objects"),
        (document("required: true").replace("1.0.0", "1.0"), "Put it in quotes"),
        (document("required: true").replace("v3.2.0", "v2.2.0"), "not supported"),
        ("\n", "no ODCS document"),
        ("a: [\n", "not valid YAML in line 2"),
        ("a: !!python/name:os.getcwd\n", "not valid YAML"),
        ("a: &a [*a]\n", "nested deeper"),
        ("[" * 2000 + "\n", "nested deeper"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "limit of"),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_refusals(text, complaint):
    with pytest.raises(ContractError, match=re.escape(complaint)):
        Contract.from_odcs(text)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (options("boolean", "minimum: 1"), "f: minimum 1"),
        (options("string", "format: ipv6"), "f: format ipv6"),
        (options("string", "pattern: '(?!a)'"), "f: invalidValues"),
        (options("date", "format: EEE yyyy"), "f: format EEE yyyy"),
        (options("time", "timezone: true"), "f: timezone"),
        (options("timestamp", "defaultTimezone: Europe/Oslo"), "f: defaultTimezone Europe/Oslo"),
        (options("vector", "dimensions: 3, normalized: true"), "f: normalized"),
        ("relationships: [{to: t.g}]", "f: the relationship to t.g"),
        ("relationships: [{to: 'other.yaml#/schema/a/properties/b'}]", "f: the relationship to other.yaml"),
    ],
)
def test_what_cannot_be_enforced_is_kept_and_named(keys, named):
    contract = Contract.from_odcs(document(keys))
    assert [name[: len(named)] for name in contract.unchecked] == [named]
    assert Contract.from_odcs(contract.to_odcs()) == contract


def test_documentation_need_not_be_valid():
    servers = "servers: [{server: s, type: api, location: x, unheardOf: 1}, {type: snowflake}]"
    assert Contract.from_odcs(document("logicalType: date", servers)) == Contract("t", {"f": "date"})


def test_the_exclusive_bounds_of_3_0_are_flags():
    text = document(
        options("integer", "minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false")
    )
    assert Contract.from_odcs(text.replace("v3.2.0", "v3.0.2")) == Contract("t", {"f": "bigint > 0 <= 9"})


LINKED = f"""{HEAD}schema:
- name: orders
  properties:
  - {{name: line, logicalType: integer, primaryKey: true, primaryKeyPosition: 2}}
  - {{name: order, physicalName: ord_no, logicalType: integer, primaryKey: true, primaryKeyPosition: 1}}
  - {{name: buyer, logicalType: string, relationships: [{{to: people.id}}, {{to: crm.account.id}}]}}
  - name: parts
    logicalType: array
    items:
      logicalType: object
      properties:
      - {{name: sku, logicalType: string, relationships: [{{to: 'parts.yaml#/schema/s1/properties/p1'}}]}}
  quality:
  - {{metric: duplicateValues, mustBe: 0, arguments: {{properties: [order, buyer]}}}}
  - {{metric: rowCount, mustBeGreaterThan: 0}}
  relationships:
  - {{from: [orders.order, orders.line], to: [lines.a, lines.b]}}
- name: people
  properties: [{{name: id, physicalName: person_id, logicalType: string}}]
"""


def test_keys_and_relationships_use_the_names_in_the_data(tmp_path):
    (tmp_path / "shop.yaml").write_text(LINKED)
    (tmp_path / "parts.yaml").write_text(
        HEAD + "schema: [{id: s1, name: stock, properties: [{id: p1, name: code}]}]"
    )
    contract = load_contract("shop.yaml#orders", base_dir=tmp_path)
    assert contract.unique_keys == [("ord_no", "line"), ("ord_no", "buyer")]
    assert set(contract.relationships) == {
        Relationship("buyer", "people", "person_id"),
        Relationship("buyer", "crm", "account.id"),
        Relationship("parts[].sku", "stock", "code"),
        Relationship(("ord_no", "line"), "lines", ("a", "b")),
    }
    with pytest.raises(ContractError, match="Did you mean 'people'"):
        load_contract("shop.yaml#peple", base_dir=tmp_path)


def test_json_and_parsed_documents_load():
    parsed, expected = yaml.safe_load(document("logicalType: date")), Contract("t", {"f": "date"})
    assert load_contract(parsed) == Contract.from_odcs(json.dumps(parsed, indent="\t")) == expected


@pytest.mark.parametrize("version", ["3.1", "3.2"])
def test_contracts_round_trip(version):
    rng = random.Random(version)
    for _ in range(100):
        contract = random_contract(rng)
        assert Contract.from_odcs(contract.to_odcs(version=version)) == contract


@pytest.mark.parametrize("version", ["3.1", "3.2"])
def test_what_we_write_is_valid_to_other_readers(version, request):
    schema = files("open_data_contract_standard") / "schema.json"
    if version == "3.1":
        schema = request.getfixturevalue("shared_data") / "formats/odcs/schema/odcs-json-schema-v3.1.0.json"
    validator, rng = Draft201909Validator(json.loads(schema.read_bytes())), random.Random(5)
    for _ in range(25):
        written = yaml.safe_load(random_contract(rng).to_odcs(version=version))
        assert [error.message for error in validator.iter_errors(written)] == []


def assert_refused_or_understood(given):
    try:
        contract = Contract.from_odcs(given)
    except ContractError:
        return
    assert Contract.from_odcs(contract.to_odcs()) == contract


def test_damaged_text_is_refused_or_understood():
    rng = random.Random(6)
    pieces = [*"[]{}:-&*!|>'\"#\n\t\x00", "!!int ", "!!float ", "!!binary ", "<<: ", "9" * 5000, "  ", "? "]
    for _ in range(200):
        assert_refused_or_understood(damaged(rng, random_contract(rng).to_odcs(), pieces))


def test_damaged_documents_are_refused_or_understood():
    rng = random.Random(7)
    values = [
        None,
        True,
        -1,
        1.5,
        float("inf"),
        "",
        "x",
        "map",
        "vector",
        "t.f",
        "uuid",
        [],
        [[]],
        {},
        {"a": 1},
    ]
    keys = [
        "items",
        "map",
        "properties",
        "logicalType",
        "physicalType",
        "format",
        "enum",
        "metric",
        "required",
    ]
    for _ in range(250):
        parsed = yaml.safe_load(rng.choice([LINKED, random_contract(rng).to_odcs(version="3.1")]))
        del parsed["schema"][1:]
        holders = [parsed["schema"][0]]
        for holder in holders:
            inside = holder.values() if isinstance(holder, dict) else holder
            holders += [one for one in inside if one and isinstance(one, dict | list)]
        holder = rng.choice(holders)
        key = (
            rng.randrange(len(holder))
            if isinstance(holder, list)
            else rng.choice([*holder, rng.choice(keys)])
        )
        holder[key] = copy.deepcopy(rng.choice(values))
        if rng.random() < 0.2:
            del holder[key]
        assert_refused_or_understood(parsed)


def test_the_official_examples_load(shared_data):
    folder = shared_data / "formats" / "odcs"
    for file, expected in json.loads((folder / "expected.json").read_text()).items():
        if not expected["objects"]:
            with pytest.raises(ContractError, match="no fields"):
                load_contract(file, base_dir=folder)
        parsed = yaml.safe_load((folder / file).read_text())
        for position, one in enumerate(expected["objects"]):
            # Validating all of a long document again for each of its objects would take a minute.
            alone = parsed | {"schema": [parsed["schema"][position]]}
            declared = alone if len(expected["objects"]) > 5 and position else f"{file}#{one['name']}"
            if not one["properties"]:
                with pytest.raises(ContractError, match="no fields"):
                    load_contract(declared, base_dir=folder)
                continue
            contract = load_contract(declared, base_dir=folder)
            assert not contract.quality or Contract.from_odcs(contract.to_odcs()) == contract
            assert [
                (field.name, field.required, field.name in contract.primary_key) for field in contract.fields
            ] == [
                (
                    own.get("physicalName", prop["name"]),
                    bool(prop.get("required") or prop.get("primaryKey") or "nullValues" in str(own)),
                    bool(prop.get("primaryKey")),
                )
                for prop, own in zip(one["properties"], parsed["schema"][position]["properties"], strict=True)
            ]
