"""How text spells a value of each type.

The expressions decide alone, leap years included, because some engines raise an error on an impossible date
and others invent one. They use only what RE2, PCRE, Java and PostgreSQL share.
"""

from __future__ import annotations

from airflow_provider_drift.model.types import DataType, Kind

PADDING = " \t\u00a0"
TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")

_YEAR = "(?:[0-9]{3}[1-9]|[0-9]{2}[1-9]0|[0-9][1-9]00|[1-9]000)"
_LEAP_YEAR = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)"
_MONTH_DAY = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
DATE = f"(?:{_YEAR}-{_MONTH_DAY}|{_LEAP_YEAR}-02-29)"
_HOUR = "(?:[01][0-9]|2[0-3])"
_SECONDS = "(?::[0-5][0-9](?:[.][0-9]{1,6}0*)?)?"
TIME = f"{_HOUR}:[0-5][0-9]{_SECONDS}"
_CLOCK = f"[Tt ]{_HOUR}(?::[0-5][0-9]{_SECONDS})?"
_MIDNIGHT = "[Tt ]00(?::00(?::00(?:[.]0+)?)?)?"
_UTC = " ?(?:[Zz]|UTC|[+-]00(?::?00)?)"
ZONE = f" ?(?:[Zz]|UTC|[+-]{_HOUR}(?::?[0-5][0-9])?)"
# The groups of any valid instant: its local time, and the sign, hours and minutes of its offset.
INSTANT_PARTS = "^([0-9-]{10}(?:[Tt ][0-9:.]+)?) ?(?:[Zz]|UTC|([+-])([0-9]{2}):?([0-9]*))?$"

HYPHENATED_UUID = "-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12))
_BARE_UUID = f"(?:{HYPHENATED_UUID}|[0-9a-fA-F]{{32}})"
PLAIN_NUMBER = "[+-]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]{1,3}"
NUMBER = f"{PLAIN_NUMBER}(?:{_EXPONENT})?"
WITH_EXPONENT = f"^{PLAIN_NUMBER}{_EXPONENT}$"
# The groups of a number with an exponent: its sign, its digits before and after the point, and the exponent.
EXPONENT_PARTS = "^([+-]?)([0-9]*)(?:[.]([0-9]*))?[eE]([+-]?[0-9]{1,3})$"
NOT_FINITE = "NaN|-?Infinity"
# As PostgreSQL exports bytes.
HEX = r"\\x(?:[0-9a-fA-F]{2})*"
ZERO = "[+-]?[0.]+(?:[eE].*)?"

_PATTERNS = {
    Kind.FLOAT: NUMBER,
    Kind.DOUBLE: NUMBER,
    Kind.UUID: f"(?:urn:uuid:)?{_BARE_UUID}|[{{]{_BARE_UUID}[}}]",
    Kind.DATE: f"{DATE}(?:{_MIDNIGHT}(?:{_UTC})?)?",
    Kind.TIME: TIME,
    # A column without zones cannot keep an offset.
    Kind.TIMESTAMP: f"{DATE}(?:{_CLOCK}(?:{_UTC})?)?",
    Kind.TIMESTAMPTZ: f"{DATE}{_CLOCK}{ZONE}",
    Kind.DATETIME: f"{DATE}(?:{_CLOCK}(?:{ZONE})?)?",
}


def pattern_of(type_: DataType) -> str:
    """The pattern for valid text of a type. It does not test the range of integers and floats."""
    if type_.kind in _PATTERNS:
        return _PATTERNS[type_.kind]
    if type_.kind is not Kind.DECIMAL:
        return "[+-]?0*[0-9]{1,20}(?:[.]0*)?"
    whole, scale = type_.digits
    before = f"0*[0-9]{{1,{whole}}}" if whole else "0+"
    after = f"[0-9]{{1,{scale}}}0*" if scale else "0+"
    return f"[+-]?(?:{before}(?:[.](?:{after})?)?|[.]{after})"
