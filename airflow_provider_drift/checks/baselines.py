"""The fields of a baseline whose type no batch has shown yet."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_drift.checks.plan import with_fields
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.types import ANY, STRING, Field

# Their description. It tells them from fields that did show text, or values of mixed types.
UNSEEN = "No batch has had a value here yet. The first that does gives the type."


def unseen_paths(contract: Contract) -> list[str]:
    ends = ((path, chain[-1]) for path, chain in contract.paths.items())
    return [path for path, field in ends if field.description == UNSEEN and field.type in (STRING, ANY)]


def with_types_of(baseline: Contract, batch: Contract) -> Contract:
    """Fill in the types that the baseline lacks and the batch shows."""
    shown = set(unseen_paths(baseline)) & (batch.paths.keys() - unseen_paths(batch))

    def filled(path: str, field: Field) -> Field:
        return replace(field, type=batch.paths[path][-1].type, description=None) if path in shown else field

    return with_fields(baseline, filled)
