"""Renders templates and XComArgs inside frozen declarations, and notes a source's unrendered place.

Airflow renders in place, which would change a source that several tasks share, and it does not look for
XComArgs in objects other than operators.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg
from jinja2 import meta

from airflow_provider_drift import compat
from airflow_provider_drift.model.declaration import Declaration, is_pending, label_of, listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Files, Source, as_source, location_digest

if TYPE_CHECKING:
    from airflow.sdk import Context

Stamp = Callable[[Source, Source], Source]
# These mean the same in every DAG. Any other, such as ``params``, may lead each DAG to files of its own.
_COMMON_VARIABLES = {
    *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date"),
    *("data_interval_start", "data_interval_end", "macros", "var", "conn"),
}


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
        is_bare = is_pending(value) and not isinstance(value, Pending)
        return Pending(label_of(value), value) if is_bare else value

    return rendered(declared, label)


def rendered(declared: Any, render: Callable[[Any], Any], stamp: Stamp | None = None) -> Any:
    """Copy a declaration with ``render`` applied to each value in its template fields.

    :param stamp: gives each source its last form, from what it was before and after rendering.
    """
    if type(declared) in (list, tuple):
        return type(declared)(rendered(item, render, stamp) for item in declared)
    if type(declared) is dict:
        return {key: rendered(item, render, stamp) for key, item in declared.items()}
    if not isinstance(declared, Declaration):
        return render(declared)
    # A default name is the unrendered location, and has to stay the same from run to run.
    keeps_name = isinstance(declared, Source) and (declared.is_unnamed or declared.origin)
    names = [name for name in declared.template_fields if not (keeps_name and name == "name")]
    copy: Any = replace(
        declared, **{name: _spliced(rendered(getattr(declared, name), render, stamp)) for name in names}
    )
    return stamp(declared, copy) if stamp and isinstance(declared, Source) else copy


def rendered_sources(declared: Any, render: Callable[[Any], Any], stamp: Stamp, *, many: bool) -> Any:
    """Like ``rendered``, for a source or a list of them. Each may be a path or a dict."""
    if many:
        if isinstance(declared, Pending):
            return render(declared)
        return [rendered_sources(item, render, stamp, many=False) for item in listed(declared)]
    if not isinstance(declared, Pending):
        return rendered(as_source(declared), render, stamp)
    given = render(declared)
    return as_source({"name": declared.label} | (given if isinstance(given, dict) else {"path": given}))


def _spliced(value: Any) -> Any:
    """Flatten a list of paths, since one entry may render to several."""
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
    # An ObjectStoragePath is no PathLike, and spells itself with its connection.
    if not isinstance(value, str | os.PathLike) and not hasattr(type(value), "protocol"):
        return None
    text = str(value)
    return text if jinja_env.variable_start_string in text or jinja_env.block_start_string in text else None


class Origins:
    def __init__(self, context: Context, jinja_env: Any = None) -> None:
        dag, ti = context.get("dag"), context.get("ti")
        self._dag_id, self._task_id = getattr(dag, "dag_id", None), getattr(ti, "task_id", None)
        self._jinja_env = jinja_env
        self._bundle, self._root, self._is_versioned = compat.bundle_of(dag, ti)
        # A DAG file may have resolved the link through which Airflow reaches its bundle.
        roots = {self._root, os.path.realpath(self._root)} if self._root else set()
        spelled = "|".join(re.escape(root) for root in roots)
        self._within = re.compile(rf"(?:^|(?<=,))(?:file://)?(?:{spelled or '(?!)'})/")

    def written(self, declared: Source, source: Source) -> Source:
        """Stamp a rendered source with its location as it was declared."""
        if declared.origin:
            return source
        varies_by_dag = any(map(self._varies_by_dag, declared.place))
        return self._stamped(declared, source, [self._dag_id] if varies_by_dag else [])

    def computed(self, declared: Any) -> Any:
        """Stamp the sources that a function or XCom gave. Their task stands for the unrendered location."""

        def stamp(given: Source, source: Source) -> Source:
            if given.origin:
                return source
            is_named_by_path = isinstance(given, Files) and given.is_unnamed
            stamped = self._stamped(given, source, [])
            origin = location_digest([self._dag_id, self._task_id])
            return stamped if is_named_by_path else replace(stamped, origin=origin)

        return rendered(declared, lambda value: value, stamp)

    def _varies_by_dag(self, value: Any) -> bool:
        if (text := template_text(value, self._jinja_env)) is None:
            return is_pending(value)
        return not meta.find_undeclared_variables(self._jinja_env.parse(text)) <= _COMMON_VARIABLES

    def _stamped(self, declared: Source, source: Source, scope: list[Any]) -> Source:
        place = list(map(str, declared.place))
        origin = location_digest([*scope, *(self._within.sub(f"{self._bundle}:", one) for one in place)])
        if not (inside := next(filter(None, map(self._within.search, map(str, source.place))), None)):
            return replace(source, origin=origin)
        name = (
            self._within.sub("", source.name) if declared.is_unnamed and self._is_versioned else source.name
        )
        return replace(source, origin=origin, name=name, bundle=inside[0].removeprefix("file://"))
