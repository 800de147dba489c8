"""``Files(records=...)`` reads the array inside a JSON document, and blocks where there is none."""

import gzip
import json

import pytest

from airflow_provider_drift import ConfigError, Files, ReferentialIntegrity, run_checks
from airflow_provider_drift.cli.main import main
from tests.support.gates import only, write

FIELDS = {"id": "int not null unique"}


def page(*ids):
    return json.dumps({"next": None, "data": {"total": "a: [", "items": [{"id": one} for one in ids]}})


def checked(path, records="data.items"):
    return run_checks(sources=Files(path, records=records, contract=FIELDS))


def test_pages_of_every_form_are_one_source(tmp_path):
    write(tmp_path / "1.json", json.dumps(json.loads(page(1, 2)), indent=2))
    write(tmp_path / "2.json.gz", gzip.compress(page(3).encode()))
    write(tmp_path / "3.jsonl", f"{page(4)}\r\n\r\n{page()}\n{page(5, None)}")
    write(tmp_path / "4", f"\ufeff{page(6)}\n")
    write(tmp_path / "5.json", page())
    report = checked(tmp_path)
    assert (only(report).samples[0]["location"].rpartition("/")[2], report.coverage[1]["rows"]) == (
        "3.jsonl row 3",
        7,
    )


@pytest.mark.parametrize("per_line", [150_000, 1000])
def test_a_large_file_is_read_to_its_end(tmp_path, per_line):
    ids = [*range(149_999), None]
    text = "\n".join(page(*ids[start : start + per_line]) for start in range(0, len(ids), per_line))
    assert only(checked(write(tmp_path / "a.json", text))).samples[0]["row"] == 150_000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '{"error": "slow down"}',
            "no records at 'data.items': the document has no key 'data'. Its keys are 'error'",
        ),
        ('{"data": null}', "'data' is null, not an object"),
        ('{"data": {"items": null}}', "that is null, not an array"),
        ('{"data": {"items": {"id": 1}}}', "that is an object, not an array"),
        ('{"data": {"items": [7]}}', "not a JSON object"),
        ('[{"id": 1}]', "the document is an array"),
        ('{"data": {"items": [{"id": null}], "items": [{"id": 2}]}}', "duplicate key: 'items'"),
        (page(2)[:-1], "cut off"),
        (f'{page(2)}\n{{"error": 429}}\n{page(3)}', "line 2: it has no records"),
        ("id\n2\n", "broken JSON"),
    ],
)
def test_one_page_without_records_blocks(tmp_path, text, said):
    write(tmp_path / "1.json", page(1))
    write(tmp_path / "2.json", text)
    report = checked(tmp_path)
    assert report.blocked
    assert said in str(report)
    assert only(report).kind == "unreadable"


def test_empty_pages_alone_block(tmp_path):
    assert only(checked(write(tmp_path / "a.json", page()))).kind == "empty_source"


def test_two_arrays_of_one_document_are_two_sources(tmp_path):
    path = write(tmp_path / "a.json", {"orders": [{"id": 1}, {"id": 2}], "@odata.known": [{"id": 1}]})
    check = ReferentialIntegrity(
        Files(path, records="orders"), Files(path, records=["@odata.known"]), on="id"
    )
    assert only(run_checks(check)).samples[0]["row"] == 2


def test_the_command_line_takes_it_and_other_formats_do_not(tmp_path, capsys):
    assert main(["infer", str(write(tmp_path / "a.json", page(1))), "--records", "data.items"]) == 0
    assert "name: id" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="for JSON"):
        Files("a.csv", format="csv", records="items")
