"""A type that some value has outgrown."""

from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_drift import (
    Contract,
    DatatypeValidation,
    Files,
    SchemaDrift,
    Table,
    registry,
    run_checks,
)
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")
# The declaration, the values that follow some good ones, and the type that is proposed.
CASES = [
    ("smallint", ["32768"], "int"),
    ("smallint not null", ["40000", "-3000000000"], "bigint"),
    ("varchar(3)", ["abcd", "x" * 21], "varchar(50)"),
    ("varchar(3)", ["x" * 4001], "string"),
    ("varchar(3)", ["0123"] * 9, "varchar(10)"),
    ("decimal(4,2)", ["123.5"], "decimal(5,2)"),
    ("decimal(4,2)", ["1.2345", "12345678"] * 4, "decimal(12,4)"),
    ("smallint sensitive", ["32768"], "bigint"),
    ("varchar(3) sensitive", ["abcd"], "varchar(255)"),
    ("decimal(4,2) sensitive", ["123.5"], "decimal(11,2)"),
]


def register(declarations):
    registry.register(Contract("c", {f"c{n}": one for n, one in enumerate(declarations)}), by="ada")


def columns(values):
    return {f"c{n}": [*["1"] * (12 - len(own)), *own] for n, own in enumerate(values)}


def as_csv(table):
    return "".join(",".join(row) + "\n" for row in (table, *zip(*table.values(), strict=True)))


def accepted_types():
    (proposal,) = registry.proposals()
    registry.accept(proposal.id, by="ada", base_version=1)
    return [str(field.type) for field in registry.show("c").contract.fields]


@pytest.mark.parametrize("sample_rows", [1, 100])
def test_text_proposes_the_next_type_that_holds_the_batch(tmp_path, sample_rows):
    declared, values, expected = zip(*CASES, strict=True)
    register(declared)
    files = Files(write(tmp_path / "a.csv", as_csv(columns(values))), contract="c")
    checks = [SchemaDrift(files, sample_rows=sample_rows), DatatypeValidation(files)]
    assert run_checks(checks, persist=True).blocked
    assert accepted_types() == list(expected)
    assert run_checks(checks, persist=True).issues == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_the_database_finds_the_wider_type(request, kind):
    database = request.getfixturevalue(kind)
    database.execute("CREATE TABLE grown (c0 bigint, c1 text, c2 decimal(20,6))")
    database.execute("INSERT INTO grown VALUES (1, 'a', 1.5), (40000, 'abcd', 123.125)")
    register(["smallint", "varchar(3)", "decimal(4,2)"])
    check = DatatypeValidation(Table("grown", conn_id=database.conn_id, contract="c"))
    assert run_checks(check, persist=True, engine="database").blocked
    assert accepted_types() == ["int", "varchar(10)", "decimal(6,3)"]
    assert not run_checks(check, persist=True, engine="database").blocked


def test_typed_files_get_a_type_that_holds_them_all(gate, tmp_path):
    register(["varchar(3)", "decimal(6,2)"])
    for name, number, type_ in [("abc", "1234.5", (6, 2)), ("abcd", "1.125", (4, 3))]:
        table = {"c0": [name], "c1": pa.array([Decimal(number)], pa.decimal128(*type_))}
        write(tmp_path / f"in/{name}.parquet", table)
    assert gate(tmp_path / "in", "c").blocked
    assert accepted_types() == ["varchar(10)", "decimal(7,3)"]
    assert not gate(tmp_path / "in", "c").blocked


def test_a_nested_value_under_an_alias_widens_beside_a_new_field(gate, tmp_path):
    registry.register(Contract("c", {"items[].qty": "smallint aliases ('n')"}), by="ada")
    path = write(tmp_path / "a.jsonl", [{"items": [{"n": 1}, {"n": 40000}], "note": "x"}])
    assert gate(path, "c").blocked
    assert accepted_types() == ["list<struct<qty: int>>", "string"]
    assert not gate(path, "c").blocked


def test_garbage_proposes_nothing(gate, tmp_path):
    cases = {"smallint": "n/a", "int": "9" * 30, "smallint <= 100": "40000", "decimal(4,2)": "1.2.3"}
    cases |= {"varchar(3) in ('1')": "abcd", "int >= 0": "1.5"}
    register(cases)
    path = write(tmp_path / "a.csv", as_csv(columns([value] for value in cases.values())))
    assert len(gate(path, "c").issues) == len(cases)
    assert registry.proposals() == []


def test_the_proposal_stands_until_the_value_is_mended(gate, tmp_path):
    register(["smallint"])
    for text, pending in [("c0,x\n1,1\n", 1), ("c0\n1\n2\n40000\n", 1), ("c0\n1\n2\n4000\n", 0)]:
        gate(write(tmp_path / "a.csv", text), "c")
        assert len(registry.proposals()) == pending
