"""Every line is the header, a blank, a title that the report quotes, a checked row, or unreadable."""

import gzip
import json

import pytest

from airflow_provider_drift import Contract, DatatypeValidation, Files, SchemaDrift, run_checks
from tests.sources.formats.support import check, faults, gate, read, refusal, workbook
from tests.support.gates import only, source, write

TYPED = {"id": "int", "amount": "decimal(8,2)", "note": "string"}
TEXTS = dict.fromkeys(TYPED, "string")
TABLE = "id,amount,note\n3,30.00,x\n"


def saved(folder, suffix, text, fields, **options):
    content = workbook(a=[line.split(",") for line in text.splitlines()]) if suffix == "xlsx" else text
    return source(folder / f"a.{suffix}", content, fields, **options)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("fields", [TYPED, TEXTS], ids=["typed", "texts"])
@pytest.mark.parametrize(
    "above",
    [
        "id,amount\n1,10.00\n2,n/a\n1,5\n",
        "id\n1\n",
        "note\nsome words\n",
        "1,10.00,a\n2,20.00,b\n\n",
        "Report\n\nn/a,n/a,a\n\n",
        "1,10.00\n",
        "1,,\n",
        "1,10.00,a,wider\n\n",
        "#1,10.00,a\n",
        "1, 10.00, a\n",
        "1;10.00;a\n",
        "id|amount\nn/a|n/a\n",
    ],
)
def test_data_above_the_header_is_no_title(tmp_path, suffix, fields, above):
    assert "could be data" in refusal(gate(saved(tmp_path, suffix, above + TABLE, fields)))


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("7\nv\n8\n", {"v": "int"}),
        ("ann\n\nv\nbob\n", {"v": "string"}),
        ("ann\nbob\nname,city\ncy,Oslo\n", {"name": "string", "city": "string"}),
        ("ann,Oslo\nbob,Rome\nid,name,city\n1,cy,Bern\n", {"id": "int", "name": "string", "city": "string"}),
        ("A-17,\nname,city\ncy,Oslo\n", {"name": "string", "city": "string"}),
    ],
)
def test_narrow_data_above_the_header_is_no_title(tmp_path, content, fields):
    assert "could be data" in refusal(check(tmp_path / "a.csv", content, fields))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("fields", [TYPED, TEXTS], ids=["typed", "texts"])
@pytest.mark.parametrize("title", ["Payments", "Payments, March", "Exported:,2024-01-05", "# a,b,c,d"])
def test_title_is_quoted(tmp_path, suffix, fields, title):
    report = gate(saved(tmp_path, suffix, f"{title}\n\n{TABLE}", fields))
    assert (only(report).severity, report.coverage[-1]["rows"]) == ("low", 1)
    assert repr(title) in only(report).message


@pytest.mark.parametrize("above", ["Person 123-45-6789\n", "1,2,123-45-6789\n"])
def test_line_above_the_header_is_shown_by_shape_beside_a_secret(tmp_path, above):
    told = json.dumps(gate(source(tmp_path / "a.csv", above + TABLE, TYPED, sensitive="note")).to_dict())
    assert "999-99-9999" in told
    assert "123-45" not in told


@pytest.mark.parametrize(("suffix", "rows"), [("csv", 1), ("csv", 20_000), ("xlsx", 1), ("xlsx", 40)])
@pytest.mark.parametrize(
    "again", ["id,amount,note", "\ufeffid,amount,note", "Note, ID,amount", "key,amount,note"]
)
def test_header_among_the_rows_blocks_even_a_split(tmp_path, suffix, rows, again):
    files = saved(tmp_path, suffix, "id,amount,note\n" + "a,b,c\n" * rows + again + "\nd,e,f\n", TEXTS)
    report, _ = read(files, tmp_path)
    assert "header among the rows" in refusal(report)
    assert faults(report) == [("unreadable", None, 1, [rows + 1])]


def test_header_among_the_rows_of_one_column_and_of_one_tiny_file(tmp_path):
    for number in range(5):
        write(tmp_path / f"{number}.csv", "v\na\n" + "v\nb\n" * (number == 3))
    assert "3.csv row 2" in refusal(gate(Files(tmp_path, contract={"v": "string"})))


def test_value_that_equals_a_name_is_data(tmp_path):
    assert not check(tmp_path / "a.csv", "id,amount,note\nid,a,b\nnote,note,c\n", TEXTS).issues


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",price\n0,10.5\n1,20.5\n", ["(column 1)", "price"]),
        (",city\nann,Oslo\nbob,Rome\n", ["(column 1)", "city"]),
        ("price,\n10.5,1\n20.5,2\n", ["price", "(column 2)"]),
        ("Prices,\n,\nid,price\n1,2\n", ["id", "price"]),
        ("Prices\n,id,price\n0,1,2\n", ["(column 1)", "id", "price"]),
        ("People,,\nland,2023,2024\nNO,1,2\n", ["land", "2023", "2024"]),
    ],
)
def test_header_without_a_contract(tmp_path, content, names):
    assert [field.name for field in Contract.infer(write(tmp_path / "a.csv", content)).fields] == names


@pytest.mark.parametrize("content", ["id\n1\n2\nid,amount\n3,4\n", "name\nann\nSmith,John\n"])
def test_rows_are_no_titles_without_a_contract(tmp_path, content):
    for name in ("a.csv", "b.csv"):
        write(tmp_path / name, content)
    assert "ragged" in refusal(run_checks([SchemaDrift(Files(tmp_path))]))


@pytest.mark.parametrize("rows", [3, 9000])
def test_index_column_of_pandas(tmp_path, rows):
    path = write(tmp_path / "a.csv", ",name,total\n" + "".join(f"{n},ann,{n}.5\n" for n in range(rows)))
    assert not gate(Files(path, contract=Contract.infer(path))).issues


@pytest.mark.parametrize("cell", [b"a,", b",", b'"",'])
@pytest.mark.parametrize("start", [b"", b"id,amount,note\n"])
def test_line_of_millions_of_cells(tmp_path, start, cell):
    report = check(tmp_path / "a.csv.gz", gzip.compress(start + cell * 3_000_000 + b"a\n", 1), TYPED)
    assert ("3,000,001 cells" if start else "20,000 columns") in refusal(report)


@pytest.mark.parametrize("before", [0, 100])
@pytest.mark.parametrize(("over", "end"), [(0, b"\r\n"), (0, b""), (1, b"\r\n"), (1 << 20, b"\r\n")])
def test_longest_record(tmp_path, before, over, end):
    content = b"v\r\n" + b"a\r\n" * before + b"x" * ((64 << 20) + over) + end
    files = source(tmp_path / "a.csv.gz", gzip.compress(content, 1), {"v": "string"})
    report = run_checks([DatatypeValidation(files)])
    assert "64 MiB" in refusal(report) if over else not report.issues
