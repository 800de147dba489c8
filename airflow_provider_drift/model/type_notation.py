"""Reads and writes declarations such as ``decimal(8,2) not null >= 0``."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeVar

from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.field_rules import UNSTATED, check_depth, checked
from airflow_provider_drift.model.types import (
    BIGINT,
    BOUNDS,
    CONTAINERS,
    DOUBLE,
    INSTANTS,
    NUMBERS,
    STRING,
    TEMPORAL,
    DataType,
    Field,
    Kind,
)

# int2, int4 and int8 count bytes, as in PostgreSQL and DuckDB. int16, int32 and int64 count bits.
_ALIASES = {
    Kind.TINYINT: "int1, byte",
    Kind.SMALLINT: "int2, int16, short, smallserial",
    Kind.INT: "integer, int4, int32, serial",
    Kind.BIGINT: "int8, int64, long, bigserial",
    Kind.UBIGINT: "uint64, bigint unsigned",
    Kind.FLOAT: "real, float4, float32",
    Kind.DOUBLE: "double precision, float8, float64",
    Kind.DECIMAL: "numeric, dec, number",
    Kind.BOOLEAN: "bool",
    Kind.VARCHAR: "character varying, char, character, nchar, nvarchar, varchar2, nvarchar2, bpchar",
    Kind.STRING: "text, str, utf8, clob, longtext, mediumtext",
    Kind.UUID: "uniqueidentifier",
    Kind.BINARY: "bytes, bytea, blob, varbinary",
    Kind.TIME: "time without time zone",
    Kind.TIMESTAMP: "timestamp without time zone, timestamp_ntz, datetime2",
    Kind.TIMESTAMPTZ: "timestamp with time zone, timestamp_tz, timestamp_ltz, datetimeoffset",
    Kind.LIST: "array",
    Kind.STRUCT: "record",
    Kind.JSON: "jsonb, variant",
}
TYPE_NAMES = {kind.value: kind for kind in Kind} | {
    name: kind for kind, names in _ALIASES.items() for name in names.split(", ")
}
# The smallest kind that holds an unsigned integer of so many bits. Bounds do the rest.
UNSIGNED_KINDS = {8: Kind.SMALLINT, 16: Kind.INT, 32: Kind.BIGINT}
UNSIGNED_BITS = {
    name: bits
    for bits, names in {
        8: "uint8, utinyint, tinyint unsigned",
        16: "uint16, usmallint, smallint unsigned",
        32: "uint32, uinteger, int unsigned, integer unsigned",
    }.items()
    for name in names.split(", ")
}
T = TypeVar("T")
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*+') | (?P<name>"(?:[^"]|"")*+") | (?P<number>[+-]?\.?[0-9][\w.+-]*)
    | (?P<word>\w+) | (?P<sign>[<>]=|\S)""",
    re.VERBOSE,
)
_FLAGS = {
    "not null": ("required", True),
    "required": ("required", True),
    "null": ("required", False),
    "nullable": ("required", False),
    "present": ("present", True),
    "omittable": ("present", False),
    "unique": ("unique", True),
    "sensitive": ("sensitive", True),
    "generated": ("generated", True),
    "closed": ("closed", True),
    "open": ("closed", False),
}
_SIGNS = {">=": "minimum", "<=": "maximum", ">": "exclusive_minimum", "<": "exclusive_maximum"}
_VALUED = {"min": "minimum", "max": "maximum"} | {
    option: option
    for option in (
        *BOUNDS,
        "multiple_of",
        "pattern",
        "format",
        "decimal_mark",
        "description",
        "default",
        "native",
        "unjudged",
    )
}
_LENGTHS = {
    "min_length": ["min_length"],
    "max_length": ["max_length"],
    "length": ["min_length", "max_length"],
}
_RULE_WORDS = [*_FLAGS, *_VALUED, *_LENGTHS, "between", "in", "aliases"]
_OPTIONS = [option.name for option in fields(Field) if option.name != "name"]
_SIGN_OF_RULE = {rule: sign for sign, rule in _SIGNS.items()}
_WORD_OF_FLAG = {
    ("required", True): "not null",
    ("present", True): "present",
    ("present", False): "omittable",
    ("unique", True): "unique",
    ("sensitive", True): "sensitive",
    ("generated", True): "generated",
    ("closed", True): "closed",
    ("closed", False): "open",
}


def parse_type(text: str) -> DataType:
    """Read a type. Rules may stand only inside it, as in ``list<int not null>``."""
    field = parse_field("value", text)
    if field != Field("value", field.type):
        raise ContractError(f"{text!r} holds rules, and only a type can stand here.")
    return field.type


