import dataclasses
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID, uuid1, uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pydantic as p
import pytest
from typing_extensions import TypedDict

from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.type_notation import parse_field


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Level(IntEnum):
    LOW = 1


class Lenient(Enum):
    A = "a"

    @classmethod
    def _missing_(cls, value):
        return cls.A


class Site(p.BaseModel):
    city: str
    _cache: int = 0


class Checked(p.BaseModel):
    n: int

    @p.model_validator(mode="after")
    def even(self):
        assert self.n % 2 == 0
        return self


class Cleaned(p.BaseModel):
    n: int

    @p.model_validator(mode="before")
    @classmethod
    def clean(cls, row):
        return row


class Hooked(Site):
    def model_post_init(self, context):
        assert self.city


class Tree(p.BaseModel):
    token: p.SecretStr
    children: list["Tree"]


class Point(TypedDict):
    x: NotRequired[int]


@dataclasses.dataclass
class Pair:
    a: int
    b: bool = False


def holding(annotation, default=..., **config):
    return p.create_model("M", __config__=p.ConfigDict(**config), f=(annotation, default))


@pytest.mark.parametrize(
    ("annotation", "declaration"),
    [
        (int, "bigint not null"),
        (int | None, "bigint present"),
        (Any, "any present"),
        (int | float, "double not null"),
        (bytes, "binary not null"),
        (UUID, "uuid not null"),
        (time, "time not null"),
        (datetime, "datetime not null"),
        (p.AwareDatetime, "timestamptz not null"),
        (p.NaiveDatetime, "timestamp not null"),
        (p.condate(ge=date(2020, 1, 1)), "date not null >= 2020-01-01"),
        (Decimal, "decimal not null"),
        (p.condecimal(max_digits=8, decimal_places=2, gt=0), "decimal(8,2) not null > 0"),
        (p.condecimal(decimal_places=2), "decimal(38,2) not null"),
        (
            Annotated[int | None, p.Field(ge=0, lt=10, multiple_of=2)],
            "bigint present >= 0 < 10 multiple_of 2",
        ),
        (p.constr(max_length=5, pattern=r"^\d+$"), r"string not null max_length 5 pattern '^\d+$'"),
        (p.constr(strip_whitespace=True, to_lower=True), "string not null"),
        (Literal["a", "b"], "enum('a','b') not null"),
        (Literal[1, None], "enum(1) present"),
        (Literal["a"] | Literal[Colour.RED], "enum('a','red') not null"),
        (Colour, "enum('red','blue') not null"),
        (Level, "enum(1) not null"),
        (p.SecretStr, "string not null sensitive"),
        (p.Secret[date] | None, "date present sensitive"),
        (p.conlist(int | None, min_length=1), "list<bigint> not null min_length 1"),
        (Sequence[p.SecretBytes], "list<binary not null sensitive> not null"),
        (tuple[bool, ...], "list<boolean not null> not null"),
        (set[str], "list<string not null> not null"),
        (dict, "map<string, any> not null"),
        (dict[str, float], "map<string, double not null> not null"),
        (Site | None, "struct<city: string not null> present"),
        (Point, "struct<x: bigint not null omittable> not null"),
        (Pair, "struct<a: bigint not null, b: boolean not null default false> not null"),
        (p.RootModel[list[int]], "list<bigint not null> not null"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_stays_columnar(annotation, declaration):
    assert load_contract(holding(annotation)) == Contract("M", {"f": declaration})


@pytest.mark.parametrize(
    ("annotation", "declaration"),
    [
        (Annotated[int, p.Field(gt=0), p.AfterValidator(abs)], "bigint not null > 0"),
        (Annotated[date, p.BeforeValidator(str)], "any present"),
        (Annotated[Site, p.BeforeValidator(dict)], "any present"),
        (Annotated[str, p.Field(max_length=2), p.BeforeValidator(str.strip)], "string present"),
        (Annotated[int, p.PlainValidator(int)], "any present"),
        (list[Checked], "list<struct<n: bigint not null> not null> not null"),
        (Cleaned, "struct<n: bigint not null> not null"),
        (Hooked, "struct<city: string not null> not null"),
        (Tree, "struct<token: string not null sensitive, children: list<any sensitive> not null> not null"),
        (p.constr(strip_whitespace=True, min_length=1), "string not null"),
        (p.constr(pattern=re.compile("a(?=b)")), "string not null"),
        (p.constr(pattern=r"\bcat\b"), "string not null"),
        (p.condecimal(max_digits=4), "decimal not null"),
        (p.conint(le=10**30, ge=0), "bigint not null >= 0"),
        (p.conset(int, min_length=2), "list<bigint not null> not null"),
        (p.StrictInt, "bigint not null"),
        (p.FiniteFloat, "double not null"),
        (p.PastDate, "date not null"),
        (p.HttpUrl, "string present"),
        (timedelta, "any present"),
        (int | str, "any present"),
        (int | p.SecretStr, "any present sensitive"),
        (Literal[1, "a"], "any not null"),
        (Lenient, "any present"),
        (tuple[int, str], "list<any> not null"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_needs_the_model(annotation, declaration):
    model = holding(annotation)
    assert load_contract(model) == Contract("M", {"f": declaration}, model=model)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (holding(int, 0), {"f": "bigint not null default 0"}),
        (holding(int | None, None), {"f": "bigint"}),
        (holding(int, p.Field(alias="F", description="d")), {"F": "bigint not null description 'd'"}),
        (holding(int, p.Field(serialization_alias="F")), {"f": "bigint not null"}),
        (holding(int, p.Field(alias="a.b")), {'"a.b"': "bigint not null"}),
        (holding(int, alias_generator=str.upper), {"F": "bigint not null"}),
        (holding(int, p.Field(alias="F"), validate_by_alias=False), {"f": "bigint not null"}),
        (holding(str, str_max_length=3), {"f": "string not null max_length 3"}),
    ],
)
def test_defaults_aliases_and_configuration(model, fields):
    assert load_contract(model) == Contract("M", fields)


def test_a_choice_of_aliases_leaves_presence_to_the_model():
    model = holding(int, p.Field(validation_alias=p.AliasChoices("a", p.AliasPath("b", 0))))
    assert load_contract(model) == Contract("M", {"a": "bigint", "b": "any"}, model=model)


def test_each_model_decides_on_its_own_extra_fields():
    outer = load_contract(holding(Site, extra="forbid"))
    inner = load_contract(holding(list[holding(int, extra="forbid")]))
    assert (outer.closed, outer.forbids_extra("x"), outer.forbids_extra("f.x")) == (True, True, False)
    assert (inner.closed, inner.forbids_extra("x"), inner.forbids_extra("f[].x")) == (False, False, True)


def test_a_model_used_twice_is_not_taken_for_recursion():
    contract = load_contract(p.create_model("M", a=Site, b=Site))
    assert contract.fields[1] == parse_field("b", "struct<city: string not null> not null")
    assert contract.model is None


def accepts(model, value):
    try:
        model(f=value)
    except p.ValidationError:
        return False
    return True


@pytest.mark.parametrize(
    "annotation",
    [p.constr(pattern=one) for one in (r"^\w+$", r"^\S+$", r"^[\w\s-]+$", r"\W", r"^[^\s]+$", "b", "^a$")],
)
def test_patterns_mean_what_they_mean_to_pydantic(annotation):
    model, values = holding(annotation), ["José", "a\u00a0b", "a b", "a\n", "名-1", "", "a", "€"]
    matches = pc.match_substring_regex(pa.array(values), load_contract(model).fields[0].pattern)
    assert matches.to_pylist() == [accepts(model, value) for value in values]


def test_a_uuid_version_becomes_a_pattern():
    model = holding(p.UUID4)
    values = [str(uuid4()), str(uuid4()).upper(), uuid4().hex, str(uuid1(1)), str(UUID(int=4 << 76))]
    matches = pc.match_substring_regex(pa.array(values), load_contract(model).fields[0].pattern)
    assert matches.to_pylist() == [accepts(model, value) for value in values] == [True] * 3 + [False] * 2


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (p.RootModel[list[Site]], "model of one row"),
        (p.create_model("M"), "no fields"),
        (p.create_model("M", f="Undefined"), "Undefined"),
        (p.BaseModel, "BaseModel"),
    ],
)
def test_refusals(model, complaint):
    with pytest.raises(ContractError, match=complaint):
        load_contract(model)


def test_validators_are_never_lost_in_odcs():
    contract = load_contract(Checked)
    with pytest.raises(ContractError, match="validators of the pydantic model Checked"):
        Contract.from_odcs(contract.to_odcs())
    assert Contract.from_odcs(contract.to_odcs(), model=Checked) == contract
