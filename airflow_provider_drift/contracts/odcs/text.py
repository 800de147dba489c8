"""Reads and writes YAML and JSON so that no value changes on the way."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from itertools import count
from typing import Any, ClassVar

import yaml

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.limits import MAX_COLUMNS, MAX_DEPTH

_TAG = "tag:yaml.org,2002:"
# Each level of fields takes two levels of the document.
_MAX_LEVELS = 2 * MAX_DEPTH + 16
_MAX_VALUES = 50 * MAX_COLUMNS
_FRACTION = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]{1,4})?\Z")
_SCALARS = {
    "null": re.compile(r"(?:~|null|Null|NULL|)\Z"),
    "bool": re.compile(r"(?:true|True|TRUE|false|False|FALSE)\Z"),
    "int": re.compile(r"(?:0|-?[1-9][0-9]*)\Z"),
    "float": _FRACTION,
    "merge": re.compile(r"<<\Z"),
}


class _Loader(yaml.SafeLoader):
    """PyYAML would read ``NO`` as false, ``010`` as 8 and ``12:30`` as 750, and round long decimals."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, shape) for name, shape in _SCALARS.items()]
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    # Only double quotes keep YAML's exotic line breaks.
    return dumper.represent_scalar(_TAG + "str", text, style=None if text.isprintable() else '"')


_Loader.add_constructor(_TAG + "float", lambda _, node: Decimal(node.value))
_Dumper.add_implicit_resolver(_TAG + "float", _FRACTION, None)
_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    Decimal, lambda dumper, number: dumper.represent_scalar(_TAG + "float", f"{number:f}")
)


def dump(document: Mapping[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def parse(text: str) -> Any:
    try:
        if text.lstrip().startswith("{"):
            try:
                # JSON may be indented with tabs, which YAML forbids.
                return plain(json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats))
            except json.JSONDecodeError:
                pass
        return plain(_parse_yaml(text))
    except ContractError:
        raise
    except RecursionError:
        raise _too_deep() from None
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ContractError(f"it is not valid YAML{line}: {error.problem}.") from None
    # An explicit tag makes PyYAML convert a value, and it lets the converter's error through.
    except (yaml.YAMLError, ValueError, ArithmeticError, LookupError, AttributeError, TypeError) as error:
        raise ContractError(f"it is not valid YAML: {error}.") from None


def _parse_yaml(text: str) -> Any:
    loader = _Loader(text)
    root = loader.get_single_node()
    # Aliases can make a small file stand for a huge document, so measure it before it is built.
    pending, seen = [(root, 0)], count()
    while pending:
        node, depth = pending.pop()
        _check_size(depth, next(seen))
        if isinstance(node, yaml.MappingNode):
            _without_repeats([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            pending += [(part, depth + 1) for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(part, depth + 1) for part in node.value]
    return loader.construct_document(root) if root else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ContractError(f"the key {key!r} stands twice in one place, so one would be lost.")
        found[key] = value
    return found


def plain(document: Any) -> Any:
    """Copy a parsed document, leaving only what JSON has."""
    seen = count()

    def copy(value: Any, depth: int) -> Any:
        _check_size(depth, next(seen))
        if isinstance(value, Mapping):
            return {str(key): copy(inner, depth + 1) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [copy(inner, depth + 1) for inner in value]
        if isinstance(value, date | time):
            return str(value)
        if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
            return str(value)
        if value is None or isinstance(value, str | int | float | Decimal):
            return value
        raise ContractError(f"it holds a {type(value).__name__}, which JSON has no place for.")

    return copy(document, 0)


def _check_size(depth: int, values: int) -> None:
    if depth > _MAX_LEVELS:
        raise _too_deep()
    if values > _MAX_VALUES:
        raise ContractError(f"it holds more than the limit of {_MAX_VALUES:,} values.")


def _too_deep() -> ContractError:
    return ContractError(f"it is nested deeper than the limit of {MAX_DEPTH} levels of fields.")
