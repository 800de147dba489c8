"""What only a DAG can say of a source: how its location was written, and in which bundle it lies."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jinja2 import meta

from airflow_provider_drift import compat
from airflow_provider_drift.model.declaration import is_pending
from airflow_provider_drift.model.sources import Files, Source, location_digest
from airflow_provider_drift.operators.templating import rendered, template_text

if TYPE_CHECKING:
    from airflow.sdk import Context

# These mean the same in every DAG. Any other, such as ``params``, may lead each DAG to files of its own.
_COMMON_VARIABLES = {
    *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date"),
    *("data_interval_start", "data_interval_end", "macros", "var", "conn"),
}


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
