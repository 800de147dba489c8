"""Write a field as the declaration that ``parse_field`` reads back."""

from __future__ import annotations

import re

from airflow_provider_drift.model.types import NUMBERS, TEMPORAL, DataType, Field, Kind

_SIGNS = {"minimum": ">=", "maximum": "<=", "exclusive_minimum": ">", "exclusive_maximum": "<"}
_FLAGS = {
    ("required", True): "not null",
    ("present", True): "present",
    ("present", False): "omittable",
    ("unique", True): "unique",
    ("sensitive", True): "sensitive",
    ("generated", True): "generated",
    ("closed", True): "closed",
    ("closed", False): "open",
}


def spell_field(field: Field) -> str:
    """Spell the type and every rule, but not the name."""
    rules, words = field.rules, [spell_type(field.type)]
    is_bare = field.type.kind in NUMBERS | {Kind.BOOLEAN}
    allowed = ",".join(value if is_bare else _quoted(value) for value in rules.pop("allowed", ()))
    if allowed:
        words = [f"enum({allowed})"] if field.type.kind is Kind.STRING else [*words, f"in ({allowed})"]
    words += [word for (option, value), word in _FLAGS.items() if getattr(field, option) is value]
    for rule, value in rules.items():
        is_text = rule in ("pattern", "decimal_mark", "native") or field.type.kind in TEMPORAL
        words.append(f"{_SIGNS.get(rule, rule)} {_quoted(value) if is_text else value}")
    if field.default is not None:
        words.append(f"default {field.default if is_bare else _quoted(field.default)}")
    for option in ("unjudged", "description"):
        if (text := getattr(field, option)) is not None:
            words.append(f"{option} {_quoted(text)}")
    return " ".join(words)


def spell_type(declared: DataType) -> str:
    """Spell a type with the rules of the fields inside it, which ``str`` leaves out."""
    if not declared.fields:
        return str(declared)
    inside = [spell_field(child) for child in declared.fields]
    if declared.kind is Kind.STRUCT:
        inside = [
            f"{_name(member.name)}: {text}" for member, text in zip(declared.fields, inside, strict=True)
        ]
    return f"{declared.kind}<{', '.join(inside)}>"


def _name(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else _quoted(name, '"')


def _quoted(text: str, quote: str = "'") -> str:
    return f"{quote}{text.replace(quote, quote * 2)}{quote}"
