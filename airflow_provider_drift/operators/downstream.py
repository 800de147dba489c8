"""Reads the graph below a gate: which tasks are loads, and how each can be stopped."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.model.errors import ConfigError, suggest

if TYPE_CHECKING:
    from airflow.sdk.types import Operator

FAILURE_RULES = ("one_failed", "all_failed")
# These start on the first parent that qualifies, without waiting for the others.
EAGER_RULES = ("one_success", "one_done", "one_failed")
NO_FAILURE_RULES = ("none_failed", "none_failed_min_one_success")
# These start although a parent has failed.
HEEDLESS_RULES = ("all_done", "all_done_setup_success", "none_skipped")
# These need no successful parent, and one more changes nothing.
LENIENT_RULES = (*HEEDLESS_RULES, "none_failed")
# With these, one skipped parent is enough for a task to be skipped.
SKIP_FOLLOWING_RULES = ("all_success", "none_skipped", "all_done_min_one_success")


def verdict_id(gate: Operator) -> str:
    return f"{gate.task_id}__verdict"


def empty_id(gate: Operator) -> str:
    return _id_within(unmapped_group(gate), f"{gate.task_id}__empty")


def guard_id(gate: Operator) -> str:
    return _id_within(unmapped_group(gate), f"{gate.task_id}__guard")


def index_guard_id(gate: Operator) -> str:
    """Of the guard inside the gate's mapped task group."""
    return f"{gate.task_id}__index_guard"


def unmapped_group(gate: Operator) -> Any:
    """The nearest group around the gate in which a task has one instance."""
    mapped = gate.get_closest_mapped_task_group()
    return gate.task_group if mapped is None else mapped.parent_group


def _id_within(group: Any, task_id: str) -> str:
    """A group puts its own id before that of a task, and the gate's may lack it."""
    prefix = group.child_id("")
    return f"{prefix}{task_id.removeprefix(prefix)}"


def is_escort(task: Operator) -> bool:
    """Whether some gate has added the task."""
    return getattr(task, "is_escort", False)


def is_heedless(task: Operator) -> bool:
    """Whether the task may start although a parent has failed."""
    return task.trigger_rule in (*HEEDLESS_RULES, "all_done_min_one_success")


class Downstream:
    """The tasks below one gate, sorted into teardowns, failure handlers, tasks let through, and loads."""

    def __init__(self, gate: Operator, let_through: Collection[str]) -> None:
        self.gate = gate
        self.dag: Any = gate.dag
        self.let_through = let_through
        # The tasks that the gate adds to speak for all of its indexes.
        self.escort_ids = {verdict_id(gate), empty_id(gate), guard_id(gate)}
        below = {task.task_id: task for task in gate.get_flat_relatives(upstream=False)}
        order = TopologicalSorter({name: sorted(below[name].upstream_task_ids) for name in sorted(below)})
        # Parents come before their children.
        self.tasks = [below[name] for name in order.static_order() if name in below]
        self.stoppable = [t for t in self.tasks if not t.is_teardown and t.task_id not in let_through]

        gated, handlers = {gate.task_id, *below}, set[str]()
        for task in self.tasks:
            follows_handlers = (
                task.trigger_rule == "all_success" and task.upstream_task_ids & gated <= handlers
            )
            if task.trigger_rule in FAILURE_RULES or follows_handlers:
                handlers.add(task.task_id)
        self.loads = [task for task in self.stoppable if task.task_id not in handlers]

    @property
    def on_block(self) -> str:
        """As the DAG file states it for all indexes."""
        gate: Any = self.gate
        return str(gate.partial_kwargs.get("on_block", "fail") if gate.is_mapped else gate.on_block)

    @property
    def children(self) -> list[Operator]:
        """The author's loads right below the gate."""
        return [t for t in self.loads if self.gate.task_id in t.upstream_task_ids and not is_escort(t)]

    def outside(self, tasks: Iterable[Operator]) -> list[Operator]:
        """Those of the tasks that follow all indexes of the gate, without the ones that it has added."""
        return [task for task in tasks if not self.shares_index(task) and task.task_id not in self.escort_ids]

    def shares_index(self, task: Operator) -> bool:
        """Whether the task lies in the gate's mapped task group, and so has an instance for each gate."""
        group = self.gate.get_closest_mapped_task_group()
        return group is not None and task.get_closest_mapped_task_group() is group

    def to_skip_on_failure(self) -> list[Operator]:
        """The loads that a failed gate would not stop.

        The others are left to end as ``upstream_failed``, which is what failure handlers react to.
        """
        failed, stopped, skipped = self.failing(), {self.gate.task_id}, []
        for task in self.loads:
            falls_with_parent = task.trigger_rule == "all_success" and task.upstream_task_ids & stopped
            sees_failure = task.trigger_rule in NO_FAILURE_RULES and task.upstream_task_ids & failed
            if not (falls_with_parent or sees_failure):
                skipped.append(task)
            stopped.add(task.task_id)
        return skipped

    def failing(self) -> set[str]:
        """The tasks that are sure to fail with the gate. One with another parent may be skipped first."""
        failed = {self.gate.task_id}
        for task in self.tasks:
            # The task that stands in for an empty gate decides nothing for a child of one that ran.
            parents = {
                parent.task_id
                for parent in task.upstream_list
                if not (is_escort(parent) and parent.trigger_rule == "all_skipped")
            }
            if task.trigger_rule in ("all_success", *NO_FAILURE_RULES) and parents <= failed:
                failed.add(task.task_id)
        return failed

    def validate(self) -> None:
        """Refuse a load that can start before the gate has a verdict."""
        known = self.dag.task_ids
        for name in self.let_through:
            if name not in known:
                raise ConfigError(
                    f"let_through of {self.gate.task_id!r} names {name!r}, which is no task of this DAG. "
                    f"{suggest(name, known)}"
                )
        loads = {task.task_id for task in self.loads}
        if early := [task for task in self._early() if task.task_id in loads]:
            named = ", ".join(f"{task.task_id!r} ({_rule(task)})" for task in early)
            raise ConfigError(
                f"The gate {self.gate.task_id!r} cannot stop {named}, which can start before the gate ends. "
                "Use a trigger rule that waits for the gate or, for a task that loads nothing, "
                f"set let_through={[task.task_id for task in early]!r}."
            )

    def _early(self) -> Iterator[Operator]:
        waiting, loads = {self.gate.task_id}, {task.task_id for task in self.loads}
        for task in self.tasks:
            if task.trigger_rule == "always":
                waits = False
            elif task.trigger_rule in EAGER_RULES:
                waits = task.upstream_task_ids <= waiting and not self._hears_one_index(task)
            elif task.trigger_rule in LENIENT_RULES and task.task_id in loads:
                # The wiring makes these children of the gate itself.
                waits = True
            else:
                waits = bool(task.upstream_task_ids & waiting)
            if waits:
                waiting.add(task.task_id)
            else:
                yield task

    def _hears_one_index(self, task: Operator) -> bool:
        """Whether one good index of a mapped gate can start the task while another is being checked."""
        if self.gate.is_mapped:
            return self.gate.task_id in task.upstream_task_ids
        return not self.shares_index(task) and any(map(self.shares_index, task.upstream_list))


def _rule(task: Operator) -> str:
    return f"trigger_rule={getattr(task.trigger_rule, 'value', task.trigger_rule)!r}"
