"""A few values never decide how the others are read, however a batch is cut into files and blocks."""

from datetime import date

import pytest

from airflow_provider_drift import DatatypeValidation, Files, ReferentialIntegrity, run_checks
from airflow_provider_drift.sources.formats.csv import reader
from tests.sources.formats.support import faults, read
from tests.support.gates import source, write

NUMBERS = {"qty": "int", "price": "double"}


@pytest.fixture(params=["small", "large", "tiny files"])
def batch(request, tmp_path, monkeypatch):
    """Write rows as one file, as one file of many blocks, or as several files that each have them all."""
    if request.param == "large":
        monkeypatch.setattr(reader, "HEAD_BYTES", 64)
        monkeypatch.setattr(reader._file, "__defaults__", (128,))

    def files(fields, rows, delimiter=";", **options):
        lines = [delimiter.join(fields), *rows, ""]
        for number in range(3 if request.param == "tiny files" else 1):
            write(tmp_path / f"in/{number}.csv", "\n".join(lines))
        return Files(tmp_path / "in", contract=fields, **options)

    return files


DAYS = [f"03/{day:02}/2024" for day in range(1, 13)] * 8


@pytest.mark.parametrize(
    ("fields", "rows", "words"),
    [
        (NUMBERS, ["1.000;12,50", "12.000;7,00"] * 50, ["1 or 1000", "decimal_mark"]),
        (NUMBERS, ["12.000;7"] * 100, ["1 or 1000", "decimal_mark"]),
        (NUMBERS, ["12.000;7"] * 99 + ["1;1.5"], ["1 or 1000", "decimal_mark"]),
        (NUMBERS, ["1;1,250"] * 99 + ["1;3,50"], ["1.25 or 1250", "decimal_mark"]),
        (NUMBERS, ["1;1,25"] * 99 + ["1;3.50"], ["1.25 or 1250", "decimal_mark"]),
        ({"a": "double", "b": "double"}, ["1.250;7"] * 99 + ["1;3,50"], ["1 or 1000"]),
        ({"a": "double", "b": "double"}, ["1.5;2,5"] * 100, ["1.25 or 1250"]),
        ({"a": "double", "b": "string"}, ["1.250;2,5"] * 100, ["1 or 1000"]),
        ({"v": "date"}, [*DAYS, "13/04/2024"], ["%d/%m/%Y or %m/%d/%Y", "date_format"]),
        ({"v": "date"}, [*DAYS, *["13/04/2024"] * 99, "04/13/2024"], ["%d/%m/%Y", "%m/%d/%Y"]),
        ({"v": "date"}, [*["03.04.2024"] * 99, "04.13.2024"], ["%d.%m.%Y", "%m.%d.%Y"]),
        ({"v": "date"}, [*["13/04/2024"] * 99, "2024-04-13"], ["%d/%m/%Y or %Y-%m-%d"]),
        ({"v": "date"}, ["24/03/15"] * 100, ["%d/%m/%y or %y/%m/%d", "date_format"]),
        ({"v": "date"}, ["15/03/55"] * 100, ["19.. or 20..", "date_format"]),
        ({"v": "timestamp"}, ["15-Mar-55 10:00"] * 100, ["19.. or 20..", "timestamp_format"]),
    ],
    ids=lambda value: f"{value[0]} {value[-1]}" if isinstance(value, list) else "",
)
def test_doubt_blocks_and_names_both_readings(tmp_path, batch, fields, rows, words):
    report, _ = read(batch(fields, rows), tmp_path)
    told = " ".join(issue.message for issue in report.issues)
    assert report.blocked
    assert [word for word in words if word not in told] == []


@pytest.mark.parametrize(
    ("fields", "rows", "options", "first"),
    [
        (NUMBERS, ["1;1,250"] * 70 + ["1;3,50"] * 30, {}, [1, 1.25]),
        (NUMBERS, ["12.000;7.50"] * 100, {}, [12, 7.5]),
        (NUMBERS, ["12.000;7"] * 100, {"decimal_mark": "."}, [12, 7]),
        (NUMBERS, ["1;1.250"] * 100, {}, [1, 1.25]),
        ({"a": "double", "b": "double"}, ["1,250;2,5"] * 100, {}, [1.25, 2.5]),
        ({"a": "double", "b": "string"}, ["1,5;2.5"] * 100, {}, [1.5, "2.5"]),
        ({"a": "double", "b": "string"}, ["1.250;x"] * 99 + ["1.250;1,2"], {}, [1.25, "x"]),
        ({"v": "date"}, ["03/04/2024"] * 70 + ["13/04/2024"] * 30, {}, [date(2024, 4, 3)]),
        ({"v": "date"}, ["03/04/2024"] * 70 + ["04/13/2024"] * 30, {}, [date(2024, 3, 4)]),
        ({"v": "date"}, ["03.04.2024"] * 100, {}, [date(2024, 4, 3)]),
        ({"v": "date"}, ["03/03/2024"] * 100, {}, [date(2024, 3, 3)]),
        ({"v": "date"}, ["24/03/15"] * 100, {"date_format": "%y/%m/%d"}, [date(2024, 3, 15)]),
    ],
    ids=lambda value: f"{value[0]} {value[-1]}" if isinstance(value, list) else "",
)
def test_settled_spelling_is_read(tmp_path, batch, fields, rows, options, first):
    report, table = read(batch(fields, rows, **options), tmp_path)
    assert faults(report) == []
    assert list(table.to_pylist()[0].values()) == first


def test_one_comma_among_points_is_one_fault(batch):
    files = batch(NUMBERS, ["1;1.250"] * 90 + ["1;3,5"] + ["1;1.25"] * 9)
    (issue,) = (issue for issue in run_checks([DatatypeValidation(files)]).issues if issue.field)
    assert {sample["row"] for sample in issue.samples} == {91}


def test_declared_comma_holds_for_whole_numbers(tmp_path, batch):
    report, _ = read(batch(NUMBERS, ["1.000;12,50"] * 100, decimal_mark=","), tmp_path)
    assert report.blocked
    assert "1 or 1000" in str(report)


def test_each_tiny_file_has_its_own_mark(tmp_path):
    for number, row in enumerate(["1,5;1,250", "1.5;1.250", "1,5;1.250", "1;1,250", "1,5;2"]):
        write(tmp_path / f"{number}.csv", f"a;b\n{row}\n")
    report = run_checks([DatatypeValidation(Files(tmp_path, contract={"a": "double", "b": "double"}))])
    (issue,) = (issue for issue in report.issues if issue.field)
    assert [(sample["file"][-5:], sample["reason"][:9]) for sample in issue.samples] == [
        ("2.csv", "the point"),
        ("3.csv", "the comma"),
    ]


def test_key_check_hears_the_other_columns(tmp_path):
    orders = source(tmp_path / "a.csv", "qty;price\n1.000;12,50\n", NUMBERS)
    known = source(tmp_path / "b.csv", "qty\n1\n", {"qty": "int"})
    assert run_checks([ReferentialIntegrity(orders, known, on="qty")]).blocked
