"""Turn whatever was given as ``contract=`` into a ``Contract``."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from airflow_provider_drift.checks.rules import bound_rules
from airflow_provider_drift.contracts.arrow import contract_from_arrow
from airflow_provider_drift.contracts.pydantic import contract_from_model
from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError

_PATH = re.compile(r"[/\\\n]|\.(?:ya?ml|json)(?:#|$)", re.IGNORECASE)


def is_stored_name(declared: Any) -> bool:
    """Whether this names a stored contract. Only the spelling decides, so every machine agrees."""
    return isinstance(declared, str) and bool(declared.strip()) and not _PATH.search(declared)


def load_contract(
    declared: Any, *, base_dir: str | os.PathLike[str] | None = None, name: str = "contract"
) -> Contract:
    """Load a contract, a dict of fields, a pydantic model, a pyarrow schema or an ODCS file.

    :param base_dir: where a relative path is looked for before the working directory.
    :param name: for a dict or a pyarrow schema, which have none of their own.
    """
    contract = _translated(declared, base_dir, name)
    if not contract.fields:
        raise ContractError(
            f"Contract {contract.name!r} declares no fields, so it would check nothing. "
            "Add properties to its schema, or draft them from data with Contract.infer."
        )
    for path, (*_, field) in contract.paths.items():
        if field.pattern is not None and (complaint := re2_complaint(field.pattern)):
            raise ContractError(
                f"Contract {contract.name!r}: Field {path!r}: RE2 refuses {field.pattern!r}: {complaint}."
            )
    bound_rules(contract)
    return contract


def _translated(declared: Any, base_dir: str | os.PathLike[str] | None, name: str) -> Contract:
    if isinstance(declared, Contract):
        return declared
    if isinstance(declared, pa.Schema):
        return contract_from_arrow(declared, name)
    if isinstance(declared, type) and issubclass(declared, BaseModel):
        return contract_from_model(declared)
    if isinstance(declared, Mapping) and not _is_odcs(declared):
        return Contract(name, declared)
    if is_stored_name(declared):
        raise ContractError(
            f"{declared!r} is the name of a stored contract. The path of a file ends in .yaml, .yml or .json."
        )
    if isinstance(declared, Mapping | os.PathLike) or (isinstance(declared, str) and declared.strip()):
        # The JSON Schema library is slow to import, and most contracts do not need it.
        from airflow_provider_drift.contracts.odcs import read_odcs

        return read_odcs(declared, base_dir=base_dir)
    raise ContractError(
        "A contract is a Contract, a dict of fields, a pydantic model class, a pyarrow schema "
        f"or the path of an ODCS file, not {declared!r}."
    )


def _is_odcs(document: Mapping[Any, Any]) -> bool:
    return document.get("kind") == "DataContract" or bool(re.match(r"v\d", str(document.get("apiVersion"))))