def parse_field(name: str, declaration: Any) -> Field:
    """Read a field from text, from a dict of ``Field`` options with a ``"type"``, or from a field or type."""
    options: dict[str, Any] = {}
    if isinstance(declaration, Mapping):
        options = dict(declaration)
        if "type" not in options:
            raise ContractError(
                f"Field {name!r}: a dict of options needs a 'type'. Nest fields with dotted names."
            )
        if unknown := [option for option in options if option not in _OPTIONS]:
            hint = suggest("allowed" if unknown[0] == "enum" else unknown[0], _OPTIONS)
            raise ContractError(f"Field {name!r}: unknown option {unknown[0]!r}. {hint}")
        declaration = options.pop("type")
    if isinstance(declaration, str):
        field = _Parser(str(name), declaration).whole()
    elif isinstance(declaration, DataType):
        field = Field(name, declaration)
    elif isinstance(declaration, Field):
        field = declaration
    else:
        raise ContractError(f"Field {name!r}: write its type as text, such as 'bigint', not {declaration!r}.")
    if not isinstance(declaration, Field):
        for option, value in options.items():
            if getattr(field, option) not in (None, False, (), value):
                raise ContractError(f"Field {name!r}: {option} is given twice.")
    return checked(replace(field, name=name, **options))


class _Token(NamedTuple):
    kind: str
    text: str

    @property
    def value(self) -> str:
        if self.kind not in ("text", "name"):
            return self.text
        return self.text[1:-1].replace(self.text[0] * 2, self.text[0])


_END = _Token("end", "")


