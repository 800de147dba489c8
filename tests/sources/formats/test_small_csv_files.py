"""Tiny CSV files are parsed together. That must give just the findings of parsing each alone."""

import random

import pytest

from airflow_provider_drift import DatatypeValidation, Files, SchemaDrift, run_checks
from airflow_provider_drift.sources.formats.csv import reader
from tests.support.gates import only, write

FIELDS = {"id": "int not null", "day": "date", "note": "varchar(3)"}
HEADERS = ["id,day,note\n", "\ufeffID,day,note\r\n", "Sales\nid,day,note\n", "id,day,extra\n", "id,,note\n"]
USUAL = ["1,2026-01-05,a\n", "x,2026-01-05,long\n", ',05.01.2026,"a,b"\r\n', '2,,5" a\n', "3,,\n"]
ODD = [
    "\n",
    ",,\n",
    "1,2\n",
    '1,,"a\nb"\n',
    '1,,"open\n',
    'a",,\n',
    "4,,a\r",
    "5,,b",
    "6,,c,\n",
    "\ufeff7,,\n",
]


@pytest.mark.parametrize("kind", [SchemaDrift, DatatypeValidation])
def test_together_and_alone_agree(tmp_path, monkeypatch, kind):
    chance, together, outcomes = random.Random(4), reader._together, set()

    def watched(*arguments):
        block = together(*arguments)
        outcomes.add(block is None)
        return block

    for case in range(80):
        header = chance.choice(HEADERS)
        for number in range(4):
            lines = [
                chance.choice(ODD if chance.random() < 0.12 else USUAL) for _ in range(chance.randrange(4))
            ]
            own = chance.choice(HEADERS) if chance.random() < 0.03 else header
            write(tmp_path / f"{case}/{number}.csv", own + "".join(lines))
        reports = []
        for way in (watched, lambda *_: None):
            monkeypatch.setattr(reader, "_together", way)
            report = run_checks(kind(Files(tmp_path / str(case), contract=FIELDS))).to_dict()
            reports.append((report["issues"], report["coverage"]))
        assert reports[0] == reports[1], case
    assert outcomes == {True, False}


def test_a_bad_value_is_placed_in_its_own_file(tmp_path):
    for number in range(250):
        rows = ["x,," if (number, row) == (173, 2) else f"{row},," for row in range(number % 5)]
        write(tmp_path / f"in/{number:03}.csv", "\n".join(["id,day,note", *rows, ""]))
    report = run_checks(DatatypeValidation(Files(tmp_path / "in", contract=FIELDS)))
    assert (only(report).samples[0]["location"], report.coverage[0]["rows"]) == ("in/173.csv row 3", 500)


@pytest.mark.parametrize(
    ("first", "second", "header", "kind"),
    [
        ("id\n1\n", "id\nID;Day\n1;never\n", True, "invalid_value"),
        ("#n,id\n1,2\n", "#n,id\nid,day\n1,never\n", True, "invalid_value"),
        ("sep=;\n1;2026-01-05\n", "sep=;\n", False, "empty_source"),
    ],
)
def test_a_file_that_only_starts_like_its_neighbour_has_its_own_layout(tmp_path, first, second, header, kind):
    write(tmp_path / "1.csv", first)
    write(tmp_path / "2.csv", second)
    files = Files(tmp_path, contract={"id": "string", "day": "date"}, header=header)
    report = run_checks(DatatypeValidation(files))
    assert report.blocked
    assert kind in [issue.kind for issue in report.issues]
