"""The operator that checks a source and loads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.model.declaration import is_pending
from airflow_provider_drift.model.loads import LOAD_OPTIONS, LoadTask
from airflow_provider_drift.operators.gate import BaseGateOperator
from airflow_provider_drift.operators.templating import Origins

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_drift.gate.options import Options, Outcome


class DriftLoadOperator(BaseGateOperator):
    """Check a source and load it into a table. All of the batch arrives, or none.

    It takes the options of every gate, and those that ``LoadTask`` describes.
    """

    template_fields: Sequence[str] = (
        *("source", "target", "checks", "sources", "split", "evidence", "confirm"),
        *BaseGateOperator.template_fields,
    )

    def __init__(
        self,
        *,
        source: Any,
        target: Any,
        mode: str = "append",
        checks: Any = (),
        sources: Any = (),
        split: Any = None,
        columns: Any = None,
        evidence: Any = None,
        allow_empty: bool = False,
        allow_repeat: bool = False,
        evolve: bool = False,
        confirm: Any = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.target = target
        self.mode = mode
        self.checks = checks
        self.sources = sources
        self.split = split
        self.columns = columns
        self.evidence = evidence
        self.allow_empty = allow_empty
        self.allow_repeat = allow_repeat
        self.evolve = evolve
        self.confirm = confirm

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("source", "target", *LOAD_OPTIONS)}

    def declared(self) -> tuple[list[Any], list[Any]]:
        # What comes from XCom is checked once it is there.
        if any(map(is_pending, (arguments := self._arguments()).values())):
            return [], []
        return LoadTask(**arguments).planned()[1:]

    def _run(self, context: Context, options: Options) -> Outcome:
        from airflow_provider_drift.load.run import check_and_load

        return check_and_load(LoadTask(**Origins(context).computed(self._arguments())), options)
