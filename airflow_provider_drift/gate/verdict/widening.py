"""The wider type that a field's values need, where some have outgrown its own.

No value is measured. The column is validated again under wider types, so any engine can do it, a value
counts just if it would then be valid, and a proposal holds nothing but a type from a fixed list.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from airflow_provider_drift.checks.drift import NULLABLE
from airflow_provider_drift.checks.plan import rewritten
from airflow_provider_drift.checks.validation import reasons, without_rules
from airflow_provider_drift.gate.plan.engines import Engines
from airflow_provider_drift.gate.verdict.type_changes import validated_again
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import BIGINT, MAX_PRECISION, STRING, DataType, Field, Kind, is_within
from airflow_provider_drift.scan.base import Scan

# Round, so that the next value that is one character longer needs no new proposal.
_LENGTHS = (10, 20, 50, 100, 255, 500, 1000, 2000, 4000)
# A sensitive field skips the small steps, which would tell how large its largest value is.
_SECRET_LENGTH, _SECRET_DIGITS = 255, 9
_USUAL_SCALE = 18
_TYPES_IN_A_PASS = 5


class Widening(NamedTuple):
    type: DataType
    # Whether most of the field's invalid values are valid in it.
    mends_most: bool


def widenings(contract: Contract, scans: Sequence[Scan], engines: Engines) -> dict[str, Widening]:
    """:param scans: every pass over the source."""
    if any(scan.findings.unread_parts for scan in scans):
        return {}
    trial, found = _Trial(contract, scans[0], engines), {}
    ends = {path: chain[-1] for path, chain in contract.paths.items()}
    tried = {
        path: [field.type, *widest]
        for path, field in ends.items()
        if (widest := _widest(field.type)) and _has_misfits(scans, path, field)
    }
    for path, counts in trial.invalid_rows(tried).items():
        own, fewest, is_secret = ends[path].type, min(counts), scans[0].plan.hides(path)
        if fewest == counts[0]:
            continue
        best = tried[path][counts.index(fewest)]
        for narrower in (_fewer_places, _smaller):
            best = trial.first_with(fewest, path, list(narrower(own, best, is_secret))) or best
        found[path] = Widening(best, 2 * fewest < counts[0])
    return found


def _has_misfits(scans: Sequence[Scan], path: str, field: Field) -> bool:
    """Whoever gives a column another type or a transform has said how to take its values."""
    settings = (
        item for scan in scans for v in scan.plan.validations for item in (v.check.columns or {}).items()
    )
    if any(is_within(path, name) and (c.type or c.transform or c.validate is False) for name, c in settings):
        return False
    rules, drifted = (
        set(reasons(field)[1:]),
        (item for scan in scans for item in scan.findings.schema.items()),
    )
    return any(
        key.field == path and difference.loses_values and difference.found != NULLABLE
        for key, faults in drifted
        for difference in faults.parts
    ) or any(
        key[1:] == (IssueKind.INVALID_VALUE, path) and rows.reasons.keys() - rules
        for scan in scans
        for key, rows in scan.findings.rows.items()
    )


def _decimal(whole: int, scale: int) -> DataType:
    return DataType(Kind.DECIMAL, precision=whole + scale, scale=scale)


def _widest(own: DataType) -> list[DataType]:
    if own.kind is Kind.DECIMAL and own.precision not in (None, MAX_PRECISION):
        # The digits are shared between the two sides of the point.
        whole, scale = own.digits
        scales = (max(scale, min(_USUAL_SCALE, MAX_PRECISION - whole)), scale, MAX_PRECISION - whole)
        return [_decimal(MAX_PRECISION - places, places) for places in dict.fromkeys(scales)]
    return {Kind.SMALLINT: [BIGINT], Kind.INT: [BIGINT], Kind.VARCHAR: [STRING]}.get(own.kind, [])


def _steps(own: int, most: int, is_secret: bool) -> list[int]:
    return [n for n in range(own, most) if n == own or not is_secret or n % _SECRET_DIGITS == 0]


def _fewer_places(own: DataType, wide: DataType, is_secret: bool) -> Iterator[DataType]:
    for scale in _steps(own.digits[1], wide.digits[1], is_secret) if own.kind is Kind.DECIMAL else ():
        yield _decimal(wide.digits[0], scale)


def _smaller(own: DataType, wide: DataType, is_secret: bool) -> Iterator[DataType]:
    if own.kind is Kind.DECIMAL:
        yield from (_decimal(n, wide.digits[1]) for n in _steps(own.digits[0], wide.digits[0], is_secret))
    elif own.kind is Kind.VARCHAR:
        lengths = (n for n in _LENGTHS if n > (own.length or 0) and (n >= _SECRET_LENGTH or not is_secret))
        yield from (DataType(Kind.VARCHAR, length=length) for length in lengths)
    elif own.kind is Kind.SMALLINT and not is_secret:
        yield DataType(Kind.INT)


class _Trial:
    def __init__(self, contract: Contract, scan: Scan, engines: Engines) -> None:
        self._contract, self._scan, self._engines = contract, scan, engines

    def invalid_rows(self, tried: Mapping[str, Sequence[DataType]]) -> dict[str, list[int]]:
        """In one pass, for each field under each of its types. Nothing, if that pass fails."""
        if not tried:
            return {}
        rounds = (dict(zip(tried, types, strict=True)) for types in zip_longest(*tried.values()))
        contracts = {f"widening#{number}": self._with(types) for number, types in enumerate(rounds)}
        findings = validated_again(self._scan, self._contract, contracts, None, self._engines)
        counts = {(t.check, t.field): rows.count for t, rows in findings.rows.items()}
        return {
            path: [counts.get((name, path), 0) for name in list(contracts)[: len(types)]]
            for path, types in tried.items()
            if not findings.unread_parts
        }

    def first_with(self, invalid_rows: int, path: str, types: Sequence[DataType]) -> DataType | None:
        for start in range(0, len(types), _TYPES_IN_A_PASS):
            batch = types[start : start + _TYPES_IN_A_PASS]
            if invalid_rows in (counts := self.invalid_rows({path: batch}).get(path, [])):
                return batch[counts.index(invalid_rows)]
        return None

    def _with(self, types: Mapping[str, DataType | None]) -> Contract:
        """The field keeps its rules: no wider type helps a value that is above its maximum."""

        def tested(path: str, field: Field) -> Field:
            field = replace(field, type=type_) if (type_ := types.get(path)) else without_rules(field)
            return replace(field, required=False, present=None, unique=False, default=None)

        tops = {chain[0].name: chain[0] for chain in (self._contract.paths[p] for p in types if types[p])}
        return Contract(self._contract.name, [rewritten(top, name, tested) for name, top in tops.items()])
