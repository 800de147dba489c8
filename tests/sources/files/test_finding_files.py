"""Folders, globs, lists, partition folders and compression."""

import gzip
import lzma

import pyarrow as pa
import pytest

from airflow_provider_drift import Contract, Files
from tests.sources.formats.support import avro, check, faults, gate, read, refusal, workbook
from tests.support.gates import write

CONTRACT = Contract("a", {"n": "bigint"})
CLUTTER = ["_SUCCESS", ".a.csv.crc", "~$a.xlsx", "_temporary/0/a.csv", ".git/x", "README.md", "Thumbs.db"]


def content_of(suffix, values, folder):
    if suffix == "csv":
        return "\n".join(map(str, ["n", *values])).encode()
    if suffix in ("avro", "xlsx"):
        return avro(values) if suffix == "avro" else workbook(a=[["n"], *([n] for n in values)])
    content = {"n": values} if suffix == "parquet" else [{"n": n} for n in values]
    return write(folder / f"draft.{suffix}", content).read_bytes()


SUFFIXES = ["csv", "json", "jsonl", "parquet", "avro", "xlsx"]


@pytest.mark.parametrize(
    ("paths", "values"),
    [
        (["in"], [1, 2, 3, 4]),
        (["in/"], [1, 2, 3, 4]),
        (["in/*.csv"], [1]),
        (["in/**/*.csv"], [1, 3, 4]),
        (["in/*/[c].csv"], [3]),
        (["in/s?b"], [3, 4]),
        (["in/sub", "in/a.csv", "in/sub/c.csv"], [1, 3, 4]),
    ],
)
def test_each_matching_file_is_read_once_and_clutter_is_not(tmp_path, paths, values):
    for number, name in enumerate(["a.csv", "b.TXT", "sub/c.csv", "sub/deep/d.csv"], start=1):
        write(tmp_path / "in" / name, f"n\n{number}\n")
    for name in CLUTTER:
        write(tmp_path / "in" / name, b"\xff")
    _, table = read(Files([f"{tmp_path}/{path}" for path in paths], contract=CONTRACT), tmp_path)
    assert table["n"].to_pylist() == values


@pytest.mark.parametrize("absent", ["b.csv", "*.json", "only_markers"])
def test_entry_of_a_list_that_matches_nothing_blocks(tmp_path, absent):
    write(tmp_path / "only_markers/_SUCCESS", b"")
    files = Files([write(tmp_path / "a.csv", "n\n1"), tmp_path / absent], contract=CONTRACT)
    assert f"no file matches {tmp_path / absent}" in refusal(gate(files))


def test_link_to_nothing_blocks(tmp_path):
    write(tmp_path / "a.csv", "n\n1")
    (tmp_path / "b.csv").symlink_to(tmp_path / "gone")
    assert "b.csv" in refusal(gate(Files(tmp_path, contract=CONTRACT)))


def test_broken_files_hide_no_fault_of_the_others(tmp_path):
    for suffix in SUFFIXES:
        write(tmp_path / f"in/{suffix}1.{suffix}", b"\xff\xfe{")
        write(tmp_path / f"in/{suffix}2.{suffix}", content_of(suffix, [1, 300], tmp_path))
    report, _ = read(Files(tmp_path / "in", contract=Contract("a", {"n": "tinyint"})), tmp_path)
    assert [fault[:3] for fault in faults(report)] == [("invalid_value", "n", 6), ("unreadable", None, 6)]
    assert faults(report)[0][3] == [2] * 6


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_partition_folders_give_declared_columns(tmp_path, suffix):
    folders = [
        "day=2024-01-05/city=S%C3%A3o%2FP",
        "day=2024-01-06/city=__HIVE_DEFAULT_PARTITION__",
        "day=x/city=a",
    ]
    for folder in folders:
        write(tmp_path / f"in/{folder}/other=1/a.{suffix}", content_of(suffix, [1, 2], tmp_path))
    files = Files(tmp_path / "in", contract=Contract("a", {"n": "bigint", "day": "date", "city": "string"}))
    report, table = read(files, tmp_path, max_rejected_share=1)
    assert faults(report) == [("invalid_value", "day", 2, [1, 2])]
    assert table["city"].to_pylist() == ["São/P", "São/P", None, None]
    assert [day.day for day in table["day"].to_pylist()] == [5, 5, 6, 6]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_file_outside_the_partition_folders_lacks_their_column(tmp_path, suffix):
    for folder in ("in", "in/k=1"):
        write(tmp_path / folder / f"a.{suffix}", content_of(suffix, [1], tmp_path))
    report = gate(Files(tmp_path / "in", contract=Contract("a", {"n": "bigint", "k": "int not null"})))
    assert [(i.field, i.count, i.samples[0]["file"]) for i in report.issues] == [
        ("k", 1, str(tmp_path / f"in/a.{suffix}"))
    ]


def packed(content, ending):
    if ending == "xz":
        return lzma.compress(content, preset=0)
    stream = pa.BufferOutputStream()
    with pa.CompressedOutputStream(stream, {"GZ": "gzip", "zst": "zstd"}.get(ending, ending)) as packer:
        packer.write(content)
    return stream.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("suffix", "ending"),
    [*(("csv", ending) for ending in ("bz2", "zst", "lz4", "xz")), *((suffix, "GZ") for suffix in SUFFIXES)],
)
def test_compressed_file_is_read_whole_or_refused(tmp_path, suffix, ending):
    path, content = tmp_path / f"a.{suffix}.{ending}", packed(content_of(suffix, [1, 2], tmp_path), ending)
    _, table = read(Files(write(path, content), contract=CONTRACT), tmp_path)
    assert table["n"].to_pylist() == [1, 2]
    assert "cannot be read" in refusal(check(path, content[:-3], CONTRACT))


def test_all_members_of_a_gzip_file_are_read(tmp_path):
    content = gzip.compress(b"n\n1\n") + gzip.compress(b"x\n")
    assert faults(check(tmp_path / "a.csv.gz", content, CONTRACT)) == [("invalid_value", "n", 1, [2])]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "avro"])
def test_binary_file_under_an_unknown_suffix_needs_its_format(tmp_path, suffix):
    path, content = tmp_path / "part-0", content_of(suffix, [1], tmp_path)
    assert "format=" in refusal(check(path, content, CONTRACT))
    assert not check(path, content, CONTRACT, format=suffix).issues
