"""Checks the regular expressions and date formats that a field declares."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import permutations

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.types import CALENDAR, Kind

_ESCAPE = r"\\(?:[pPx]\{[^{}]*\}|[pP][A-Z]|x[0-9A-Fa-f]{2}|[0-7]{2,3}|.)"
_POSIX_CLASS = r"\[:\^?[a-z]+:\]"
_CLASS_PART = re.compile(rf"{_POSIX_CLASS}|{_ESCAPE}|.", re.DOTALL)
_PART = re.compile(
    rf"""\\Q.*?(?:\\E|\Z) | {_ESCAPE}
    | \[\^?+\]?+(?:{_POSIX_CLASS}|\\.|[^\]\\])*+\]
    | \(\?(?:P?<\w+>|[imsU]*(?:-[imsU]+)?[:)]|<[=!]|P=|.)
    | (?:[*+?]|\{{(?:\d+(?:,\d*)?|,\d+)\}})[?+]?
    | .""",
    re.DOTALL | re.VERBOSE | re.ASCII,
)
_NOT_IN_RE2 = {
    r"\(\?[=!]": "a look-ahead",
    r"\(\?<[=!]": "a look-behind",
    r"\(\?P=|\\[1-9kg]|\\[1-7][89]": "a back-reference",
    r"\(\?>": "an atomic group",
    r"\(\?\(": "a conditional group",
    r"\(\?[^:)]": "a kind of group or flag",
    r"(?:[*+?]|\{.*\})\+": "a possessive repeat",
    r"\{,\d+\}\??": "a repeat without its lower bound",
    r"\{(?:\d*,)?(?!1000\b)\d{4,}(?:,\d*)?\}\??": "a repeat above 1000",
    r"\\Z": r"an anchor (write \z)",
    r"\\[uU]": r"an escape (write \x{20AC})",
    r"\\[^\W_0AbBzdDsSwWafnrtv]": "an escape",
}
_REFUSED = [(re.compile(shape), what) for shape, what in _NOT_IN_RE2.items()]
DIRECTIVES = "YymdbBHIpMSfz%"
# Not strptime's: it separates the formats of a source that has several.
OR = "%|"
_MEANINGS = {"y": "Y", "b": "m", "B": "m", "I": "H"}


def pattern_parts(pattern: str) -> list[str]:
    """Split an expression into escapes, character classes, group openings, repeats and single characters."""
    return _PART.findall(pattern)


def class_parts(character_class: str) -> list[str]:
    """Split what stands between a character class's brackets."""
    return _CLASS_PART.findall(character_class[1:-1])


def check_pattern(pattern: str) -> None:
    """Refuse, by name, what RE2 lacks. RE2 itself has the last word when the contract is loaded."""
    outline = []
    for part in pattern_parts(pattern):
        is_class = part.startswith("[") and len(part) > 1
        for piece in class_parts(part) if is_class else [part]:
            for shape, what in _REFUSED:
                if shape.fullmatch(piece):
                    raise ContractError(
                        f"the pattern {pattern!r} has {piece}, {what} that RE2 expressions do not have."
                    )
        outline.append(_outlined(part))
    try:
        re.compile("".join(outline))
    except (re.error, RecursionError, OverflowError) as error:
        raise ContractError(
            f"the pattern {pattern!r} is malformed: {getattr(error, 'msg', error)}."
        ) from None


def _outlined(part: str) -> str:
    """Keep only grouping and repeats, on which Python's syntax and RE2's agree."""
    if part.startswith("(?"):
        return "x" if part.endswith(")") else "(?:"
    return part if part[0] in "()|*+?{" or part in ("[", "\\") else "x"


def check_format(spelling: str, kind: Kind) -> None:
    """Refuse a strptime format that some engine lacks, or that cannot yield the type without loss."""
    for one in (choices := formats_in(spelling)):
        used = [letter for letter in re.findall(r"%(.?)", one, re.DOTALL) if letter != "%"]
        if problem := _format_problem(used, kind):
            raise ContractError(f"the format {one!r} {problem}.")
    for one, other in permutations(choices, 2):
        if text := _read_differently(one, other):
            raise ContractError(f"the formats {one!r} and {other!r} would read {text!r} differently.")


def formats_in(spelling: str) -> list[str]:
    """The formats that a value may choose from."""
    return re.findall(r"(?:\A|%\|)((?:%[^|]|%\Z|[^%])*)", spelling)


def _read_differently(one: str, other: str) -> str | None:
    # Each part of these could be taken for any other.
    for moment in (datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC), datetime(1011, 12, 10, 9, 8, 7, tzinfo=UTC)):
        with suppress(ValueError):
            text = moment.strftime(one)
            if datetime.strptime(text, one) != datetime.strptime(text, other):
                return text
    return None


def _format_problem(used: list[str], kind: Kind) -> str | None:
    if unknown := [letter for letter in used if not letter or letter not in DIRECTIVES]:
        return f"has %{unknown[0]}. Use only {' '.join(f'%{letter}' for letter in DIRECTIVES)}"
    parts = Counter(_MEANINGS.get(letter, letter) for letter in used)
    possible = {Kind.DATE: "Ymd", Kind.TIME: "HpMSf", Kind.TIMESTAMP: "YmdHpMSf"}.get(kind, DIRECTIVES)
    if foreign := [letter for letter in used if _MEANINGS.get(letter, letter) not in possible]:
        return f"has %{foreign[0]}, for which a {kind} has no place"
    if kind in CALENDAR and "Y" not in parts:
        return "has no year. Write it in strptime's notation, such as '%d/%m/%Y'"
    if kind is Kind.TIME and "H" not in parts:
        return "has no hour. Write it in strptime's notation, such as '%H:%M'"
    if max(parts.values()) > 1:
        return "gives one part twice"
    if ("I" in used) != ("p" in used):
        return "needs %I and %p together"
    if kind is Kind.TIMESTAMPTZ and "z" not in parts:
        return "has no %z. For times without a zone, use the type timestamp or datetime"
    return None
