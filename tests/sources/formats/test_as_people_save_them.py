"""A file saved another way gives the findings and the values of the clean one."""

import csv
import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from airflow_provider_drift import Contract, Files
from airflow_provider_drift.sources.base import BLOCK_BYTES
from tests.sources.formats.support import check, faults, gate, read, refusal, workbook
from tests.support.gates import only, source, write

CONTRACT = Contract("a", {"id": "int", "paid on": "date", "sum": "decimal(8,2)", "note": "string"})


def records(count, note='é, "x";\ty|'):
    days = (date(2024, 1, 10) + timedelta(n % 300) for n in range(count))
    return [[n, day, Decimal(n * 25 + 150).scaleb(-2), note] for n, day in enumerate(days)]


def saved(rows, *, header=None, title="", day="%Y-%m-%d", mark=".", encoding="utf-8", gap=None, **dialect):
    stream = io.StringIO()
    stream.write(title)
    writer = csv.writer(stream, **dialect)
    writer.writerow(header or ["id", "paid on", "sum", "note"])
    for id_, paid, sum_, note in rows:
        writer.writerow([id_, paid.strftime(day), str(sum_).replace(".", mark), note])
        stream.write(gap or "")
    return stream.getvalue().encode(encoding)


WAYS = {
    "semicolons": {"delimiter": ";"},
    "tabs": {"delimiter": "\t"},
    "pipes": {"delimiter": "|"},
    "all quoted": {"quoting": csv.QUOTE_ALL, "encoding": "utf-8-sig"},
    "old Mac": {"lineterminator": "\r"},
    "blank lines": {"gap": "\n", "title": "\n\n"},
    "cleared rows": {"gap": ",,,\r\n"},
    "lines of spaces": {"gap": "  \n"},
    "rows of spaces": {"gap": " , , , \n"},
    "title": {"title": "Payments, March\n"},
    "padded titles": {"title": "Payments,,,\nAs of,today,,\n,,,\n"},
    "title in quotes": {"title": '"Best" payments\n'},
    "header case": {"header": ["ID", " Paid  On", "SUM\xa0", "Note"]},
    "decimal commas": {"mark": ","},
    "day first": {"day": "%d/%m/%Y"},
    "month first": {"day": "%m/%d/%Y"},
    "month names": {"day": "%d-%b-%Y"},
    "digits only": {"day": "%Y%m%d"},
    "German": {
        "delimiter": ";",
        "mark": ",",
        "day": "%d.%m.%Y",
        "title": "Zahlungen\n",
        "encoding": "cp1252",
    },
    "Unicode text": {"delimiter": "\t", "encoding": "utf-16"},
}


def assert_read_as_clean(path, folder, rows, bad, encoding=None):
    files = Files(path, contract=CONTRACT, encoding=encoding)
    report, table = read(files, folder, max_rejected_share=0.5)
    assert faults(report) == [("invalid_value", "id", len(bad), bad)]
    assert [list(row.values()) for row in table.to_pylist()] == [row for row in rows if row[0] != "x"]


@pytest.mark.parametrize("way", WAYS)
def test_one_small_file(tmp_path, way):
    rows = records(8)
    rows[5][0] = "x"
    path, encoding = write(tmp_path / "a.csv", saved(rows, **WAYS[way])), WAYS[way].get("encoding")
    assert_read_as_clean(path, tmp_path, rows, [6], encoding)
    write(path, saved(records(8), **WAYS[way]))
    issues = gate(Files(path, contract=CONTRACT, encoding=encoding)).issues
    assert [issue.kind for issue in issues] in ([], ["layout_changed"])


