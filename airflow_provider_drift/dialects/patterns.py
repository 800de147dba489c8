"""Translates a contract's RE2 pattern for a database's own regular expression engine."""

from __future__ import annotations

import re

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.patterns import class_parts, pattern_parts

# RE2 keeps these to ASCII, and other engines do not.
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r "}
_SAME_ESCAPE = re.compile(r"\\[tnfr!-/:-@\[-`{-~ ]")
_REPEAT = re.compile(r"[*+?]\??|\{(\d+)(?:,(\d*))?\}\??")
# PostgreSQL's limit.
_MOST_REPEATS = 255


def portable(pattern: str, end_of_text: str, *, backtracks: bool) -> str:
    """:param backtracks: the engine may take exponential time over a repeated group."""
    parts = pattern_parts(pattern)
    spelled = []
    for before, part in zip(["", *parts], parts, strict=False):
        is_risky = backtracks and before == ")" and part[0] in "*+{"
        if is_risky or (same := _part(part, end_of_text)) is None:
            what = "a repeated group" if is_risky else part
            raise ConfigError(f"the pattern {pattern!r} has {what}, which it does not match as RE2 does")
        spelled.append(same)
    return "".join(spelled)


def _part(part: str, end_of_text: str) -> str | None:
    known = {".": r"[^\n]", "$": end_of_text, r"\z": end_of_text, r"\A": "^", "{": r"\{", "(?:": "(?:"}
    if part in known:
        return known[part]
    if repeat := _REPEAT.fullmatch(part):
        return part if all(int(bound or 0) <= _MOST_REPEATS for bound in repeat.groups()) else None
    if part.startswith("["):
        members = list(map(_member, class_parts(part)))
        return None if None in members else f"[{''.join(map(str, members))}]"
    if part.startswith("\\") and (members_of := _CLASSES.get(part[1:].lower())):
        return f"[{'^' * part.isupper()}{members_of}]"
    return part if len(part) == 1 or _SAME_ESCAPE.fullmatch(part) else None


def _member(part: str) -> str | None:
    if part in ("[", "]"):
        return f"\\{part}"
    return part if len(part) == 1 or _SAME_ESCAPE.fullmatch(part) else _CLASSES.get(part[1:])
