"""A pydantic model's own validators."""

from datetime import date

import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from airflow_provider_drift import DatatypeValidation, Split, run_checks
from tests.support.gates import found, source


class Site(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def is_titled(cls, city):
        if not city.istitle():
            raise ValueError("no capital")
        return city


class Stay(BaseModel):
    guests: int = Field(alias="Guests")
    start: date
    end: date
    site: Site

    @field_validator("guests")
    @classmethod
    def is_even(cls, guests):
        if guests % 2:
            raise ValueError("odd")
        return guests

    @model_validator(mode="after")
    def is_ordered(self):
        if self.end < self.start:
            raise ValueError("ends before it starts")
        return self


STAYS = [(2, 6, "Oslo"), (3, 6, "Oslo"), (2, 4, "Oslo"), (2, 6, "oslo"), (2, 99, "Oslo")]
CONTENTS = {
    "a.csv": "Guests,start,end,site.city\n"
    + "".join(f"{g},2024-01-05,2024-01-{d:02},{c}\n" for g, d, c in STAYS),
    "a.jsonl": [
        {"Guests": g, "start": "2024-01-05", "end": f"2024-01-{d:02}", "site": {"city": c}}
        for g, d, c in STAYS
    ],
}


@pytest.mark.parametrize("name", CONTENTS)
def test_validators_run_and_reject(tmp_path, name):
    split = Split(tmp_path / "good.parquet", tmp_path / "bad.parquet", max_rejected_share=1)
    report = run_checks([DatatypeValidation(source(tmp_path / name, CONTENTS[name], Stay), split=split)])
    assert {issue.field: [s["row"] for s in issue.samples] for issue in report.issues} == {
        "Guests": [2],
        None: [3],
        "site.city": [4],
        "end": [5],
    }
    assert "validators of Stay" in str(report.coverage)
    assert pq.read_table(split.good).num_rows == 1


def test_a_plain_model_stays_columnar(tmp_path):
    class Plain(BaseModel):
        n: int = Field(gt=0)

    report = run_checks([DatatypeValidation(source(tmp_path / "a.csv", "n\n0\n", Plain))])
    assert found(report) == [("invalid_value", "n", 1)]
    assert "pydantic" not in str(report.coverage)


class Price(BaseModel):
    cents: int

    @field_validator("cents", mode="before")
    @classmethod
    def without_sign(cls, cents):
        return cents.removeprefix("$")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "cents\n$5\n6\n$x\n"), ("a.jsonl", [{"cents": c} for c in ("$5", "6", "$x")])],
)
def test_a_before_validator_sees_the_raw_value(tmp_path, name, content):
    assert found(run_checks([DatatypeValidation(source(tmp_path / name, content, Price))])) == [
        ("invalid_value", "cents", 1)
    ]


def test_the_model_has_no_say_on_columns_that_are_off(tmp_path):
    data = source(tmp_path / "a.csv", CONTENTS["a.csv"], Stay)
    report = run_checks([DatatypeValidation(data, columns={"Guests": False})])
    assert {issue.field for issue in report.issues} == {"end", None, "site.city"}
