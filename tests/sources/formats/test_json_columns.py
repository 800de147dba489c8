"""Records parsed into columns must show just what they show when decoded one by one."""

import json
import random

import pytest

from airflow_provider_drift import Contract, Files
from airflow_provider_drift.sources.cells.base import Lists, Scalars
from airflow_provider_drift.sources.cells.json import Objects
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.formats.json import columns
from airflow_provider_drift.sources.formats.json.decoding import decode_all
from tests.sources.formats.support import faults, gate
from tests.support.gates import write

SCALARS = [
    ['""', '"null"', '"2024-01-05"', '"K\\u00f6ln"', '"Köln"', '"a\\"}{:"', '"\\ud83d\\ude00"', '"\\u0000"'],
    ["0", "-0", "7", "-9223372036854775808", "9223372036854775807"],
    ["1.50", "3", "-0.0", "1e2", "1E-999", "0.1000000000000000000001", "12345678901234567890.0"],
    ["true", "false"],
]
NAMES = ['"a"', '"b.c"', '""', '"\\u00e4"', '"null"', '"m0"', '"class"']
DAMAGE = [
    "",
    ",",
    "}",
    "{",
    "]",
    '"',
    "}\n{",
    "} {",
    "\t",
    "0",
    "-",
    "e",
    ".",
    "NaN",
    '"a":1,',
    "\\",
    "\udcff",
]


@pytest.fixture
def _however_few(monkeypatch):
    monkeypatch.setattr(columns, "LEAST_RECORDS", 1)


def maker(rng, depth=0):
    """A function that spells values of one shape."""
    kind = rng.random() if depth else 0
    nulls, absences = rng.choice([0, 0, 0.3, 1]) if depth else 0, rng.choice([0, 0.3])
    if kind < 0.2 and depth < 3:
        members = {name: maker(rng, depth + 1) for name in rng.sample(NAMES, rng.randint(1, 4))}

        def spell():
            chosen = [name for name in rng.sample(list(members), len(members)) if rng.random() >= absences]
            return (
                "{"
                + ", ".join(f"{name}:{rng.choice(['', ' ', chr(10)])}{members[name]()}" for name in chosen)
                + "}"
            )
    elif kind < 0.4 and depth < 3:
        item = maker(rng, depth + 1)

        def spell():
            return "[" + ",".join(item() for _ in range(rng.randrange(3))) + "]"
    else:
        choices = rng.choice(SCALARS)

        def spell():
            return rng.choice(choices)

    return lambda: "null" if rng.random() < nulls else spell()


def listed(positions, size):
    return list(range(size)) if positions is None else positions.tolist()


def shown(run):
    common = run.type, run.typing, listed(run.rows, run.size), listed(run.slots, run.size)
    if isinstance(run, Scalars):
        return common, run.values.to_pylist()
    raws = [run.raw(position) for position in range(run.size)]
    if isinstance(run, Lists):
        return common, raws, run.lengths.tolist(), list(map(shown_cells, run.children()))
    return (
        common,
        raws,
        {name: shown_cells(run.member(name)) for name in run.names},
        {name: holders.tolist() for name, holders in run.holders(run.names).items()},
        [set(run.names_at(position)) for position in range(run.size)],
        list(map(shown_cells, run.as_maps.children())),
    )


def shown_cells(cells):
    places = cells.size, listed(cells.rows, cells.size), cells.nulls.tolist(), cells.absent.tolist()
    return places, list(map(shown, cells.runs))


@pytest.mark.usefixtures("_however_few")
def test_columns_show_what_decoded_records_do():
    parsed_count = 0
    for seed in range(300):
        rng = random.Random(seed)
        make = maker(rng)
        texts = [make().encode() for _ in range(rng.choice([1, 12]))]
        if (parsed := columns.parsed_records(Texts.of(texts))) is not None:
            parsed_count += 1
            assert shown(parsed) == shown(Objects(decode_all(texts))), texts
    assert parsed_count > 250


@pytest.mark.usefixtures("_however_few")
def test_damage_outside_the_sample_is_never_parsed_over(monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.sources.formats.json.columns.SAMPLED", 2)
    refused = 0
    for seed in range(3000):
        rng = random.Random(seed)
        text = maker(rng)()
        at = rng.randrange(len(text) + 1)
        damaged = text[:at] + rng.choice(DAMAGE) + text[at + rng.randrange(2) :]
        texts = [one.encode(errors="surrogateescape") for one in (text, damaged, text)]
        decoded, parsed = decode_all(texts), columns.parsed_records(Texts.of(texts))
        refused += decoded is None
        assert parsed is None or (decoded is not None and shown(parsed) == shown(Objects(decoded))), texts
    assert refused > 1000


@pytest.mark.parametrize("record", [b'{"n":%s}', b'{"a":[{"n":[null,%s]}]}'])
@pytest.mark.parametrize("number", [b"NaN", b"Inf", b"-Infinity"])
def test_a_number_that_json_lacks_is_never_parsed_over(record, number):
    clean = [record % b"1.5"] * 1000
    assert columns.parsed_records(Texts.of(clean)) is not None
    assert columns.parsed_records(Texts.of([clean[0], record % number, *clean])) is None


@pytest.mark.parametrize(
    "odd",
    [
        ['{"id": 1, "id": 2}'],
        ['{"id": 1, "\\u0069d": 2}'],
        ['{"id": null, "id": 2}'],
        ['{"id": 1} {"id": 2}'],
        ['{"id": 1} {"id":', "2}"],
        ['{"id":\r1}'],
        ["null"],
    ],
)
def test_one_unreadable_line_among_many(tmp_path, odd):
    lines = ['{"id": 1}'] * 1000
    path = write(tmp_path / "a.jsonl", "\n".join([*lines[:3], *odd, *lines]))
    report = gate(Files(path, contract=Contract("a", {"id": "int"})))
    assert faults(report) == [("unreadable", None, 1, [4])]


def test_small_files_of_lines_keep_their_own_rows(tmp_path):
    for number in range(60):
        rows = [{"id": 3.5 if (number, row) == (41, 3) else row, "note": "a"} for row in range(5)]
        write(tmp_path / f"{number:02}.jsonl", "\n".join(map(json.dumps, rows)) + "\n" * (number % 2))
    files = Files(tmp_path, contract=Contract("a", {"id": "int", "note": "string"}))
    (issue,) = gate(files).issues
    assert (issue.kind, issue.samples[0]["location"][-14:]) == ("invalid_value", "41.jsonl row 4")

    write(tmp_path / "41.jsonl", '{"other": 1}\n{"other": 2}\n')
    assert gate(files).blocked
