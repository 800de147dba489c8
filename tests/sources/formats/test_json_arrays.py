"""An array that is read in pieces gives what it gives whole."""

import io
import json
import random

import pytest

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.sources.formats.json import reader
from tests.sources.formats.support import check, faults, refusal

VALUES = [{"a": '],[\\"{,', "b": [{"c": 1}, {"c": "\\"}]}, [1, [2, 3]], 0, "é,\\\\", None, {}, {"\\": '"'}]


def elements(text, size):
    pieces = reader.pieces(io.BytesIO(text.encode()).read, size)
    return [json.loads(bytes(element)) for piece, _ in pieces for element in piece]


def outcome(text, size):
    try:
        return elements(text, size)
    except UnreadableError as error:
        return str(error).partition(":")[0]


@pytest.mark.parametrize("indent", [None, 1])
def test_pieces_of_any_size_give_the_same_elements(indent):
    text = json.dumps(VALUES * 3, indent=indent, ensure_ascii=False)
    for size in range(1, 80):
        assert elements(text, size) == VALUES * 3


@pytest.mark.parametrize("indent", [None, 1])
def test_damage_is_found_at_the_same_place_as_in_the_whole_text(indent):
    text, chance = json.dumps(VALUES * 2, indent=indent), random.Random(1)
    for place in range(1, len(text) + 1):
        for damaged in (text[:place], text[:place] + chance.choice(',]["') + text[place:]):
            assert outcome(damaged, chance.randrange(1, 40)) == outcome(damaged, 10_000), damaged


def test_rows_are_numbered_across_pieces(tmp_path):
    rows = [["n", "note"], *([n, "x" * 100] for n in range(30_000)), ["soon", ""]]
    report = check(tmp_path / "a.json", rows, {"n": "int", "note": "string"})
    assert faults(report) == [("invalid_value", "n", 1, [30_001])]


def test_an_element_over_the_limit_is_refused(tmp_path):
    content = b'[{"n": "1"},\n{"n": "' + b"x" * (65 << 20) + b'"}]'
    assert "64 MiB" in refusal(check(tmp_path / "a.json", content, {"n": "string"}))
