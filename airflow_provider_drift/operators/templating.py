"""Templates and XComArgs inside frozen declarations.

Airflow renders in place, which would change a source that several tasks share, and it does not look for
XComArgs in objects other than operators.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from airflow.sdk import XComArg

from airflow_provider_drift.model.declaration import Declaration, is_pending
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source


@dataclass(frozen=True, repr=False)
class Pending:
    """A value known only at run time, under a label that is the same in every process."""

    label: str
    value: Any = field(compare=False)

    def __repr__(self) -> str:
        return self.label

    def resolve(self, context: Any) -> Any:
        resolved = self.value.resolve(context)
        if resolved is None:
            raise ConfigError(f"{self.label} gave no value to check with.")
        # The output of a mapped task is a lazy sequence.
        is_lazy = isinstance(resolved, Sequence) and not isinstance(resolved, str | bytes | tuple)
        return list(resolved) if is_lazy else resolved


def labelled(declared: Any) -> Any:
    """Copy a declaration with its XComArgs and params labelled. Their own spelling may hold an address."""

    def label(value: Any) -> Any:
        if not is_pending(value) or isinstance(value, Pending):
            return value
        if name := getattr(value, "_name", None) or getattr(value, "_key", None):
            return Pending(f"param:{name}", value)
        pulled = [
            task.task_id if key == "return_value" else f"{task.task_id}.{key}"
            for task, key in XComArg.iter_xcom_references(value)
        ]
        return Pending(f"xcom:{'+'.join(pulled)}" if pulled else repr(value), value)

    def rename(source: Source) -> Source:
        return replace(source, name="")

    return _copy(declared, label, rename)


def rendered(declared: Any, render: Callable[[Any], Any]) -> Any:
    """Copy a declaration with ``render`` applied to each value in its template fields."""
    return _copy(declared, render, lambda source: source)


def _copy(value: Any, change: Callable[[Any], Any], rename: Callable[[Source], Source]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_copy(item, change, rename) for item in value)
    if type(value) is dict:
        return {key: _copy(item, change, rename) for key, item in value.items()}
    if not isinstance(value, Declaration):
        return change(value)
    # A default name is the unrendered location, and has to stay the same from run to run.
    unnamed = isinstance(value, Source) and value.name == value._default_name()
    names = [name for name in value.template_fields if not (unnamed and name == "name")]
    copy = replace(value, **{name: _spliced(_copy(getattr(value, name), change, rename)) for name in names})
    return rename(copy) if unnamed and isinstance(copy, Source) else copy


def _spliced(value: Any) -> Any:
    """One entry in a list of paths may turn out to be several."""
    if type(value) is not tuple:
        return value
    return tuple(part for item in value for part in (item if isinstance(item, list | tuple) else [item]))


def xcom_args(value: Any) -> Iterator[XComArg]:
    """Every XComArg at any depth."""
    if isinstance(value, Pending):
        value = value.value
    if isinstance(value, XComArg):
        yield value
    elif isinstance(value, Declaration):
        yield from xcom_args([getattr(value, name) for name in value.template_fields])
    elif isinstance(value, dict):
        yield from xcom_args(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from xcom_args(item)


def template_text(value: Any, jinja_env: Any) -> str | None:
    """The value as a template, if it is one. Native rendering would make a number of a sheet named 2024."""
    if not isinstance(value, str | os.PathLike) or hasattr(value, "protocol"):
        return None
    text = str(value)
    return text if jinja_env.variable_start_string in text or jinja_env.block_start_string in text else None
