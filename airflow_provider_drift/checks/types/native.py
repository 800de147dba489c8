"""Extra rules of a database's own types, such as the form of an ``inet`` or an ``interval``.

The patterns match a value's standard text, and use only what RE2, PCRE and PostgreSQL share.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache

from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import DataType, Field, Kind

# PostgreSQL's decimal without a precision, which takes more digits than ours.
UNBOUNDED = "numeric"
# Follows the name of MariaDB's TIME, which may be negative or longer than a day.
AS_DURATION = " as a duration"
# Follows the name of text whose unique key ignores case and trailing spaces.
IN_ANY_CASE = " in any case"
WITHOUT_NUL = r"[^\x00]*"


@dataclass(frozen=True)
class Demand:
    """:param fraction: the digits of a second that it keeps."""

    reason: str
    patterns: tuple[str, ...] = ()
    max_bytes: int | None = None
    fraction: int | None = None


def _words(words: str) -> str:
    return "(?:{})".format(re.sub("[a-z]", lambda letter: f"[{letter[0].upper()}{letter[0]}]", words))


def _interval() -> str:
    """Each unit once, from the largest down, or ISO 8601."""

    def amount(unit: str, digits: int) -> str:
        return f"(?:(?:[+-] *)?(?:[0-9]{{1,{digits}}}(?:[.][0-9]{{0,6}}0*)?|[.][0-9]{{1,6}}){unit})?"

    def spelled(*units: tuple[str, int]) -> str:
        return "".join(amount(f" *{_words(unit)}[ ,]*", digits) for unit, digits in units)

    years = spelled(
        ("mils?|millenni(?:um|a)", 5),
        ("c|cent|centur(?:y|ies)", 6),
        ("decs?|decades?", 7),
        ("y|yrs?|years?", 8),
        ("mons?|months?", 9),
    )
    days = spelled(("w|weeks?", 8), ("d|days?", 9))
    times = spelled(
        ("h|hrs?|hours?", 9),
        ("m|mins?|minutes?", 11),
        ("s|secs?|seconds?", 12),
        ("ms|msecs?|milliseconds?", 15),
        ("us|usecs?|microseconds?", 18),
    )
    clock = "[+-]?[0-9]{1,9}:[0-5]?[0-9](?::[0-5]?[0-9](?:[.][0-9]{1,6}0*)?)? *"
    months = "[+-]?[0-9]{1,8}-(?:0?[0-9]|1[01])(?: +|$)"
    rest = f"{days}(?:{times}|{clock})|[+-]?[0-9]{{1,9}} +{clock}"
    iso = [amount(unit, 8 if unit in "YW" else 9).replace("[+-] *", "-") for unit in "YMWDHMS"]
    return (
        f" *@? *(?:{months}|{years})(?:{rest}){_words('ago')}? *|{amount('', 12)}"
        f"|P{''.join(iso[:4])}(?:T{''.join(iso[4:])})?"
        "|P[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"
    )


_HEX = "[0-9a-fA-F]"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = f"{_OCTET}(?:[.]{_OCTET}){{3}}"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    spellings = [f"(?:{group}:){{6}}(?:{group}:{group}|{_IPV4})"]
    for before in range(8):
        room = 7 - before
        tails = [f"(?:{group}:){{0,{room - 1}}}{group}"] * (room > 0)
        tails += [f"(?:{group}:){{0,{room - 2}}}{_IPV4}"] * (room > 1)
        spellings.append(":".join([group] * before) + "::" + (f"(?:{'|'.join(tails)})?" if tails else ""))
    return f"(?:{'|'.join(spellings)})"


def _ipv4_network() -> str:
    """No bit is set beyond the mask."""
    spellings = [f"{_OCTET}(?:[.]{_OCTET}){{0,3}}", f"{_IPV4}/32"]
    for length in range(32):
        whole, bits = divmod(length, 8)
        last = "|".join(map(str, range(0, 256, 2 ** (8 - bits))))
        spellings.append(f"(?:{_OCTET}[.]){{{whole}}}(?:{last})(?:[.]0){{0,{3 - whole}}}/{length}")
        spellings += [f"{_OCTET}(?:[.]{_OCTET}){{{whole - 1}}}/{length}"] * (whole > 0 and not bits)
    return "|".join(spellings)


def _groups(digits: int, count: int, marks: str) -> str:
    return "|".join(f"{_HEX}{{{digits}}}(?:[{mark}]{_HEX}{{{digits}}}){{{count - 1}}}" for mark in marks)


_IPV6_MASKED = f"{_ipv6()}(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?"
_CENTS = "(?:(?:[1-8]?[0-9]{1,16}|[0-9]{1,3}(?:,[0-9]{3}){1,4})(?:[.][0-9]{0,2}0*)?|[.][0-9]{1,2}0*)"
_PATTERNS = {
    "interval": (_interval(), "[^0-9]*[0-9].*"),
    "inet": (f"{_IPV4}(?:/(?:3[0-2]|[12]?[0-9]))?|{_IPV6_MASKED}",),
    "cidr": (f"{_ipv4_network()}|{_IPV6_MASKED}",),
    "inet4": (_IPV4,),
    "inet6": (f"{_ipv6()}|{_IPV4}|{_HEX}{{32}}",),
    "macaddr": (f"{_groups(2, 6, ':-')}|{_groups(6, 2, ':-')}|{_groups(4, 3, '.-')}|{_HEX}{{12}}",),
    "macaddr8": ("|".join(f"{_HEX}{{2}}(?:[{m}]?{_HEX}{{2}}){{{n}}}" for m in ":.-" for n in (5, 7)),),
    "money": (f" *(?:(?:[+-]?[$]?|[$][+-]){_CENTS}|[(][$]?{_CENTS}[)]) *",),
    "bit varying": (f"[bB]?[01]*|[xX]{_HEX}*",),
    "time with time zone": (f"(?:{grammar.pattern_of(DataType(Kind.TIME))})(?:{grammar.ZONE})?",),
    "range": (rf" *(?:{_words('empty')}|[(\[][^,]*,[^,]*[)\]]) *",),
    "year": ("0|190[1-9]|19[1-9][0-9]|20[0-9]{2}|21[0-4][0-9]|215[0-5]",),
    # These are judged elsewhere, or only compared in a way of their own.
    **dict.fromkeys((UNBOUNDED, "json", "jsonb", "tinyint(1)"), ()),
}
# MariaDB's latin1 is Windows' code page, with its five gaps filled.
_CP1252 = bytes(range(0x80, 0xA0)).decode("cp1252", errors="ignore")
CHARACTER_SETS = {
    "utf8mb4": (),
    **dict.fromkeys(("utf8", "utf8mb3"), ("[^\U00010000-\U0010ffff]*",)),
    "ascii": ("[^\x80-\U0010ffff]*",),
    "latin1": (rf"[\x00-\x7f{_CP1252}" + "\x81\x8d\x8f\x90\x9d\xa0-\xff]*",),
}
TEXT_BYTES = {"tinytext": 2**8 - 1, "text": 2**16 - 1, "mediumtext": 2**24 - 1}
# PostgreSQL shortens these without an error.
_CUT_TO_BYTES = {"name": 63, '"char"': 1}
_ESCAPED = {"''": "'", "\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\0": "\0"}


@cache
def demand_of(native: str) -> Demand:
    """:param native: as the database spells the type."""
    native = native.removesuffix(IN_ANY_CASE)
    invalid = f"not a valid {native}"
    if native.startswith("set("):
        member = f"(?:{'|'.join(map(re.escape, labels_of(native)))})"
        return Demand(invalid, (f"(?:{member}(?:,{member})*)?",))
    name, _, characters = native.partition(" character set ")
    if characters in CHARACTER_SETS:
        patterns, room = CHARACTER_SETS[characters], TEXT_BYTES.get(name)
        # In the other sets a character is one byte, so ``max_length`` tells.
        room = room if characters.startswith("utf8") else None
        faults = [f"over {room:,} bytes" if room else "", f"not in {characters}" if patterns else ""]
        return Demand(f"{' or '.join(filter(None, faults))}, which the column refuses", patterns, room)
    if native in ("text", "bpchar"):
        return Demand("text with a NUL character, which PostgreSQL refuses", (WITHOUT_NUL,))
    if room := _CUT_TO_BYTES.get(native):
        return Demand(f"longer than {native} keeps", (WITHOUT_NUL,), room)
    if (known := "range" if native.endswith("range") else native) in _PATTERNS:
        return Demand(invalid, _PATTERNS[known])
    name, sizes = native.partition("(")[0], [int(size) for size in re.findall("[0-9]+", native)]
    if name in ("time", "timestamp", "datetime") and sizes:
        kept = f"[^.]*(?:[.][0-9]{{0,{sizes[0]}}}0*Z?)?"
        return Demand(f"finer than {name}({sizes[0]}) keeps", (kept,), fraction=sizes[0])
    if name in ("bit", "bit varying") and sizes:
        return Demand(invalid, (f"[bB]?[01]{{{sizes[0] if name == 'bit' else 0},{sizes[0]}}}",))
    if name in ("numeric", "decimal") and len(sizes) == 2:
        digits = grammar.pattern_of(DataType(Kind.DECIMAL, precision=sizes[0], scale=sizes[1]))
        return Demand(invalid, (f" *{digits} *",))
    raise ConfigError(f"The native type {native!r} cannot be judged.")


def labels_of(type_name: str) -> tuple[str, ...]:
    """The labels of an enum or a set, from its type's name in MariaDB."""
    quoted = re.findall(r"'((?:[^']|'')*)'", type_name)
    return tuple(re.sub(r"''|\\[\\nr0]", lambda escape: _ESCAPED[escape[0]], label) for label in quoted)


def as_written(field: Field) -> Field:
    """An output keeps only the digits of our own decimal, so it must refuse a number with more."""
    return replace(field, native=None) if field.native == UNBOUNDED else field
