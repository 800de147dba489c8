"""Finds the loads below a gate, and those whose trigger rule would run them after a block."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

from airflow_provider_drift import compat
from airflow_provider_drift.model.errors import ConfigError, suggest

if TYPE_CHECKING:
    from airflow.sdk.types import Operator

FAILURE_RULES = ("one_failed", "all_failed")
# These start on the first parent that qualifies, without waiting for the others.
EAGER_RULES = ("one_success", "one_done")
# These start only if some parent has run.
NEEDY_RULES = (*EAGER_RULES, "none_failed_min_one_success", "all_done_min_one_success")


def is_added(task: Operator) -> bool:
    """Whether some gate has added the task."""
    return hasattr(task, "gate_id")


def repeating_group(task: Operator) -> Any:
    """The nearest group around the task that is mapped or loops, if there is one."""
    group: Any = task.task_group
    while (
        group is not None and group is not task.get_closest_mapped_task_group() and not compat.is_loop(group)
    ):
        group = group.parent_group
    return group


def _parents(task: Operator) -> set[str]:
    return {parent.task_id for parent in task.upstream_list if not is_added(parent)}


class Downstream:
    """The author's tasks below one gate. Each is a load, except teardowns, handlers and ``let_through``."""

    def __init__(self, gate: Operator, let_through: Collection[str]) -> None:
        self.gate, self.let_through = gate, let_through
        self.dag: Any = gate.dag
        self.repeating = repeating_group(gate)
        below = {task.task_id: task for task in gate.get_flat_relatives(upstream=False) if not is_added(task)}
        order = TopologicalSorter({name: sorted(_parents(below[name])) for name in sorted(below)})
        # Parents come before their children.
        self.tasks = [below[name] for name in order.static_order() if name in below]
        self._gated = {gate.task_id, *below}

        handlers = set[str]()
        for task in self.tasks:
            follows_handlers = task.trigger_rule == "all_success" and _parents(task) & self._gated <= handlers
            if task.trigger_rule in FAILURE_RULES or follows_handlers:
                handlers.add(task.task_id)
        exempt = {*handlers, *let_through}
        self.loads = {t.task_id: t for t in self.tasks if not t.is_teardown and t.task_id not in exempt}

    @property
    def on_block(self) -> str:
        """The gate's ``on_block`` as the DAG file states it, which holds for all mapped indexes."""
        gate: Any = self.gate
        return str(gate.partial_kwargs.get("on_block", "fail") if gate.is_mapped else gate.on_block)

    def repeats_with_gate(self, task: Operator) -> bool:
        """Whether the task has an instance for each instance of the gate's mapped group or loop."""
        group: Any = task.task_group
        while group is not None and group is not self.repeating:
            group = group.parent_group
        return group is not None

    def unstopped_loads(self) -> list[Operator]:
        """Those whose own trigger rule could start them after a block, even if all loads above them stop."""
        return [task for task in self.loads.values() if not self._stops_by_itself(task)]

    def _stops_by_itself(self, task: Operator) -> bool:
        parents = _parents(task)
        if task.trigger_rule == "all_success":
            # A gate that skips its loads ends as a success.
            fails_with_gate = self.gate.task_id in parents and self.on_block == "fail"
            return fails_with_gate or not parents.isdisjoint(self.loads)
        return task.trigger_rule in NEEDY_RULES and parents <= self.loads.keys() and not self._fans_in(task)

    def _fans_in(self, task: Operator) -> bool:
        """Whether the task follows many instances of the gate, of which some may pass."""
        if self.gate.is_mapped:
            return self.gate.task_id in task.upstream_task_ids
        is_mapped = self.gate.get_needs_expansion()
        return (
            is_mapped
            and not self.repeats_with_gate(task)
            and any(map(self.repeats_with_gate, task.upstream_list))
        )

    def validate(self) -> None:
        """Refuse a load that the scheduler cannot be made to hold."""
        known = self.dag.task_ids
        for name in self.let_through:
            if name not in known:
                raise ConfigError(
                    f"let_through of {self.gate.task_id!r} names {name!r}, which is no task of this DAG. "
                    f"{suggest(name, known)}"
                )
        if refused := list(self._refused()):
            named = "; nor ".join(f"{task.task_id!r} ({_rule(task)}), {why}" for task, why in refused)
            raise ConfigError(
                f"The gate {self.gate.task_id!r} cannot stop {named}. For a task that loads nothing, "
                f"set let_through={[task.task_id for task, _ in refused]!r}."
            )

    def _refused(self) -> Iterator[tuple[Operator, str]]:
        for task in self.unstopped_loads():
            rule, parents = task.trigger_rule, _parents(task)
            if rule == "always" or (rule in EAGER_RULES and (parents - self._gated or self._fans_in(task))):
                yield task, "which can start before the gate ends. Use a rule that waits for all its parents"
            elif rule == "all_done_min_one_success" and self.gate.task_id not in parents:
                yield (
                    task,
                    "which another parent's success would start. Make it a child of the gate, "
                    "or use 'all_done' or 'none_failed_min_one_success'",
                )


def _rule(task: Operator) -> str:
    return f"trigger_rule={getattr(task.trigger_rule, 'value', task.trigger_rule)!r}"
