"""The sensors for a schema, for open issues and for an accepted contract."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.model.conditions import (
    Condition,
    ContractAccepted,
    NoOpenIssues,
    SchemaChanged,
    SchemaMatches,
)
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.operators.base import REPORT_KEY
from airflow_provider_drift.operators.links import ContractLink, IssuesLink, ReportLink
from airflow_provider_drift.sensors.base import BaseDriftSensor

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_drift.sensors.conditions import Answer


class _SchemaSensor(BaseDriftSensor):
    template_fields: Sequence[str] = ("source", *BaseDriftSensor.template_fields)
    source_fields = ("source",)
    operator_extra_links = (ReportLink(),)

    def __init__(self, *, source: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = source

    def _on_answer(self, context: Context, answer: Answer) -> None:
        if answer["value"] is not None:
            # The page offers to rerun a blocked task, which after a success would load a batch twice.
            shown = answer["value"] | {"blocked": answer["status"] != "met"}
            context["ti"].xcom_push(key=REPORT_KEY, value=shown)


class SchemaMatchesSensor(_SchemaSensor):
    """Wait until a source has arrived and its schema fits its contract. Returns the report.

    :param source: a source with a contract.
    :param fail_on: the lowest severity that is no fit. By default a changed type is none, and a new field is.
    """

    def __init__(self, *, fail_on: str = "medium", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fail_on = fail_on

    def condition(self) -> Condition:
        return SchemaMatches(source=self.source, fail_on=self.fail_on, store_conn_id=self.store_conn_id)


class SchemaChangedSensor(_SchemaSensor):
    """Wait until a source can be read and its schema differs from its contract. Returns the report.

    :param source: a source with a contract.
    :param kinds: the kinds of issue that count. By default a missing field, a new one and a changed type.
    """

    def __init__(self, *, kinds: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kinds = kinds

    def condition(self) -> Condition:
        return SchemaChanged(source=self.source, kinds=self.kinds, store_conn_id=self.store_conn_id)


class NoOpenIssuesSensor(BaseDriftSensor):
    """Wait until no issue is open or acknowledged. Each filter takes one value or several.

    :param contract: the name of a contract on which some gate has reported.
    :param source: such a source, or its name.
    :param severity: only issues of this severity, or of these, hold the sensor. A worse one does not.
    """

    template_fields: Sequence[str] = ("contract", "source", *BaseDriftSensor.template_fields)
    operator_extra_links = (IssuesLink(),)

    def __init__(
        self, *, contract: Any = None, source: Any = None, severity: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.contract = contract
        self.source = source
        self.severity = severity

    def issue_filters(self) -> dict[str, Any]:
        names = [one.name if isinstance(one, Source) else one for one in listed(self.source)]
        return {"contract": listed(self.contract), "source": names, "severity": listed(self.severity)}

    def condition(self) -> Condition:
        names = self.issue_filters()["source"]
        return NoOpenIssues(
            contract=self.contract,
            source=None if self.source is None else names,
            severity=self.severity,
            store_conn_id=self.store_conn_id,
        )


class ContractAcceptedSensor(BaseDriftSensor):
    """Wait for a person to accept a change, and fail if they ignore it. Returns the contract and its version.

    :param contract: wait until this stored contract exists and has no pending proposal.
    :param version: wait instead until it has reached this version.
    :param proposal_id: wait for this one proposal.
    """

    template_fields: Sequence[str] = ("contract", "version", "proposal_id", *BaseDriftSensor.template_fields)
    operator_extra_links = (ContractLink(),)

    def __init__(
        self, *, contract: str | None = None, version: Any = None, proposal_id: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.contract = contract
        self.version = version
        self.proposal_id = proposal_id

    def condition(self) -> Condition:
        return ContractAccepted(
            contract=self.contract,
            version=self.version,
            proposal_id=self.proposal_id,
            store_conn_id=self.store_conn_id,
        )
