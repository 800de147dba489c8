"""Reads the name of a type as some database spells it, in an ODCS or dbt file."""

from __future__ import annotations

import re
from contextlib import suppress

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.type_notation import parse_field
from airflow_provider_drift.model.types import ANY, Field

_RESPELLINGS = [
    (r"^([\w ]*char2?) ?[\[(](\d+)(?: char| byte)?[\])]", r"\1(\2)"),
    (r" (?:character set|collate) .*| zerofill$", ""),
    # MySQL's display width limits nothing.
    (r"^(\w*int|integer)\(\d+\)", r"\1"),
    (r"^(?:bignumeric|bigdecimal)(?=\()", "decimal"),
    (r"^number ?\(\*", "number(38"),
    (r"^timestamp(ntz|ltz)\b", r"timestamp_\1"),
    (r"^timestamp(?: ?\(\d\))? with local time zone$", "timestamptz"),
    (r"^object$", "struct"),
]
_DECIMAL = re.compile(r"(?i)(?:big)?(?:decimal|numeric|number|dec)\b")


def database_field(text: str) -> Field:
    """A field of the type. One that only its database knows takes any value, and is named as unjudged."""
    spelling = text.strip()
    for shape, ours in _RESPELLINGS:
        spelling = re.sub(shape, ours, spelling, flags=re.IGNORECASE)
    # Sizes such as those of float(3,2) and binary(16) do not change what kind of value it is.
    sizeless = spelling if _DECIMAL.match(spelling) else re.sub(r" ?\((?:[\d, ]+|(?i:max))\)", "", spelling)
    for attempt in (spelling, sizeless):
        with suppress(ContractError):
            return parse_field("", attempt)
    return Field("", ANY, unjudged=text.strip())


def is_wide_decimal(field: Field) -> bool:
    return bool(field.unjudged and _DECIMAL.match(field.unjudged) and "(" in field.unjudged)
