"""What we tolerate and PostgreSQL's COPY does not is named. What both read alike gives no issue."""

import random

import psycopg
import pytest

from airflow_provider_drift import DatatypeValidation, Files, ReferentialIntegrity, SchemaDrift, run_checks
from tests.sources.formats.support import check, gate, read
from tests.support.gates import only, source, write

PAIR = {"id": "int", "item": "string"}
UUID = "123e4567-e89b-12d3-a456-426614174000"
ODD = [
    ('id,item\n1,5" pipe\n2,elbow\n3,7" pipe\n', "quotes inside"),
    ('id,item\n1,"a\nb"\n2, "c"\n', "quotes inside"),
    ("id,item\n1,a\n\n", "blank lines"),
    ('id,item\r\n1,"a\r\n\r\nb"\r\n\r\n2,c\r\n', "blank lines"),
    ("\nid,item\n1,a\n", "blank lines"),
    ("id,item\n1,a\n,\n", "all empty"),
    ("id,item\n1,a\n  \n", "all empty"),
    ("id,item\n1,a,\n2,b,\n", "trailing"),
    ("id,item,\n1,a,\n", "trailing"),
    ("id,,item\n1,,a\n", "empty column"),
    ("id,item\n1,a\r\n2,b\n", "mixed line ends"),
    ("id,item\r\n1,a\n2,b\n", "mixed line ends"),
    ("id,item\r\n1,a\r2,b\r\n", "mixed line ends"),
    ("sep=,\nid,item\n1,a\n", "sep="),
    ("id,item\n1,a\0b\n", "NUL"),
    ("id,item\n3.0,a\n", "3.0"),
    ('id,item\n1,""\n', '""'),
    ("id,item\n\xa01,a\n", "no-break"),
]


@pytest.mark.parametrize("kind", ["drift", "validation", "keys"])
@pytest.mark.parametrize(("content", "name"), ODD, ids=ascii)
def test_every_check_names_it(tmp_path, kind, content, name):
    files = source(tmp_path / "a.csv", content, PAIR)
    known = source(tmp_path / "b.csv", "id\n1\n2\n3\n", {"id": "int"})
    checks = {"drift": SchemaDrift, "validation": DatatypeValidation}
    issue = only(
        run_checks([checks[kind](files) if kind in checks else ReferentialIntegrity(files, known, on="id")])
    )
    assert (issue.kind, issue.severity, len(issue.samples)) == ("layout_changed", "low", 1)
    assert name in issue.message


@pytest.mark.parametrize(
    ("type_", "value", "name"),
    [
        ("string", "\\.", "\\."),
        ("uuid", f"urn:uuid:{UUID}", "urn:uuid:"),
        ("uuid", f" {UUID}", "padded"),
        ("timestamp", "2024-01-05T10", "only the hour"),
        ("timestamptz", "2024-01-05 10+02", "only the hour"),
    ],
)
def test_loose_value_is_named(tmp_path, type_, value, name):
    issue = only(check(tmp_path / "a.csv", f"v\n{value}\n", {"v": type_}))
    assert issue.kind == "layout_changed"
    assert name in issue.message


def test_total_row_that_is_valid_is_named(tmp_path):
    for number in range(3):
        write(tmp_path / f"{number}.csv", "item,id\na,1\nb,2\n" + "Total,3\n" * (number == 1))
    assert (
        "1.csv: a row that looks like a total"
        in only(gate(Files(tmp_path, contract={"item": "string", "id": "int"}))).message
    )


def test_only_the_odd_one_of_many_tiny_files_is_named(tmp_path):
    for number in range(9):
        write(
            tmp_path / f"{number}.csv", "id,item\r\n" + {2: "3.0,a\r\n", 5: "1,a\r\n\r\n"}.get(number, "1,a")
        )
    assert [s["file"][-5:] for s in only(gate(Files(tmp_path, contract=PAIR))).samples] == ["2.csv", "5.csv"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", ["1,a", '"1","a ""b"""', '1,"a\n\nb\r\n"', '1,""""', "1,"])
def test_clean_file_has_no_issue_wherever_its_blocks_end(tmp_path, end, row):
    for shift in range(len(row + end)):
        rows = ["\ufeffid,item", "1,a" + "a" * shift, *[row] * (70_000 // len(row))]
        assert not check(tmp_path / "a.csv", end.join(rows) + end * (shift % 2), PAIR).issues


def test_file_without_an_issue_is_what_copy_loads(tmp_path, postgres):
    chance, clean = random.Random(5), 0
    ids = ["1", "2", '"3"', " 4", "+5", "", "6.0", '""', "7\xa0"]
    items = ["a", "a", '"b,\n"', '"c""d"', "", " ", '"\\."', 'e"f', '""', "g\0", "h,", ' "i"']
    postgres.execute("CREATE TABLE t (id int, item text)")
    address = postgres.url.translate_connect_args(username="user", database="dbname")
    for _ in range(150):
        end = chance.choice(["\n", "\r\n"])
        lines = ["id,item", *(f"{chance.choice(ids)},{chance.choice(items)}" for _ in "12")]
        text = "".join(line + chance.choice([*[end] * 20, "\n", "\r", end * 2]) for line in lines)
        report, table = read(source(tmp_path / "a.csv", text, PAIR), tmp_path)
        if report.issues:
            continue
        clean += 1
        with psycopg.connect(**address) as connection:
            with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(text.encode())
            loaded = connection.execute("DELETE FROM t RETURNING *").fetchall()
        assert loaded == [tuple(row.values()) for row in table.to_pylist()], text
    assert clean > 10
