"""What a gate adds to its DAG, so that the scheduler holds every load until the batch has passed.

Whatever its trigger rule, a task runs only if each setup task above it, other than its own parents, has
succeeded. So a load that would not stop by itself is put below a setup that succeeds only on a pass:

    gate >> gate__passed (setup) >> gate__hold >> load >> gate__release (teardown, which ends the scope)

That needs no XCom of the scheduler's and no word from the gate, and it holds when a load is cleared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import TriggerRule

from airflow_provider_drift import compat
from airflow_provider_drift.operators.blocking.graph import Downstream
from airflow_provider_drift.operators.blocking.tasks import AddedTask, DriftEmpty, DriftMarker, DriftPassed

if TYPE_CHECKING:
    from airflow.sdk.types import Operator

VERDICT_SUFFIX = "__verdict"
# The pages learn a gate's loads from this parameter of its verdict, which Airflow's REST API shows.
LOADS_PARAM = "drift_loads"
# Cluster policies judge added tasks too, and a worker must be able to run them.
_AS_THE_GATE = (
    *(
        "owner",
        "queue",
        "pool",
        "executor",
        "executor_config",
        "run_as_user",
        "priority_weight",
        "weight_rule",
    ),
    *("retries", "retry_delay", "execution_timeout"),
)
# The DAG's default_args are meant for its author's tasks.
_PLAIN: dict[str, Any] = {
    "depends_on_past": False,
    "wait_for_downstream": False,
    **dict.fromkeys(["inlets", "outlets", "pre_execute", "post_execute", "map_index_template"]),
    **dict.fromkeys(["on_execute_callback", "on_success_callback", "on_skipped_callback"]),
}
# One more successful parent would change what these mean, and a skipped one does not.
_RULES_THAT_IGNORE_A_SKIP = ("none_failed_min_one_success", "all_skipped", "one_success", "one_done")


class DriftVerdict(DriftMarker):
    """A leaf task that fails with its gate.

    Only leaves decide the state of a run, so a handler that succeeds would otherwise make a blocked run
    green.
    """

    is_wired = False

    def __init__(self, *, let_through: Collection[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.let_through = let_through

    def prepare_template(self) -> None:
        # The one call that Airflow makes on a task once its DAG is complete. A mapped gate does not get it.
        gate = self.dag.task_dict[self.gate_id]
        self._stay_a_leaf(gate)
        below = Downstream(gate, self.let_through)
        below.validate()
        self.params[LOADS_PARAM] = sorted(below.loads)
        if gate.get_needs_expansion() and below.on_block == "fail":
            _add_empty(below, self)
        for (repeats, level), loads in _scopes(below).items():
            _hold(
                below, loads, repeats=repeats, suffix="_each" * repeats + (f"_{level + 1}" if level else "")
            )
        self.is_wired = True

    def _stay_a_leaf(self, gate: Operator) -> None:
        # Wiring by `dag.leaves` or by a setup's `with` block takes this task in.
        for child in self.downstream_list:
            child.upstream_task_ids.remove(self.task_id)
            gate.set_downstream(child)
        self.downstream_task_ids.clear()
        if self.gate_id not in self.upstream_task_ids:
            # An edge out of a loop is moved to the loop's last task, which need not fail with the gate.
            gate.downstream_task_ids.add(self.task_id)
            self.upstream_task_ids.add(self.gate_id)
            self.trigger_rule = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS


def verdict_id(gate: Operator) -> str:
    return gate.task_id + VERDICT_SUFFIX


def add_verdict(gate: Operator, let_through: Collection[str]) -> DriftVerdict:
    dag: Any = gate.dag
    # One skipped index may not hide the failure of another.
    rule = (
        "none_failed_min_one_success" if gate.get_needs_expansion() and not dag.fail_fast else "all_success"
    )
    # In the gate's own group it would take the gate's place in `group >> load`.
    verdict: DriftVerdict = _added(
        DriftVerdict, gate, "verdict", dag.task_group, rule, let_through=let_through
    )
    if dag.fail_fast:
        # At the first failure such a DAG skips all tasks but teardowns.
        verdict.is_teardown = verdict.on_failure_fail_dagrun = True
    gate.set_downstream(verdict)
    return verdict


def _is_wired(below: Downstream) -> bool:
    return getattr(below.dag.task_dict.get(verdict_id(below.gate)), "is_wired", False)


def require_wiring(below: Downstream) -> None:
    below.validate()
    if not _is_wired(below) and compat.runs_on_a_worker():
        raise compat.UnsupportedAirflowError("a call of prepare_template() when it loads a DAG")


def skip_unless_wired(ti: Any, below: Downstream) -> None:
    """Skip the loads directly if the DAG lacks the added tasks, as under ``dag.test()`` in a script."""
    instances = []
    for load in () if _is_wired(below) else below.unstopped_loads():
        if below.repeats_with_gate(load) and ti.map_index >= 0:
            indexes: Sequence[int] = [ti.map_index]
        else:
            indexes = range(-1, ti.get_ti_count(ti.dag_id, task_ids=[load.task_id], run_ids=[ti.run_id]))
        instances += [(load.task_id, index) for index in indexes]
    compat.skip(instances)


def _scopes(below: Downstream) -> dict[tuple[bool, int], list[Operator]]:
    """Group the loads that can share a setup task.

    A handler between two loads would be held too, so those loads go into different groups.
    """
    unstopped = {task.task_id for task in below.unstopped_loads()}
    scopes, level, last_held = (
        defaultdict(list),
        defaultdict[str, int](int),
        defaultdict[str, int](lambda: -1),
    )
    for task in below.tasks:
        name, parents = task.task_id, task.upstream_task_ids
        last_held[name] = max(last_held[parent] for parent in parents)
        level[name] = max(level[parent] for parent in parents) if name in below.loads else last_held[name] + 1
        if name in unstopped:
            last_held[name] = level[name]
            scopes[below.repeats_with_gate(task), level[name]].append(task)
    return scopes


def _hold(below: Downstream, loads: Sequence[Operator], *, repeats: bool, suffix: str) -> None:
    gate, dag = below.gate, below.dag
    group = gate.task_group if repeats else _outer_group(below)
    # After a loop, the task follows the loop's last one, which is itself a load.
    is_after_loop = not repeats and compat.is_loop(below.repeating)
    is_skipping = below.on_block == "skip"
    # Below a gate that a branch has passed by, tasks follow their own rules.
    follows_skip = dag.fail_fast or gate.is_setup or (is_skipping and is_after_loop)
    kind = DriftPassed if is_skipping and not is_after_loop else DriftMarker
    passed = _added(kind, gate, f"passed{suffix}", group, "all_success" if follows_skip else "none_failed")
    gate.set_downstream(passed.as_setup())
    if not (repeats or follows_skip) and (empty := dag.task_dict.get(_id_in(group, gate, "empty"))):
        empty.set_downstream(passed)
    for load in loads:
        parent = passed
        if load.trigger_rule != "all_success":
            parent = parent >> _added(DriftMarker, gate, f"hold{suffix}", group, "all_success")
        if load.trigger_rule in _RULES_THAT_IGNORE_A_SKIP:
            parent = parent >> _added(DriftMarker, gate, f"hold_join{suffix}", group, "all_skipped")
        parent.set_downstream(load)
    authors = {task.task_id for task in below.tasks if not task.is_teardown}
    if (passed.get_flat_relative_ids(upstream=False) & authors) - below.loads.keys():
        release = _added(
            DriftMarker, gate, f"release{suffix}", below.repeating if repeats else dag.task_group
        )
        release.as_teardown(setups=passed).set_upstream(loads)


def _add_empty(below: Downstream, verdict: DriftVerdict) -> None:
    gate = below.gate
    # A fail_fast DAG allows no fitter rule, and its loads fall with a skipped gate.
    rule = "all_done_setup_success" if below.dag.fail_fast else "all_skipped"
    empty = _added(DriftEmpty, gate, "empty", _outer_group(below), rule)
    gate.set_downstream(empty)
    if not below.dag.fail_fast:
        handlers = [task for task in below.tasks if task.trigger_rule == "one_failed"]
        empty.set_downstream([verdict, *(task for task in handlers if not below.repeats_with_gate(task))])


def _outer_group(below: Downstream) -> Any:
    """The nearest group around the gate in which a task has one instance."""
    return below.gate.task_group if below.repeating is None else below.repeating.parent_group


def _id_in(group: Any, gate: Operator, role: str) -> str:
    """A group puts its own id before that of a task, and the gate's may lack it."""
    prefix = group.child_id("")
    return f"{prefix}{gate.task_id.removeprefix(prefix)}__{role}"


def _added(
    kind: type[AddedTask], gate: Operator, role: str, group: Any, rule: str = "all_success", **options: Any
) -> Any:
    """The task is made once, however often Airflow prepares the DAG."""
    dag: Any = gate.dag
    if (task_id := _id_in(group, gate, role)) not in dag.task_dict:
        settings = {name: getattr(gate, name) for name in _AS_THE_GATE} | _PLAIN | options
        own_id = task_id.removeprefix(group.child_id(""))
        kind(task_id=own_id, gate_id=gate.task_id, dag=dag, task_group=group, trigger_rule=rule, **settings)
    return dag.task_dict[task_id]
