"""Seeded random input for the parts of CSV reading that are not Arrow's."""

import csv
import io
import random

import pytest

from airflow_provider_drift import Contract, Files
from airflow_provider_drift.sources.formats.csv.chunks import (
    BadRecordError,
    chunks,
    end_by_grammar,
    end_of_records,
)
from airflow_provider_drift.sources.formats.csv.reader import _read
from airflow_provider_drift.sources.formats.csv.tolerated import _by_grammar, oddities
from tests.sources.formats.support import gate, read
from tests.support.gates import write


def texts(seed, count):
    chance = random.Random(seed)
    pieces = ["a", "b", ",", ",", "\n", "\n", "\r\n", "\r", '"', '""', ',"a,\n",', '\n"""a"\n', " "]
    return ("".join(chance.choices(pieces, k=chance.randrange(14))) for _ in range(count))


def parsed(text):
    return [row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row]


def test_counting_quotes_ends_records_where_the_grammar_does():
    for text in map(str.encode, texts(1, 10_000)):
        assert end_of_records(text, b",") == end_by_grammar(text, b","), text


@pytest.mark.parametrize("size", [1, 3, 100])
def test_chunks_hold_the_rows_that_python_reads_and_fail_where_it_fails(size):
    for text in texts(size, 2000):
        pieces = chunks(b"", io.BytesIO(text.encode()), b",", size)
        try:
            expected = parsed(text)
        except csv.Error:
            with pytest.raises(BadRecordError):
                list(pieces)
        else:
            assert [row for piece in pieces for row in parsed(piece.decode())] == expected, text


def test_header_is_found_and_no_row_is_lost(tmp_path):
    chance, expected = random.Random(2), []
    titles = ["", "Sales report", "Sales, 2024", "# made,by,a,program", '5" disks', "'x", '"A" list']
    for number in range(300):
        rows = [
            [str(n), *("".join(chance.choices('ab,;|\t"\n é', k=3)) + "." for _ in "12")]
            for n in range(chance.randrange(40))
        ]
        names = [chance.choice([n, n.upper(), f" {n.title()} "]) for n in ("id", "first name", "city")]
        end, stream = chance.choice(["\n", "\r\n"]), io.StringIO()
        stream.write(chance.choice(["", "\ufeff"]))
        stream.writelines(title + end for title in chance.choices(titles, k=chance.randrange(4)))
        dialect = {"delimiter": chance.choice(",;\t|"), "quoting": chance.choice([0, csv.QUOTE_ALL])}
        csv.writer(stream, lineterminator=end, **dialect).writerows([names, *rows])
        write(tmp_path / f"in/{number:03}.csv", stream.getvalue())
        expected += rows
    contract = Contract("a", dict.fromkeys(["id", "first name", "city"], "string not null"))
    report, table = read(Files(tmp_path / "in", contract=contract), tmp_path)
    assert not report.blocked, str(report)
    assert [list(row.values()) for row in table.to_pylist()] == expected


@pytest.mark.parametrize("header", [True, False])
def test_noise_gives_a_report(tmp_path, header):
    chance = random.Random(3)
    pieces = [*(bytes([byte]) for byte in b'ab1,,;\t|""\n\n\r #\0\xff'), b"a,b\n", b"sep=", b"\xef\xbb\xbf"]
    for number in range(250):
        write(tmp_path / f"{number}.csv", b"".join(chance.choices(pieces, k=chance.randrange(1, 16))))
    report = gate(Files(tmp_path, contract=Contract("a", {"a": "int", "b": "date"}), header=header))
    assert report.blocked
    assert {entry["files"] for entry in report.coverage} == {250}


def test_counting_finds_the_oddities_that_the_grammar_finds():
    for text in (f"a,b\n{text}\n".encode() for text in texts(5, 3000)):
        if end_of_records(text, b",") == len(text):
            table, misfits = _read(text, ",", ["a", "b"])
            for end in () if misfits else (b"\n", b"\r\n", b"\r"):
                found = oddities(text, ",", end, table, table.num_rows)
                assert found == _by_grammar(text, ",", end, is_regular=False), text
