"""Finds text files whose columns changed places. A loader that goes by position would swap them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_drift.checks.drift import moved_names
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.scan.base import Scan

Order = tuple[str, ...]
# Files that lack different columns have different orders, and each is compared with so many earlier ones.
_ORDERS_COMPARED = 20


@dataclass(frozen=True)
class Moved:
    parts: set[int]
    # The names that have changed places, as these files have them and as they were.
    found: Sequence[str]
    usual: Sequence[str]
    # A file that has them as they were. None: the last batch that passed.
    usual_in: int | None


def compare_orders(scan: Scan, earlier: Order) -> tuple[Order, list[Moved]]:
    """Return the batch's usual order, and the files that contradict it or the earlier one.

    Where the whole source keeps to one order and only its contract has another, that is a remark.
    """
    orders, plan = scan.findings.column_orders, scan.plan
    declared = [field.name for field in (plan.drifts or plan.validations)[0].contract.fields]

    def preference(order: Order) -> tuple[bool, int, bool]:
        return bool(moved_names(order, earlier)), -len(orders[order]), bool(moved_names(order, declared))

    accepted: dict[Order, int | None] = {earlier: None}
    moves = []
    for order in sorted(orders, key=preference):
        rivals = ((usual, names) for usual in accepted if (names := moved_names(order, usual)))
        if conflict := next(rivals, None):
            usual, names = conflict
            moves.append(Moved(orders[order], names, moved_names(usual, order), accepted[usual]))
            continue
        if len(accepted) < _ORDERS_COMPARED:
            accepted.setdefault(order, min(orders[order]))
        for part in sorted(orders[order]) if plan.drifts and moved_names(order, declared) else ():
            scan.findings.add_problem(IssueKind.LAYOUT_CHANGED, part, "another order of columns")
    return max(orders, key=lambda order: len(orders[order])), moves
