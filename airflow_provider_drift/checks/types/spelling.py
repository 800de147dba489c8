"""Respells dates and numbers that come in a declared format or with a decimal comma."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache

from sqlglot import exp

from airflow_provider_drift.dialects.base import Dialect, Sql, fill, only_if
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.patterns import formats_in
from airflow_provider_drift.model.types import CALENDAR, NUMBERS, Field, Kind

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
# Not strptime's: a time of day in any usual form, or none. It ends the spellings that we recognise unasked.
ANY_CLOCK = "%~"


def _any_case(word: str) -> str:
    return "".join(f"[{letter.upper()}{letter}]" for letter in word)


_DIRECTIVES = {
    "Y": "([0-9]{4})",
    "y": "([0-9]{2})",
    "m": "(1[0-2]|0?[1-9])",
    "d": "(3[01]|[12][0-9]|0?[1-9])",
    "b": f"({'|'.join(_any_case(month[:3]) for month in _MONTHS)})",
    "B": f"({'|'.join(map(_any_case, _MONTHS))})",
    "H": "(2[0-3]|[01]?[0-9])",
    "I": "(1[0-2]|0?[1-9])",
    "M": "([0-5]?[0-9])",
    "S": "([0-5]?[0-9])",
    "f": "([0-9]{1,9})",
    "p": "([AaPp][Mm])",
    "z": "(Z|[+-][0-9]{2}(?::?[0-9]{2})?)",
}
_CLOCK_GROUPS = "HMSfp"
_CLOCK = (
    "(?:(?:,? +|T)(2[0-3]|[01]?[0-9]):([0-5][0-9])(?::([0-5][0-9])(?:[.]([0-9]{1,9}))?)?(?: ?([AaPp][Mm]))?)?"
)

# Those with a two-digit year are never taken, and are here to be named in the advice.
_USUAL_DATES = [
    *(f"%{a}{mark}%{b}{mark}%{year}" for mark in "/-." for year in "Yy" for a, b in ("dm", "md")),
    *(f"%{year}{mark}%m{mark}%d" for mark in "/-." for year in "Yy"),
    *("%Y%m%d", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
]
USUAL_FORMATS = tuple(date + ANY_CLOCK for date in _USUAL_DATES)


@dataclass(frozen=True)
class Format:
    pattern: str
    # The directive that each group of the pattern stands for.
    groups: str


@cache
def compile_format(notation: str) -> Format:
    pattern, groups = "", ""
    tokens = re.findall(r"%.?|[^%]", notation, flags=re.DOTALL)
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token == ANY_CLOCK:
            pattern, groups = pattern + _CLOCK, groups + _CLOCK_GROUPS
        elif token[1:] in _DIRECTIVES:
            # With nothing between two numbers, only their full width tells where one ends.
            crowded = token[1] in "mdHIMS" and any(near[1:] in tuple("YymdHIMS") for near in (before, after))
            pattern += _DIRECTIVES[token[1]].replace("?", "") if crowded else _DIRECTIVES[token[1]]
            groups += token[1]
        elif token == "%%" or token[0] != "%":
            pattern += f"\\{token}" if token in "\\.^$|?*+()[]{}" else token[-1]
        else:
            raise ConfigError(f"The format {notation!r} has {token!r}. Use %{', %'.join(_DIRECTIVES)}.")
    return Format(f"^{pattern}$", groups)


def is_good_share(telling: int, total: int) -> bool:
    """Whether the values that allow one reading alone are enough to decide how the others are read."""
    return telling > 0 and 5 * telling >= total


def may_be_respelled(field: Field) -> bool:
    """Whether a file may spell this field another way, since nothing was declared."""
    if field.type.kind in NUMBERS:
        return field.decimal_mark is None
    return field.type.kind in CALENDAR and field.format is None


def standard_text(text: Sql, field: Field, dialect: Dialect) -> Sql:
    """Respell text by the field's format or decimal mark. Null where it does not follow them."""
    if field.decimal_mark == ",":
        return only_if(fill("NOT :x LIKE '%.%'", x=text), fill("REPLACE(:x, ',', '.')", x=text))
    if field.format is None:
        return text
    if len(choices := formats_in(field.format)) > 1:
        first, *others = (standard_text(text, replace(field, format=one), dialect) for one in choices)
        return exp.Coalesce(this=first, expressions=others)
    format_ = compile_format(field.format)
    found = {
        directive: dialect.call("group", x=text, pattern=format_.pattern, number=number)
        for number, directive in enumerate(format_.groups, start=1)
    }
    pieces: list[Sql | str] = []
    if field.type.kind is not Kind.TIME:
        if not all(found.keys() & set(choice) for choice in ("Yy", "mbB")):
            raise ConfigError(f"The format {field.format!r} of {field.name!r} needs a year and a month.")
        day = _two_digits(found["d"]) if "d" in found else "01"
        pieces += [_year(found), "-", _month(found), "-", day, " "]
    minute, second = (_two_digits(found[unit]) if unit in found else "00" for unit in "MS")
    pieces += [_hour(found), ":", minute, ":", second]
    pieces += [".", found["f"], "0"] if "f" in found else []
    pieces += [found["z"]] if "z" in found else []
    whole = dialect.call("matches", x=text, pattern=format_.pattern[1:-1])
    return only_if(whole, joined(pieces))


def joined(pieces: list[Sql | str]) -> Sql:
    result: Sql = exp.convert(pieces[0])
    for piece in pieces[1:]:
        result = exp.DPipe(this=result, expression=exp.convert(piece))
    return exp.paren(result, copy=False)


def _two_digits(digits: Sql) -> Sql:
    return fill("SUBSTRING('00' || :x, LENGTH(:x) + 1, 2)", x=digits)


def _year(found: dict[str, Sql]) -> Sql:
    if "Y" in found:
        return found["Y"]
    # POSIX puts the turn of the century here.
    return fill("CASE WHEN :y < '69' THEN '20' ELSE '19' END || :y", y=found["y"])


def _month(found: dict[str, Sql]) -> Sql:
    if "m" in found:
        return _two_digits(found["m"])
    name = fill("LOWER(SUBSTRING(:x, 1, 3))", x=found["b" if "b" in found else "B"])
    return _lookup(name, {month[:3]: f"{number:02}" for number, month in enumerate(_MONTHS, start=1)})


def _hour(found: dict[str, Sql]) -> Sql | str:
    if not found.keys() & {"H", "I"}:
        return "00"
    hour = _two_digits(found["H" if "H" in found else "I"])
    if "p" not in found:
        return hour
    clock = {f"{(h - 1) % 12 + 1:02}{'AM' if h < 12 else 'PM'}": f"{h:02}" for h in range(24)}
    half = fill("UPPER(:p)", p=found["p"])
    by_half = _lookup(joined([hour, half]), clock)
    return fill("CASE WHEN :half = '' THEN :hour ELSE :by_half END", half=half, hour=hour, by_half=by_half)


def _lookup(key: Sql, table: dict[str, str]) -> Sql:
    cases = [exp.If(this=exp.convert(word), true=exp.convert(value)) for word, value in table.items()]
    return exp.Case(this=key, ifs=cases)
