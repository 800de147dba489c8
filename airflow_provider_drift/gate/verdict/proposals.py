"""Builds the contract that a drifted source would fit, to be proposed."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from airflow_provider_drift.checks.findings import Findings, SchemaFaults
from airflow_provider_drift.checks.plan import Drift, with_fields
from airflow_provider_drift.contracts.amend import retyped, with_keys_of
from airflow_provider_drift.contracts.diff import harm, is_same_container
from airflow_provider_drift.gate.infer import contract_of_data
from airflow_provider_drift.gate.plan.engines import Engines
from airflow_provider_drift.gate.steps import Pass
from airflow_provider_drift.gate.verdict.widening import Widening, widenings
from airflow_provider_drift.model.aliases import known_as
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import DRIFT_KINDS, IssueKind
from airflow_provider_drift.model.stored import Sighting
from airflow_provider_drift.model.types import (
    ANY,
    FREEFORM,
    INTEGERS,
    MAX_PRECISION,
    STRING,
    DataType,
    Field,
    Kind,
    child_path,
)
from airflow_provider_drift.scan.base import Scan, Workspace
from airflow_provider_drift.sources.base import ReadRequest

# What is read a second time, to learn the types of new and changed fields.
SURVEYED_ROWS = 50_000
SURVEYED_PARTS = 20


def sightings(
    passes: Sequence[Pass], workspace: Workspace, engines: Engines, *, blocked: bool
) -> Iterator[Sighting]:
    for bound in dict.fromkeys(pass_.bound for pass_ in passes):
        if (binding := bound.binding) is None:
            continue
        scans, proposed, renames = [pass_.scan for pass_ in passes if pass_.bound is bound], None, None
        # A pinned version is the author's choice. A backfill that is blocked has no other way on.
        if binding.is_latest or (blocked and binding.as_of is not None):
            wider = widenings(bound.spelled(binding.contract) or binding.contract, scans, engines)
            contract = _widened(binding.contract, wider)
            drifts = ((drift, scan) for scan in scans for drift in scan.plan.drifts)
            fitting = (_fitting(contract, drift, scan, wider, workspace) for drift, scan in drifts)
            proposed, renames = next(filter(None, fitting), (contract, {}) if wider else (None, None))
        # The new name may look like a harmless addition, and the old one would then load as nulls.
        faults = (found for scan in scans for found in scan.findings.schema.values())
        if binding.auto_accept == "safe" and any(map(_renamed_to, faults)):
            binding = replace(binding, auto_accept="none")
        pinned = bound.opened.pinned()
        # A table or a topic has one schema, and keeps no part under an older one.
        batch = pinned["location"] if pinned.get("files") else []
        yield Sighting(
            binding, bound.opened.source.name, proposed, batch, passed=not blocked, renames=renames
        )


def _widened(contract: Contract, wider: Mapping[str, Widening]) -> Contract:
    return with_fields(contract, lambda path, f: retyped(f, wider[path].type) if path in wider else f)


def _renamed_to(faults: SchemaFaults) -> str | None:
    return next((difference.renamed_to for difference in faults.parts if difference.renamed_to), None)


def _fitting(
    contract: Contract, drift: Drift, scan: Scan, wider: Mapping[str, Widening], workspace: Workspace
) -> tuple[Contract, dict[str, str]] | None:
    faults = _faults(scan.findings, drift.name)
    # Text states no type. If its values have only grown, the type that they look like would be a worse one.
    is_spelled = scan.findings.has_text or scan.findings.has_json
    for path in wider if is_spelled else ():
        if wider[path].mends_most:
            faults.pop((IssueKind.TYPE_CHANGED, path), None)
    # What a broken file seems to lack is no reason to change a contract.
    if not faults or scan.findings.unread_parts:
        return None
    alike = (parts for found in faults.values() for parts in found.parts.values())
    parts = {part for same in alike for part in heapq.nsmallest(SURVEYED_PARTS, same)}
    request = ReadRequest(
        drift.contract.fields, head=max(SURVEYED_ROWS, drift.check.sample_rows), parts=sorted(parts)
    )
    seen = contract_of_data(scan.opened, "spelled", request, workspace.threads, workspace.cancel)
    if seen is None:
        return None
    is_json = scan.findings.has_json and not scan.opened.merges_null_and_empty
    fitter = _Fitter(
        faults, seen, len(scan.opened.parts if drift.parts is None else drift.parts), is_json, is_spelled
    )
    fields = fitter.members(contract.fields, "")
    if not fields or fields == contract.fields:
        return None
    # Otherwise the next run would report another order of columns.
    places = {field.name: place for place, field in enumerate(seen.fields)}
    ordered = sorted(fields, key=lambda field: places.get(field.name, len(places)))
    is_flat = all(field.name in places for field in fields) and scan.opened.merges_null_and_empty
    return with_keys_of(contract, ordered if is_flat else fields, fitter.renames), fitter.renames


def _faults(findings: Findings, check: str) -> dict[tuple[IssueKind, str], SchemaFaults]:
    """The drift that a check found. A few bad values do not count as a change of type."""
    faults = {}
    for finding_key, found in findings.schema.items():
        is_retyped = finding_key.kind is IssueKind.TYPE_CHANGED
        kept = {
            difference: parts
            for difference, parts in found.parts.items()
            if not (is_retyped and difference.in_some_rows and difference.found != "nullable")
        }
        if kept and finding_key.check == check and finding_key.kind in DRIFT_KINDS and finding_key.field:
            faults[finding_key.kind, finding_key.field] = SchemaFaults(kept)
    return faults


class _Fitter:
    def __init__(
        self,
        faults: Mapping[tuple[IssueKind, str], SchemaFaults],
        seen: Contract,
        parts: int,
        is_json: bool,
        is_spelled: bool,
    ) -> None:
        self._faults, self._parts, self._is_json, self._is_spelled = faults, parts, is_json, is_spelled
        self._seen = {path: chain[-1] for path, chain in seen.paths.items()}
        self._extra = [path for path in self._seen if (IssueKind.EXTRA_FIELD, path) in faults]
        self.renames: dict[str, str] = {}

    def members(self, fields: Sequence[Field], prefix: str) -> tuple[Field, ...]:
        structs = tuple(f"{prefix}{field.name}." for field in fields if field.type.fields)
        inside = (
            *structs,
            *(f"{prefix}{field.name}{mark}" for field in fields for mark in ("[]", "{value}")),
        )
        new = [
            replace(self._seen[path], name=path.removeprefix(prefix))
            for path in self._extra
            if path.startswith(prefix) and not path.startswith(inside)
        ]
        gone = [field for field in fields if self._is_gone(prefix + field.name)]
        kept = []
        for field in fields:
            path = prefix + field.name
            now = self._new_path(path)
            if partner := next((one for one in new if prefix + one.name == now), None):
                self.renames[path] = prefix + partner.name
                new.remove(partner)
                # Where the batch still has the old name too, it needs that as an alias.
                aliases = field.aliases if field in gone else field.names
                kept.append(
                    known_as(retyped(field, _holding(field.type, partner.type)), partner.name, aliases)
                )
            # An optional key is no less part of the contract for being absent today.
            elif field not in gone or (self._is_json and not field.must_exist):
                kept.append(self._field(field, path))
        return (*kept, *new)

    def _new_path(self, path: str) -> str | None:
        """Where the field is suspected, unless some file has the new name beside the old."""
        missing = self._faults.get((IssueKind.MISSING_FIELD, path), SchemaFaults())
        now = _renamed_to(missing)
        extra = self._faults.get((IssueKind.EXTRA_FIELD, now or ""))
        return now if extra and extra.all_parts <= missing.all_parts else None

    def _is_gone(self, path: str) -> bool:
        missing = self._faults.get((IssueKind.MISSING_FIELD, path))
        if missing is None or any(difference.in_some_rows for difference in missing.parts):
            return False
        return len(missing.all_parts) >= self._parts

    def _field(self, field: Field, path: str) -> Field:
        if (IssueKind.MISSING_FIELD, path) in self._faults and field.must_exist:
            field = replace(field, present=False if field.required else None)
        changed = self._faults.get((IssueKind.TYPE_CHANGED, path), SchemaFaults())
        found = {difference.found for difference in changed.parts}
        if "nullable" in found:
            field = replace(field, required=False)
        if found - {"nullable"} and path in self._seen:
            seen = self._seen[path].type
            if not self._is_spelled:
                is_everywhere = len(changed.all_parts) >= self._parts
                return retyped(field, seen if is_everywhere else _with_room_of(field.type, seen))
            # Text that looks like its type, and yet does not fit it, can only be text.
            return retyped(field, STRING if seen == field.type else seen)
        kind, inside = field.type.kind, field.type.fields
        if kind is Kind.MAP and path in self._seen and self._seen[path].type.kind is Kind.STRUCT:
            # In JSON a map looks like any other object.
            types = {member.type for member in self._seen[path].type.fields}
            self._seen[f"{path}{{value}}"] = Field("value", types.pop() if len(types) == 1 else ANY)
        if kind is Kind.STRUCT:
            inside = self.members(inside, f"{path}.")
        else:
            inside = tuple(self._field(child, child_path(path, kind, child.name)) for child in inside)
        return replace(field, type=replace(field.type, fields=inside))


def _with_room_of(declared: DataType, stated: DataType) -> DataType:
    """A decimal that gains places must not lose digits, which the batch's other files may need."""
    if declared.precision is None or stated.precision is None:
        return stated
    whole, scale = map(max, declared.digits, stated.digits)
    return replace(stated, precision=whole + scale, scale=scale) if whole + scale <= MAX_PRECISION else stated


def _holding(declared: DataType, seen: DataType) -> DataType:
    """The type of a renamed field: the declared one, unless its values are of an unrelated type."""
    kinds = {declared.kind, seen.kind}
    is_kin = is_same_container(declared, seen) or harm(seen, declared) != (True, True)
    is_number = seen.kind in INTEGERS | {Kind.DOUBLE} and declared.kind in (Kind.DOUBLE, Kind.DECIMAL)
    # An empty column looks like text too. If it is text, the next run proposes that.
    return declared if is_kin or is_number or kinds & FREEFORM or seen == STRING else seen
