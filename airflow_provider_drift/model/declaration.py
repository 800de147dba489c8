"""``Declaration``, the frozen base class of sources, checks and other arguments in a DAG file."""

from __future__ import annotations

import os
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

from airflow_provider_drift import compat


@dataclass(frozen=True, repr=False)
class Declaration:
    """A frozen description whose repr is the same in every process, as a serialised DAG needs."""

    # Airflow looks here for XComArgs, and the operators render these into a copy.
    template_fields: ClassVar[tuple[str, ...]] = ()
    # Stored reports know our own declarations by the name of their class, so a released one keeps its name.
    by_tag: ClassVar[dict[str, type[Declaration]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{compat.__package__}."):
            Declaration.by_tag[cls.__name__] = cls

    def _set(self, **normalised: Any) -> None:
        for name, value in normalised.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        stated = [
            f"{field.name}={_stable(value)}"
            for field in sorted(fields(self), key=lambda field: field.kw_only is True)
            if field.repr
            and ((value := getattr(self, field.name)) is not field.default or field.default is MISSING)
        ]
        return f"{type(self).__name__}({', '.join(stated)})"


def _stable(value: Any) -> str:
    # The module of a class in a DAG file has a name that depends on where the file lies.
    if isinstance(value, type):
        return value.__qualname__
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_stable, value))}]"
    return label_of(value) if is_pending(value) else repr(value)


def label_of(value: Any) -> str:
    """A value as text that is the same in every process. An XComArg's own spelling may hold an address."""
    if not is_pending(value):
        return str(value)
    if name := compat.argument_name(value):
        return f"param:{name}"
    references = value.iter_references() if hasattr(value, "iter_references") else ()
    pulled = [task.task_id + ("" if key == "return_value" else f".{key}") for task, key in references]
    return f"xcom:{'+'.join(pulled)}" if pulled else repr(value)


def is_pending(value: Any) -> bool:
    """Whether Airflow will put the real value in its place at run time, as with an XComArg or a param."""
    is_path = isinstance(value, os.PathLike) or hasattr(type(value), "protocol")
    return not is_path and not isinstance(value, type) and hasattr(type(value), "resolve")


def listed(value: Any) -> list[Any]:
    """Read an argument that takes one value or several."""
    if value is None:
        return []
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    is_one = isinstance(value, str | bytes | dict) or is_pending(value) or not hasattr(value, "__iter__")
    # A data frame would pass for the list of its columns' names.
    return [value] if is_one or hasattr(type(value), "columns") else list(value)
