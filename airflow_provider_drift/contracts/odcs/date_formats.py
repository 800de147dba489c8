"""ODCS spells date formats as Java does, and we as strptime does."""

import re

from airflow_provider_drift.model.errors import ContractError

# The first spelling is the one we write. YYYY and DD mean other things in Java, but never in a contract.
_SPELLINGS = {
    "%Y": ["yyyy", "uuuu", "YYYY", "y"],
    "%y": ["yy", "uu", "YY"],
    "%m": ["MM", "M"],
    "%b": ["MMM"],
    "%B": ["MMMM"],
    "%d": ["dd", "d", "DD"],
    "%H": ["HH", "H"],
    "%I": ["hh", "h"],
    "%p": ["a"],
    "%M": ["mm", "m"],
    "%S": ["ss", "s"],
    "%f": ["S" * digits for digits in range(6, 0, -1)],
    "%z": ["XXX", "XX", "X", "xxx", "xx", "x", "Z", "ZZ", "ZZZ", "ZZZZZ"],
}
_DIRECTIVES = {java: directive for directive, spellings in _SPELLINGS.items() for java in spellings}
_JAVA_PART = re.compile(r"''|'(?:[^']|'')++'|([A-Za-z])\1*|.", re.DOTALL)


def from_java(java: str) -> str:
    if re.search(r"%[A-Za-z]", java) and not re.search(r"yy|uu|YY|HH|hh", java):
        return java
    parts = []
    for part in _JAVA_PART.finditer(java):
        text = part[0]
        if text in _DIRECTIVES:
            parts.append(_DIRECTIVES[text])
        elif part[1] or text in "'[]":
            raise ContractError(f"the format {java!r} has {text}, which we cannot read.")
        else:
            literal = text[1:-1] if text.startswith("'") and text != "''" else text
            parts.append(literal.replace("''", "'").replace("%", "%%"))
    return "".join(parts)


def to_java(spelling: str) -> str:
    parts = []
    for part in re.findall(r"(?:%%|[^%])+|%.", spelling, re.DOTALL):
        if part in _SPELLINGS:
            parts.append(_SPELLINGS[part][0])
            continue
        literal = part.replace("%%", "%").replace("'", "''")
        # Leading apostrophes stay outside the quotes, where Java reads a pair as one.
        rest = literal.lstrip("'")
        needs_quotes = re.search(r"[A-Za-z\[\]{}#]", rest)
        parts.append(f"{literal.removesuffix(rest)}'{rest}'" if needs_quotes else literal)
    return "".join(parts)
