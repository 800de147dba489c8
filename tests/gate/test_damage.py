"""After one realistic damage to a clean batch, the gate blocks or writes exactly the clean rows."""

import csv
import io
import json
import random
from datetime import date, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import DatatypeValidation, Files, Split, run_checks
from tests.support.gates import write

FIELDS = {
    "id": "int not null",
    "item": "string",
    "qty": "int",
    "price": "decimal(12,3)",
    "weight": "double",
    "ordered": "date not null",
}
SYNONYMS = {"id": "nr", "item": "article", "qty": "units", "price": "cost", "weight": "kg", "ordered": "day"}


def clean_rows(draw):
    # Few days and large amounts leave other spellings ambiguous.
    days, most = draw.choice([12, 400]), draw.choice([900, 90_000])
    return [
        {
            "id": number,
            "item": draw.choice(["pipe", "elbow, brass", 'tee 5"', None]) if number else "valve",
            "qty": draw.choice([1, 1000]) * draw.randint(1, 40),
            "price": Decimal(draw.randrange(most * 100)) / draw.choice([1, 100, 1000]),
            "weight": draw.choice([draw.randint(1, 9999) / 8, None]) if number else 1.5,
            "ordered": date(2024, 3, 1) + timedelta(draw.randrange(days)),
        }
        for number in range(draw.choice([3, 8, 60]))
    ]


def as_cells(rows):
    return [list(FIELDS), *(["" if value is None else str(value) for value in row.values()] for row in rows)]


def as_text(table, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(table)
    return text.getvalue()


def another_name(draw, name):
    return draw.choice([SYNONYMS[name], f"{name}_v2", f"order_{name}", name.upper()])


def rename(draw, table):
    place = draw.randrange(len(FIELDS))
    table[0][place] = another_name(draw, table[0][place])


def swap(draw, table):
    one, other = draw.sample(range(len(FIELDS)), 2)
    for row in table:
        row[one], row[other] = row[other], row[one]


def join_two_exports(draw, table):
    cut, header = draw.randrange(2, len(table)), list(table[0])
    if draw.random() < 0.5:
        narrow = draw.randrange(1, len(FIELDS) - 1)
        table[:cut] = [row[:-narrow] for row in table[:cut]]
    table[cut:cut] = [[]] * draw.randint(0, 1) + [header]
    del table[: draw.randint(0, 1)]


def _german(text):
    return f"{Decimal(text):,}".translate(str.maketrans(",.", ".,"))


def _american(text):
    return f"{Decimal(text):,}"


def respell(draw, table):
    dates = draw.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%y/%m/%d", "%d-%m-%y"])
    spell, places = draw.choice(
        [
            (_german, [2, 3, 4]),
            (_american, [2, 3, 4]),
            (lambda text: f"{date.fromisoformat(text):{dates}}", [5]),
        ]
    )
    for row in table[draw.choice([1, 1, len(table) - 1]) if spell is not _german else 1 :]:
        for place in places:
            row[place] = row[place] and spell(row[place])


def shift_a_cell(draw, table):
    row = draw.choice(table[1:])
    if draw.random() < 0.5:
        row.insert(draw.randrange(len(row)), "")
    else:
        del row[draw.randrange(len(row))]
        row += [""] * draw.randint(0, 1)


def cut(draw, table):
    """Within a line. Nothing can show a cut between two."""
    del table[draw.randrange(2, len(table) + 1) :]
    del table[-1][draw.randrange(1, len(FIELDS) + 1) :]
    table[-1][-1] = table[-1][-1][:-1] or "1"


def loaded(tmp_path):
    """The rows of the gate's output, or None if it blocks."""
    batch = Files(tmp_path / "in", contract=FIELDS)
    split = Split(tmp_path / "good.parquet", tmp_path / "rejected.csv", max_rejected_rows=0)
    report = run_checks(DatatypeValidation(batch, split=split), sources=batch)
    return None if report.blocked else pq.read_table(split.good).to_pylist()


@pytest.mark.parametrize("damage", [rename, swap, join_two_exports, respell, shift_a_cell, cut])
def test_a_damaged_csv_file(tmp_path, damage):
    for seed in range(30):
        draw = random.Random(f"{damage.__name__}{seed}")
        first, second, delimiter = clean_rows(draw), clean_rows(draw), draw.choice(",;\t")
        write(tmp_path / "in/1.csv", as_text(as_cells(first), delimiter))
        write(tmp_path / "in/2.csv", as_text(table := as_cells(second), delimiter))
        assert seed > 2 or loaded(tmp_path) == first + second
        damage(draw, table)
        write(tmp_path / "in/2.csv", text := as_text(table, delimiter))
        assert loaded(tmp_path) in (None, first + second), text
        if damage is swap:
            assert run_checks(sources=Files(tmp_path / "in", contract=FIELDS)).blocked, text


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_renamed_field_of_records(tmp_path, suffix):
    for seed in range(25):
        draw = random.Random(seed)
        rows, old = clean_rows(draw), draw.choice(list(FIELDS))
        new = another_name(draw, old)
        records = [{new if name == old else name: value for name, value in row.items()} for row in rows]
        if suffix == "jsonl":
            spelled = (
                json.dumps(record, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
                for record in records
            )
            write(tmp_path / "in/1.jsonl", "\n".join(spelled))
        else:
            write(
                tmp_path / "in/1.parquet", {name: [record[name] for record in records] for name in records[0]}
            )
        assert loaded(tmp_path) is None, (old, new)
