"""A workbook keeps its values, or blocks."""

import io
import re
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from airflow_provider_drift.sources.formats.xlsx import sheets
from tests.sources.formats.support import check, faults, read, refusal, workbook
from tests.support.gates import found, source

FIELDS = {"id": "int", "v": "string"}
ORDERS = [["id", "item", "day"], [1, "bolt", date(2024, 1, 5)], [2, "nut", date(2024, 1, 6)]]
ORDER = {"id": "int", "item": "string", "day": "date"}


def with_cells(*cells):
    """A workbook whose column B has cells of this XML, each as its attributes and its content."""
    content, copy = workbook(a=[["id", "v"], *([n, 0] for n in range(len(cells)))]), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as packed, zipfile.ZipFile(copy, "w") as changed:
        for name in packed.namelist():
            text = packed.read(name).decode()
            for row, cell in enumerate(cells, 2):
                text = re.sub(f'<c r="B{row}".*?</c>', f'<c r="B{row}"{cell}</c>', text)
            changed.writestr(name, text)
    return copy.getvalue()


def values(tmp_path, content, type_="string"):
    report, table = read(source(tmp_path / "a.xlsx", content, {"id": "int", "v": type_}), tmp_path)
    assert not faults(report), str(report)
    return table["v"].to_pylist()


@pytest.mark.parametrize(
    "cell",
    [
        "><f>A2*10</f><v></v>",
        "><f>A2*10</f><v/>",
        "><f>A2*10</f>",
        ' t="str"><f>A2&amp;"x"</f>',
        '><f t="shared" si="0"/>',
        '><f t="array" ref="B2:B3">A2:A3*10</f><v />',
        # As XlsxWriter leaves it.
        "><f>A2*10</f><v>0</v>",
    ],
)
def test_a_formula_that_was_never_calculated_blocks(tmp_path, cell):
    cause = refusal(check(tmp_path / "a.xlsx", with_cells("><v>1</v>", cell), FIELDS))
    assert "B3" in cause
    assert "Open the workbook in a spreadsheet and save it" in cause


def test_a_row_of_formulas_does_not_vanish(tmp_path):
    content = workbook(a=[["id", "v"], [1, 2], ["=A2+1", "=B2+1"]])
    assert "A3" in refusal(check(tmp_path / "a.xlsx", content, FIELDS))


def test_the_results_of_formulas_are_read(tmp_path):
    cells = ["><f>A2</f><v>0</v>", '><f t="shared" si="0"/><v>5</v>', ' t="str"><f>""</f><v></v>']
    content = with_cells(*cells, ' t="str"><f>""</f><v/>', ' t="e"><f>1/0</f><v>#DIV/0!</v>')
    assert values(tmp_path, content) == ["0", "5", None, None, "#DIV/0!"]


@pytest.mark.parametrize(
    ("stored", "type_", "meant"),
    [
        ("9007199254740994", "bigint", 9007199254740994),
        ("-9007199254740993", "bigint", -9007199254740993),
        ("9.007199254740994E+15", "bigint", 9007199254740994),
        ("1E+23", "decimal(38,0)", 10**23),
        ("1234567890123.456", "decimal(20,3)", Decimal("1234567890123.456")),
        ("12345678901234.561", "decimal(20,2)", Decimal("12345678901234.56")),
        ("0.33333333333333331", "double", 1 / 3),
        ("1.5E-7", "string", "0.00000015"),
        ("0.30000000000000004", "decimal(5,2)", Decimal("0.3")),
        ("0.30000000000000004", "double", 0.3),
        ("123456789012.33002", "decimal(14,2)", Decimal("123456789012.33")),
        ("434.99999999999994", "int", 435),
    ],
)
def test_numbers_are_kept_whole_and_without_noise(tmp_path, stored, type_, meant):
    assert values(tmp_path, with_cells(f' t="n"><v>{stored}</v>'), type_) == [meant]


def test_a_fraction_of_a_large_number_is_no_noise(tmp_path):
    report = check(
        tmp_path / "a.xlsx", with_cells("><v>1000000000000000.5</v>"), {"id": "int", "v": "bigint"}
    )
    assert found(report) == [("invalid_value", "v", 1)]


@pytest.mark.parametrize(
    "rows",
    [
        [[3, "tee", date(2024, 1, 7)]],
        [["Continued"], [], [3, "tee", date(2024, 1, 7)]],
        [[None, None, 3, "tee", date(2024, 1, 7)]],
        [["n/a", "tee", date(2024, 1, 7)]],
        [[3]],
        [["Nr", "Ware", "Tag"], [3, "tee", date(2024, 1, 7)]],
        [["=a!A3+1", "=a!B3", "=a!C3"]],
    ],
)
def test_rows_that_go_on_in_another_sheet_block_until_one_is_chosen(tmp_path, rows):
    content = workbook(a=ORDERS, b=rows)
    assert "sheet=" in refusal(check(tmp_path / "a.xlsx", content, ORDER))
    assert not check(tmp_path / "a.xlsx", content, ORDER, sheet="a").issues


@pytest.mark.parametrize(
    "rows",
    [
        [["Exported by accounts"], ["Do not edit"]],
        [["Exported by", "Ann"], ["Rows", 2], ["Total", "=SUM(a!A2:A3)"]],
        [["code", "meaning"], [1, "open"]],
    ],
)
def test_a_sheet_that_cannot_be_more_rows_is_only_named(tmp_path, rows):
    assert found(check(tmp_path / "a.xlsx", workbook(a=ORDERS, b=rows), ORDER)) == [
        ("layout_changed", None, 1)
    ]


def test_slices_of_a_sheet_read_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "SLICE_BYTES", 1024)
    rows = [[None, n, f"{n},5"] for n in range(300)]
    rows[200:200] = [[]] * 50 + [["stray", "x"]]
    content = workbook(a=[["Prices"], [], [None, "id", "v"], *rows])
    files = source(tmp_path / "a.xlsx", content, {"id": "int", "v": "double"})
    report, table = read(files, tmp_path)
    assert ("invalid_value", "id", 1, [201]) in faults(report)
    assert "extra_field" in [issue.kind for issue in report.issues]
    assert table.to_pylist() == [{"id": n, "v": n + 0.5} for n in range(300)]