@pytest.mark.parametrize("way", ["German", "Unicode text", "cleared rows", "old Mac"])
def test_file_of_many_blocks(tmp_path, way):
    rows = records(2200, note="é\r\n" + "n" * (BLOCK_BYTES // 1000))
    rows[0][0] = rows[1500][0] = rows[-1][0] = "x"
    path = write(tmp_path / "a.csv", saved(rows, **WAYS[way]))
    assert_read_as_clean(path, tmp_path, rows, [1, 1501, 2200], WAYS[way].get("encoding"))


def test_each_of_many_small_files_has_its_own_way(tmp_path):
    rows = records(8)
    rows[5][0] = "x"
    ways = [way for way in WAYS.values() if way.get("encoding") in (None, "utf-8-sig")]
    for number, way in enumerate(ways):
        write(tmp_path / f"in/{number:02}.csv", saved(rows, **way))
    assert_read_as_clean(tmp_path / "in", tmp_path, rows * len(ways), [6] * len(ways))


def padded(values):
    """One column, over three blocks."""
    return "v,pad\n" + "".join(f'"{value}",{"n" * (BLOCK_BYTES // 100)}\n' for value in values)


@pytest.mark.parametrize(
    ("type_", "usual", "last", "meant"),
    [
        ("date", "03/04/2024", "13/04/2024", date(2024, 4, 3)),
        ("date", "03/04/2024", "04/13/2024", date(2024, 3, 4)),
        ("decimal(6,3)", "1,234", "1,5", Decimal("1.234")),
    ],
)
def test_later_blocks_settle_the_spelling_of_the_first(tmp_path, type_, usual, last, meant):
    files = source(tmp_path / "a.csv", padded([usual] * 170 + [last] * 50), {"v": type_, "pad": "string"})
    assert faults(gate(files)) == []
    assert read(files, tmp_path)[1]["v"].to_pylist()[:170] == [meant] * 170


@pytest.mark.parametrize(
    ("type_", "first", "second"),
    [("date", "2024-04-13", "13/04/2024"), ("double", "1.5", "1,5")],
)
def test_spelling_that_changes_half_way_is_a_fault(tmp_path, type_, first, second):
    report = check(tmp_path / "a.csv", padded([first] * 150 + [second] * 100), {"v": type_, "pad": "string"})
    assert faults(report) == [("invalid_value", "v", 100, list(range(151, 171)))]


@pytest.mark.parametrize(
    ("type_", "value", "advice", "option", "meant"),
    [
        ("date", "03/04/2024", "date_format", {"date_format": "%d/%m/%Y"}, date(2024, 4, 3)),
        ("date", "03/04/2024", "%m/%d/%Y", {"date_format": "%m/%d/%Y"}, date(2024, 3, 4)),
        ("date", "24-01-05", "%y-%m-%d", {"date_format": "%y-%m-%d"}, date(2024, 1, 5)),
        (
            "timestamp",
            "3/4/24 1:05 PM",
            "timestamp_format",
            {"timestamp_format": "%m/%d/%y %I:%M %p"},
            datetime(2024, 3, 4, 13, 5),
        ),
        ("double", "1,250", "decimal_mark", {"decimal_mark": ","}, 1.25),
    ],
)
def test_ambiguous_spelling_names_the_option_that_settles_it(tmp_path, type_, value, advice, option, meant):
    path, content = tmp_path / "a.csv", f'v\n"{value}"\n'
    report = check(path, content, {"v": type_})
    assert report.blocked
    assert advice in only(report).message
    report, table = read(source(path, content, {"v": type_}, **option), tmp_path)
    assert (report.issues, table["v"].to_pylist()) == ([], [meant])


@pytest.mark.parametrize(
    ("type_", "value", "option"),
    [
        ("date", "2024-04-13", {"date_format": "%d/%m/%Y"}),
        ("date", "04/13/2024", {"date_format": "%d/%m/%Y"}),
        ("date", "31/04/2024", {}),
        ("date", "13/04/2024 10:00", {}),
        ("double", "1.5", {"decimal_mark": ","}),
        ("double", "1,5", {"decimal_mark": "."}),
        ("int", "1,000", {}),
    ],
)
def test_nothing_is_guessed_around_a_declaration_or_a_loss(tmp_path, type_, value, option):
    report = check(tmp_path / "a.csv", f'v\n"{value}"\n', {"v": type_}, **option)
    assert faults(report) == [("invalid_value", "v", 1, [1])]


def test_declared_delimiter_is_enforced(tmp_path):
    report = check(tmp_path / "a.csv", "a;b\n1;2\n", {"a": "int not null", "b": "int"}, delimiter=",")
    assert ("missing_field", "a", 1, [None]) in faults(report)


def test_one_small_file_does_not_settle_the_dates_of_another(tmp_path):
    for name, day in {"1": "13/04/2024", "2": "03/04/2024", "3": "2024-04-03"}.items():
        write(tmp_path / f"in/{name}.csv", f"v\n{day}\n")
    report, table = read(
        Files(tmp_path / "in", contract=Contract("a", {"v": "date"})), tmp_path, max_rejected_share=0.5
    )
    assert faults(report) == [("invalid_value", "v", 1, [1])]
    assert table["v"].to_pylist() == [date(2024, 4, 13), date(2024, 4, 3)]


@pytest.mark.parametrize("before", [0, 250])
def test_rows_count_ragged_ones_and_not_blank_ones(tmp_path, before):
    content = padded([1] * before) + '1,"two\nlines"\n\n,\n2\n,,,\nx,a\n3,a,b\n  \ny,a\n'
    report = check(tmp_path / "a.csv", content, {"v": "int", "pad": "string"})
    assert faults(report) == [
        ("invalid_value", "v", 2, [before + 3, before + 5]),
        ("unreadable", None, 1, [before + 2]),
    ]


def test_data_above_a_repeated_header_is_not_skipped_as_a_title(tmp_path):
    assert check(tmp_path / "a.csv", "x,1\na,b\n2,3\n", {"a": "int not null", "b": "int"}).blocked


def test_undecodable_byte_in_a_later_block_is_refused(tmp_path):
    content = padded([1] * 150).encode() + b"1,\xe9\n"
    assert "encoding=" in refusal(check(tmp_path / "a.csv", content, {"v": "int"}))


def test_null_values_and_no_header(tmp_path):
    fields = {"a": "int", "b": "string"}
    files = source(tmp_path / "a.dat", "\\N;NA\n1;\\N\n", fields, header=False, null_values="\\N")
    assert read(files, tmp_path)[1].to_pydict() == {"a": [None, 1], "b": ["NA", None]}


@pytest.mark.parametrize(
    ("type_", "cells", "option", "meant"),
    [
        ("decimal(12,8)", [0.00001, 0.1 + 0.2], {}, [Decimal("0.00001"), Decimal("0.3")]),
        ("decimal(20,0)", [1e17], {}, [10**17]),
        ("double", [1.5, "2,5"], {"decimal_mark": ","}, [1.5, 2.5]),
        (
            "date",
            [date(2024, 4, 3), "04/04/2024"],
            {"date_format": "%d/%m/%Y"},
            [date(2024, 4, 3), date(2024, 4, 4)],
        ),
        ("date", [datetime(2024, 4, 3, 10)], {"date_format": "%d/%m/%Y"}, []),
        ("timestamp", [datetime(2024, 4, 3)], {}, [datetime(2024, 4, 3)]),
    ],
)
def test_numbers_and_dates_of_a_sheet_have_no_spelling(tmp_path, type_, cells, option, meant):
    content = workbook(a=[["Title"], [], ["V "], *([cell] for cell in cells)])
    _, table = read(source(tmp_path / "a.xlsx", content, {"v": type_}, **option), tmp_path)
    assert (table["v"].to_pylist() if table else []) == meant