class _Parser:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.tokens = [_Token(found.lastgroup or "", found[0]) for found in _TOKEN.finditer(text)]
        self.position = 0

    def whole(self) -> Field:
        field = self.field(self.name, depth=1)
        if self.peek() is not _END:
            raise self.unexpected("a rule")
        return field

    def error(self, problem: str) -> ContractError:
        shown = self.text if len(self.text) <= 120 else f"{self.text[:117]}..."
        return ContractError(f"Field {self.name!r}, declared as {shown!r}: {problem}")

    def unexpected(self, wanted: str) -> ContractError:
        found = self.peek().text
        if found in ("'", '"'):
            return self.error("a quote is not closed.")
        return self.error(f"expected {wanted}, found {repr(found) if found else 'the end'}.")

    def peek(self, ahead: int = 0) -> _Token:
        at = self.position + ahead
        return self.tokens[at] if at < len(self.tokens) else _END

    def take(self, wanted: str, *kinds: str) -> _Token:
        if self.peek().kind not in kinds:
            raise self.unexpected(wanted)
        self.position += 1
        return self.peek(-1)

    def accept(self, phrase: str) -> bool:
        words = phrase.split()
        if any(self.peek(ahead).text.lower() != word for ahead, word in enumerate(words)):
            return False
        self.position += len(words)
        return True

    def expect(self, phrase: str) -> None:
        if not self.accept(phrase):
            raise self.unexpected(repr(phrase))

    def phrase(self, known: Mapping[str, Any]) -> str | None:
        """Take the longest run of words that is known."""
        for count in (4, 3, 2, 1):
            words = " ".join(self.peek(ahead).text.lower() for ahead in range(count))
            if words in known:
                self.position += count
                return words
        return None

    def several(self, one: Callable[[], T], closing: str) -> list[T]:
        found = [one()]
        while self.accept(","):
            found.append(one())
        self.expect(closing)
        return found

    def literal(self) -> _Token:
        if self.peek().text.lower() in ("true", "false"):
            return self.take("a value", "word")
        return self.take("a number or a value in quotes", "text", "name", "number")

    def count(self) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", self.peek().text):
            raise self.unexpected("a whole number")
        return int(self.take("a whole number", "number").text)

    def field(self, name: str, depth: int) -> Field:
        check_depth(depth, self.name)
        declared, options = self.type(depth)
        while self.accept("[ ]"):
            depth += 1
            check_depth(depth, self.name)
            declared, options = DataType(Kind.LIST, fields=(Field("item", declared, **options),)), {}
        stated: dict[str, Any] = {}
        while rule := self.rule():
            if twice := [option for option in rule if option in stated or option in options]:
                raise self.error(f"{twice[0]} is given twice.")
            stated |= rule
        return Field(name, declared, **options, **stated)

    def type(self, depth: int) -> tuple[DataType, dict[str, Any]]:
        """Return the type, and the rules that its name implies."""
        if self.accept("enum"):
            self.expect("(")
            values = self.several(self.literal, ")")
            is_numeric = all(value.kind == "number" for value in values)
            return BIGINT if is_numeric else STRING, {"allowed": [value.value for value in values]}
        if unsigned := self.phrase(UNSIGNED_BITS):
            bits = UNSIGNED_BITS[unsigned]
            return DataType(UNSIGNED_KINDS[bits]), {"minimum": "0", "maximum": str(2**bits - 1)}
        name = self.phrase(TYPE_NAMES)
        if name is None:
            word = self.take("a type", "word").text
            raise self.error(f"unknown type {word!r}. {suggest(word.lower(), [*TYPE_NAMES, 'enum'])}")
        if TYPE_NAMES[name] in CONTAINERS:
            return self.container(TYPE_NAMES[name], depth), {}
        return self.scalar(name), {}

    def scalar(self, name: str) -> DataType:
        kind = TYPE_NAMES[name]
        if kind is Kind.VARCHAR and self.accept("( max )"):
            return STRING
        sizes = self.several(self.count, ")") if self.accept("(") else []
        if not sizes:
            return STRING if kind is Kind.VARCHAR else DOUBLE if name == "number" else DataType(kind)
        if kind is Kind.DECIMAL and len(sizes) <= 2:
            return DataType(kind, precision=sizes[0], scale=[*sizes, 0][1])
        if len(sizes) == 1:
            if kind is Kind.VARCHAR or name == "string":
                return DataType(Kind.VARCHAR, length=sizes[0])
            if name == "float" and 1 <= sizes[0] <= 53:
                return DataType(kind) if sizes[0] <= 24 else DOUBLE
            if (kind in INSTANTS or kind is Kind.TIME) and sizes[0] <= 9:
                if name == "timestamp" and self.accept("with time zone"):
                    return DataType(Kind.TIMESTAMPTZ)
                self.accept("without time zone")
                return DataType(kind)
        raise self.error(f"{name} does not take the size ({','.join(map(str, sizes))}).")

    def container(self, kind: Kind, depth: int) -> DataType:
        closing = ">" if self.accept("<") else ")" if self.accept("(") else None
        if closing is None:
            inside = list(UNSTATED.get(kind, ()))
        elif kind is Kind.STRUCT:
            inside = self.several(lambda: self.member(depth + 1), closing)
        else:
            inside = self.several(lambda: self.field(self.name, depth + 1), closing)
        return DataType(kind, fields=tuple(inside))

    def member(self, depth: int) -> Field:
        name = self.take("the name of a member", "word", "number", "name", "text").value
        self.accept(":")
        return self.field(name, depth)

    def rule(self) -> dict[str, Any]:
        """Return the options that the next rule sets, or nothing where the field ends."""
        sign, after = self.peek().text, self.peek(1)
        # A ">" that no value follows closes a list, map or struct.
        if sign in _SIGNS and (sign != ">" or after.kind in ("number", "text", "name")):
            self.position += 1
            return {_SIGNS[sign]: self.literal().value}
        if self.peek().kind != "word":
            return {}
        if self.accept("default null"):
            return {"default": None}
        if word := self.phrase(_FLAGS):
            return dict([_FLAGS[word]])
        if word := self.phrase(_VALUED):
            return {_VALUED[word]: self.literal().value}
        if word := self.phrase(_LENGTHS):
            return dict.fromkeys(_LENGTHS[word], self.count())
        if self.accept("between"):
            lowest = self.literal().value
            self.expect("and")
            return {"minimum": lowest, "maximum": self.literal().value}
        if self.accept("in"):
            self.expect("(")
            return {"allowed": [value.value for value in self.several(self.literal, ")")]}
        if self.accept("aliases"):
            self.expect("(")
            return {"aliases": tuple(name.value for name in self.several(self.literal, ")"))}
        if self.accept("primary key"):
            raise self.error("name the key with Contract(..., primary_key=...), or write 'not null unique'.")
        if self.accept("with time zone"):
            raise self.error("only a timestamp can have a time zone.")
        raise self.error(f"unknown rule {sign!r}. {suggest(sign.lower(), _RULE_WORDS)}")


def spell_field(field: Field) -> str:
    """Spell the type and every rule, but not the name."""
    rules, words = field.rules, [spell_type(field.type)]
    is_bare = field.type.kind in NUMBERS | {Kind.BOOLEAN}
    allowed = ",".join(value if is_bare else _quoted(value) for value in rules.pop("allowed", ()))
    if allowed:
        words = [f"enum({allowed})"] if field.type.kind is Kind.STRING else [*words, f"in ({allowed})"]
    words += [word for (option, value), word in _WORD_OF_FLAG.items() if getattr(field, option) is value]
    for rule, value in rules.items():
        is_text = rule in ("pattern", "decimal_mark", "native") or field.type.kind in TEMPORAL
        words.append(f"{_SIGN_OF_RULE.get(rule, rule)} {_quoted(value) if is_text else value}")
    if field.default is not None:
        words.append(f"default {field.default if is_bare else _quoted(field.default)}")
    if field.aliases:
        words.append(f"aliases ({', '.join(map(_quoted, field.aliases))})")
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
