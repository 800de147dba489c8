"""What a gate adds to its DAG, so that blocking also holds where the gate's own process cannot act."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import TriggerRule

from airflow_provider_drift.operators.downstream import (
    HEEDLESS_RULES,
    LENIENT_RULES,
    NO_FAILURE_RULES,
    Downstream,
    empty_id,
    guard_id,
    index_guard_id,
    is_escort,
    is_heedless,
    unmapped_group,
    verdict_id,
)
from airflow_provider_drift.operators.escorts import DriftEmpty, DriftGuard, Escort

if TYPE_CHECKING:
    from airflow.sdk.types import Operator

# The DAG's default_args are meant for its author's tasks.
_PLAIN: dict[str, Any] = {
    "depends_on_past": False,
    "wait_for_downstream": False,
    **dict.fromkeys(["inlets", "outlets", "pre_execute", "post_execute", "map_index_template"]),
    **dict.fromkeys(["on_execute_callback", "on_success_callback", "on_skipped_callback"]),
}


class DriftVerdict(Escort, EmptyOperator):
    """A leaf that fails with its gate. Only leaves decide the state of a run, and skipped ones are green."""

    def prepare_template(self) -> None:
        # The one call that Airflow makes on a task once its DAG is complete. A mapped gate does not get it.
        gate = self.dag.task_dict[self.gate_id]
        # Wiring by `dag.leaves` or by a setup's `with` block takes this task in, and it must stay a leaf.
        for child in self.downstream_list:
            child.upstream_task_ids.remove(self.task_id)
            gate.set_downstream(child)
        self.downstream_task_ids.clear()
        if self.gate_id not in self.upstream_task_ids:
            # An edge out of a loop is moved to the loop's last task, which a blocked gate may skip.
            _connect(gate, self)
            self.trigger_rule = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
        below = Downstream(gate, self.let_through)
        below.validate()
        # The scheduler itself holds back everything below a setup.
        if not gate.is_setup:
            _tie(below)
            _add_guards(below)
            if gate.get_needs_expansion():
                _add_empty(below, self)


def add_verdict(gate: Operator, let_through: Collection[str]) -> DriftVerdict:
    dag: Any = gate.dag
    is_mapped = gate.get_needs_expansion()
    verdict = DriftVerdict(
        task_id=verdict_id(gate),
        gate_id=gate.task_id,
        let_through=let_through,
        dag=dag,
        # In the gate's own group it would take the gate's place in `group >> load`.
        task_group=dag.task_group,
        # One skipped index may not hide the failure of another.
        trigger_rule="none_failed_min_one_success" if is_mapped and not dag.fail_fast else "all_success",
        **_PLAIN,
    )
    if dag.fail_fast:
        # At the first failure such a DAG skips all tasks but teardowns.
        verdict.is_teardown = verdict.on_failure_fail_dagrun = True
    gate.set_downstream(verdict)
    return verdict


def _tie(below: Downstream) -> None:
    gate = below.gate
    # The scheduler reads a gate's list of skipped tasks only for its children.
    gate.set_downstream([task for task in below.loads if task.trigger_rule in LENIENT_RULES])
    # These follow a teardown, or a task that is let through.
    gate.set_downstream([task for task in below.to_skip_on_failure() if task.trigger_rule == "all_success"])
    # A handler behind a skipped load would see no failure.
    failing = below.failing()
    handlers = [task for task in below.stoppable if task.trigger_rule == "one_failed"]
    gate.set_downstream([task for task in handlers if not task.upstream_task_ids & failing])


def _add_guards(below: Downstream) -> None:
    gate = below.gate
    # The guard's own success would count as the one success, which only the gate's children have anyway.
    deeper = [t for t in below.loads if t.trigger_rule in HEEDLESS_RULES and not is_escort(t)]
    heedless = [*filter(is_heedless, below.children), *deeper]
    if inside := list(filter(below.shares_index, heedless)):
        guard = _escort(DriftGuard, index_guard_id(gate), gate.task_group, "all_done", below)
        guard.set_downstream(inside)
    # Below an index that blocks and ends green, only an unmapped parent keeps a cleared load skipped.
    is_quiet = gate.get_needs_expansion() and below.on_block == "skip" and not below.dag.fail_fast
    if outside := below.outside([*heedless, *(below.children if is_quiet else ())]):
        _escort(DriftGuard, guard_id(gate), unmapped_group(gate), "all_done", below).set_downstream(outside)


def _add_empty(below: Downstream, verdict: DriftVerdict) -> None:
    gate = below.gate
    if below.dag.fail_fast:
        # Its loads fall with a skipped gate, so only the run's state is at stake. It allows no fitter rule.
        if below.on_block == "fail":
            _escort(DriftEmpty, empty_id(gate), unmapped_group(gate), "all_done_setup_success", below)
        return
    empty = _escort(DriftEmpty, empty_id(gate), unmapped_group(gate), "all_skipped", below)
    _connect(empty, verdict)
    # On other days it is skipped, which changes nothing for these rules. The rest fall with the gate.
    rules = ("all_done", "all_done_setup_success", "all_skipped", "one_failed", *NO_FAILURE_RULES)
    waiting = [t for t in below.outside(below.stoppable) if t.trigger_rule in rules and not is_escort(t)]
    empty.set_downstream(waiting)
    if guard := below.dag.task_dict.get(guard_id(gate)):
        empty.set_downstream(guard)


def _escort(kind: type[Escort], task_id: str, group: Any, rule: str, below: Downstream) -> Any:
    """A child of the gate, which is made once however often Airflow prepares the DAG."""
    gate = below.gate
    if task_id not in below.dag.task_dict:
        escort = kind(
            task_id=task_id.removeprefix(group.child_id("")),
            gate_id=gate.task_id,
            let_through=below.let_through,
            dag=gate.dag,
            task_group=group,
            trigger_rule=rule,
            retries=2,
            retry_delay=10,
            **_PLAIN,
        )
        gate.set_downstream(escort)
    return below.dag.task_dict[task_id]


def _connect(parent: Operator, child: Operator) -> None:
    """Unlike ``set_downstream``, this leaves an edge out of a loop where it is."""
    parent.downstream_task_ids.add(child.task_id)
    child.upstream_task_ids.add(parent.task_id)
