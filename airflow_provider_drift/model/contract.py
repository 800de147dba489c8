"""``Contract``: the fields, keys and relationships that a source is expected to have."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import cached_property
from importlib import import_module
from typing import Any, cast

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.field_rules import UNSTATED, check_aliases, check_depth, checked
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.rule import Rule, named_rules
from airflow_provider_drift.model.type_notation import parse_field, spell_field
from airflow_provider_drift.model.types import (
    CONTAINERS,
    DataType,
    Field,
    Kind,
    child_path,
    descendants,
    struct_of,
)

_STEP = re.compile(
    r'(?:"((?:[^"]|"")*+)"|((?:(?!\[\]|\{(?:key|value)\})[^."])++))((?:\[\]|\{(?:key|value)\})*)'
)
_INSIDE = {"[]": (Kind.LIST, "item"), "{key}": (Kind.MAP, "key"), "{value}": (Kind.MAP, "value")}


class NoFields(tuple[Field, ...]):
    """The fields of an imported contract that declares none. ``load_contract`` keeps it from any gate."""


@dataclass
class _Node:
    declared: Field | None = None
    children: dict[tuple[Kind, str], _Node] = default(default_factory=dict)


def nest(declarations: Mapping[str, Any]) -> list[Field]:
    """Turn ``{"site.city": ..., "tags[].x": ...}`` into the top-level fields that hold them."""
    root = _Node()
    for path, declaration in declarations.items():
        if not isinstance(path, str):
            raise ContractError(f"The name of a field is text, not {path!r}.")
        steps, node = _steps(path), root
        check_depth(len(steps), path)
        for step in steps:
            node = node.children.setdefault(step, _Node())
        if node.declared is not None:
            raise ContractError(f"{path!r} is declared twice.")
        node.declared = parse_field(path, declaration)
    return [_built(node, name, name) for (_, name), node in root.children.items()]


def _steps(path: str) -> list[tuple[Kind, str]]:
    """Split a path. A heading such as ``No. of items`` or ``Lat.`` is no path, and stays whole."""
    steps, position = [], 0
    while step := _STEP.match(path, position):
        quoted, plain, inside = step.groups()
        if plain and plain != plain.strip():
            break
        steps.append((Kind.STRUCT, plain or quoted.replace('""', '"')))
        steps += [_INSIDE[mark] for mark in re.findall(r"\[\]|\{\w+\}", inside)]
        if step.end() == len(path):
            return steps
        if path[step.end()] != ".":
            break
        position = step.end() + 1
    return [(Kind.STRUCT, path)]


def _built(node: _Node, name: str, path: str) -> Field:
    kinds = list(dict.fromkeys(kind for kind, _ in node.children))
    if node.declared is not None:
        if not kinds:
            return replace(node.declared, name=name)
        kinds = list(dict.fromkeys([node.declared.type.kind, *kinds]))
    if len(kinds) > 1:
        raise ContractError(
            f"Field {path!r} is declared both as a {kinds[0]} and as a {kinds[1]}. "
            "If a dot is part of a name, put the name in double quotes."
        )
    kind, unstated = kinds[0], UNSTATED.get(kinds[0], ())
    inside = {child.name: child for child in (node.declared.type.fields if node.declared else unstated)}
    for (_, child_name), child in node.children.items():
        here = child_path(path, kind, child_name)
        if child_name in inside and inside[child_name] not in unstated:
            if child.declared is not None:
                raise ContractError(f"{here!r} is declared twice.")
            child.declared = inside[child_name]
        inside[child_name] = _built(child, child_name, here)
    built = DataType(kind, fields=tuple(inside.values()))
    if node.declared is not None:
        return replace(node.declared, name=name, type=built)
    # A list with no items breaks no rule about its items, so only a struct inherits the need to be there.
    return Field(name, built, required=kind is Kind.STRUCT and any(child.required for child in built.fields))


@dataclass(frozen=True, order=True)
class Relationship:
    """Fields whose values must be found in the fields of the contract named ``to``."""

    fields: tuple[str, ...]
    to: str
    to_fields: tuple[str, ...]

    def __post_init__(self) -> None:
        for side in ("fields", "to_fields"):
            object.__setattr__(self, side, _names("A relationship", getattr(self, side)))
        if not (isinstance(self.to, str) and self.to):
            raise ContractError(f"A relationship leads to the name of a contract, not to {self.to!r}.")
        if not self.fields or len(self.fields) != len(self.to_fields):
            raise ContractError(
                f"A relationship cannot pair {list(self.fields)} with {list(self.to_fields)}."
            )


@dataclass(frozen=True, init=False, repr=False)
class Contract:
    """Named fields with their types and rules.

    :param fields: from name to declaration, such as ``{"id": "bigint not null unique"}``. A dotted name
        declares a nested field. The names in a list of ``Field`` values are taken as they are. A pydantic
        model class gives its fields and its validators.
    :param primary_key: the fields that identify a row. They are required, and unique together.
    :param unique: further groups of fields that are unique together.
    :param closed: whether an undeclared field is a critical issue.
    :param rules: from name to a SQL condition on the columns of one row, or to a ``Rule``.
    :param quality: the further rules that an import kept.
    """

    name: str
    fields: tuple[Field, ...]
    primary_key: tuple[str, ...]
    unique: tuple[tuple[str, ...], ...]
    relationships: tuple[Relationship, ...]
    closed: bool
    rules: Mapping[str, Rule] = default(hash=False)
    quality: tuple[Quality, ...]
    # A pydantic model whose own validators must run too.
    model: Any

    def __init__(
        self,
        name: str,
        fields: Mapping[str, Any] | Iterable[Field] | type,
        *,
        primary_key: str | Iterable[str] = (),
        unique: Iterable[str | Iterable[str]] = (),
        relationships: Iterable[Relationship] = (),
        closed: bool = False,
        rules: Mapping[str, str | Rule] | None = None,
        quality: Iterable[Quality] = (),
        model: Any = None,
    ) -> None:
        if not (isinstance(name, str) and name.strip()):
            raise ContractError(f"A contract's first argument is its name, not {name!r}.")
        try:
            if not isinstance(closed, bool):
                raise ContractError(f"closed is True or False, not {closed!r}.")
            if model is not None and not (isinstance(model, type) and hasattr(model, "model_validate")):
                raise ContractError(f"model is a pydantic model class, not {model!r}.")
            if isinstance(fields, type):
                whole = _above("contracts.load").load_contract(fields)
                fields, closed, model = whole.fields, closed or whole.closed, model or whole.model
            key = _names("primary_key", primary_key)
            if not isinstance(fields, NoFields):
                fields = tuple(_with_key(field, field.name, key) for field in _declared(fields))
            vars(self).update(
                name=name,
                fields=fields,
                primary_key=key,
                unique=tuple(dict.fromkeys(_names("unique", group) for group in listed(unique))),
                relationships=tuple(sorted(set(map(_relationship, listed(relationships))))),
                closed=closed,
                rules=named_rules(rules),
                quality=tuple(sorted(quality, key=lambda one: (one.field or "", one.is_service_level))),
                model=model,
            )
            self._check_paths()
            check_aliases(self.fields)
        except ContractError as error:
            raise ContractError(f"Contract {name!r}: {error}") from None

    def _check_paths(self) -> None:
        uses = Counter(path for path, _ in descendants(struct_of(self.fields)))
        if repeated := [path for path, count in uses.items() if count > 1]:
            raise ContractError(f"{repeated[0]!r} is declared twice.")
        if () in self.unique:
            raise ContractError("unique holds an empty group.")
        groups = [("primary_key", self.primary_key), *(("unique", group) for group in self.unique)]
        groups += [("A relationship", link.fields) for link in self.relationships]
        groups += [("A relationship", link.to_fields) for link in self.relationships if link.to == self.name]
        for role, group in groups:
            for path in group:
                if path not in self.paths:
                    raise ContractError(
                        f"{role} names the unknown field {path!r}. {suggest(path, self.paths)}"
                    )
                *parents, field = self.paths[path]
                if field.type.kind in CONTAINERS:
                    raise ContractError(f"{role} cannot be enforced on {path!r}, a {field.type.kind}.")
                repeats = any(parent.type.kind is not Kind.STRUCT for parent in parents)
                if repeats and (role == "primary_key" or len(group) > 1):
                    raise ContractError(f"{role} cannot hold {path!r}, of which a row has many values.")
            if len(set(group)) < len(group):
                raise ContractError(f"{role} names a field twice: {list(group)}.")

    @cached_property
    def paths(self) -> dict[str, tuple[Field, ...]]:
        """Every field at any depth by its path, as the chain of fields that leads to it."""
        return dict(descendants(struct_of(self.fields)))

    @property
    def unique_keys(self) -> list[tuple[str, ...]]:
        """Every group of paths that may not repeat, the primary key first."""
        single = [(path,) for path, chain in self.paths.items() if chain[-1].unique]
        return [key for key in dict.fromkeys([self.primary_key, *single, *self.unique]) if key]

    @property
    def sensitive_paths(self) -> list[str]:
        return [path for path, chain in self.paths.items() if chain[-1].sensitive]

    @property
    def unchecked(self) -> dict[str, str]:
        """The imported rules that no gate can check, each with the reason."""
        return dict(_above("gate.plan.quality").plan_quality(self).unchecked)

    def forbids_extra(self, path: str) -> bool:
        """Whether the undeclared field at this path is refused. The nearest parent that says so decides."""
        parents = [known for known in self.paths if path.startswith(f"{known}.")]
        chain = self.paths[max(parents, key=len)] if parents else ()
        return next((field.closed for field in reversed(chain) if field.closed is not None), self.closed)

    @classmethod
    def from_odcs(
        cls,
        document: str | os.PathLike[str] | Mapping[str, Any],
        *,
        name: str | None = None,
        model: Any = None,
    ) -> Contract:
        """Read ODCS from a path, from YAML or JSON text, or from the parsed document.

        :param name: picks one schema object of several, as ``"file.yaml#name"`` does.
        :param model: the pydantic model whose validators the contract was written with.
        """
        return cast(Contract, _above("contracts.odcs").read_odcs(document, name=name, model=model))

    @classmethod
    def from_dbt(cls, document: Any, name: str | None = None, *, ignore: Any = ()) -> Contract:
        """Read a source's table or a model from a dbt property file, given as a path or a dict.

        :param ignore: tests that are left to dbt, so that coverage need not name them.
        """
        return cast(Contract, _above("contracts.dbt").read_dbt(document, name=name, ignore=ignore))

    @classmethod
    def from_json_schema(cls, document: Any, name: str | None = None, *, ignore: Any = ()) -> Contract:
        """:param ignore: keywords that are left to another tool, so that coverage need not name them."""
        read = _above("contracts.json_schema").read_json_schema
        return cast(Contract, read(document, name=name, ignore=ignore))

    @classmethod
    def from_avro(cls, document: Any, name: str | None = None) -> Contract:
        """Read the schema of a record, given as a path or a dict."""
        return cast(Contract, _above("contracts.avro").read_avro(document, name=name))

    def to_odcs(self, path: str | os.PathLike[str] | None = None, *, version: str = "3.2") -> str:
        """Return the contract as YAML in ODCS ``"3.1"`` or ``"3.2"``, and write it to ``path`` if given."""
        return cast(str, _above("contracts.odcs").write_odcs(self, path, version=version))

    @classmethod
    def infer(cls, source: Any, **options: Any) -> Contract:
        """Draft a contract from the data of a source."""
        return cast(Contract, _above("gate.draft").draft_contract(source, **options))

    def __repr__(self) -> str:
        stated = [repr(self.name), repr({field.name: spell_field(field) for field in self.fields})]
        options = ("primary_key", "unique", "relationships", "closed", "rules", "quality")
        stated += [f"{option}={value!r}" for option in options if (value := getattr(self, option))]
        if self.model is not None:
            # The module of a class in a DAG file has a name that depends on where the file lies.
            stated.append(f"model={self.model.__qualname__}")
        return f"Contract({', '.join(stated)})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Contract:
        return self


def _above(module: str) -> Any:
    """Load a higher layer at the moment of use, so that declaring a contract imports no engine."""
    return import_module(f"airflow_provider_drift.{module}")


def _declared(fields: Any) -> list[Field]:
    given = nest(fields) if isinstance(fields, Mapping) else listed(fields)
    if strangers := [field for field in given if not isinstance(field, Field)]:
        raise ContractError(f"fields is a dict such as {{'id': 'bigint'}}, but it holds {strangers[0]!r}.")
    if not given:
        raise ContractError("it has no fields, so it would check nothing.")
    if len(given) > MAX_COLUMNS:
        raise ContractError(f"it has {len(given):,} fields, and the limit is {MAX_COLUMNS:,}.")
    return [checked(field) for field in given]


def _with_key(field: Field, path: str, key: tuple[str, ...]) -> Field:
    """Make the key's fields required, and the structs that lead to them."""
    if path in key:
        return replace(field, required=True, present=None)
    if field.type.kind is Kind.STRUCT and any(part.startswith(f"{path}.") for part in key):
        members = tuple(_with_key(member, f"{path}.{member.name}", key) for member in field.type.fields)
        if any(below in key for below, _ in descendants(field.type, path)):
            return replace(field, type=struct_of(members), required=True, present=None)
    return field


def _names(role: str, names: Any) -> tuple[str, ...]:
    given = tuple(listed(names))
    if not all(isinstance(name, str) for name in given):
        raise ContractError(f"{role} takes names of fields, not {names!r}.")
    return given


def _relationship(given: Any) -> Relationship:
    if not isinstance(given, Relationship):
        raise ContractError(f"relationships takes Relationship(fields, to, to_fields), not {given!r}.")
    return given
