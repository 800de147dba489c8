"""What happens while a DAG file is parsed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, ObjectStoragePath, TaskGroup, task, task_group

import airflow_provider_drift
from airflow_provider_drift import (
    ConfigError,
    DatatypeValidationOperator,
    DriftGateOperator,
    Files,
    ReferentialIntegrityOperator,
    SchemaDrift,
    SchemaDriftOperator,
    SchemaMatchesSensor,
    Split,
)
from tests.support.airflow import airflow_env

DAGS = Path(__file__).parents[1] / "servers" / "operators" / "dags"


def python(code, home, **variables):
    env = airflow_env(home, DAGS) | variables
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def step(name, rule="all_success"):
    return EmptyOperator(task_id=name, trigger_rule=rule)


def gate(**options):
    return SchemaDriftOperator(task_id="gate", source="orders.csv", **options)


@task
def deliver():
    return ["orders.csv"]


def test_declaring_a_gate_imports_no_engine(tmp_path):
    code = """
import sys
from airflow.sdk import DAG
from airflow_provider_drift import Contract, DriftGateOperator, Files, Frame, SchemaDriftOperator
with DAG("d") as dag:
    orders = Files("s3://in/{{ ds }}/*.csv", conn_id="lake", contract=Contract("o", {"id": "int not null"}))
    DriftGateOperator(task_id="a", sources=[orders, Frame([{"id": 1}], contract={"id": "int"})])
    SchemaDriftOperator.partial(task_id="b").expand(source=[orders])
dag.resolve_template_files()
print(sorted({"pyarrow", "duckdb", "sqlglot", "numpy", "alembic"} & set(sys.modules)))
"""
    assert python(code, tmp_path) == "[]"


def test_the_serialised_dags_are_the_same_in_every_process(tmp_path):
    code = """
import json, warnings
from airflow.dag_processing.dagbag import DagBag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.serialized_objects import DagSerialization
bag = DagBag()
assert bag.dags and not bag.import_errors, bag.import_errors
with warnings.catch_warnings(action="error"):
    for dag in bag.dags.values():
        dag.check_cycle()
serialised = {name: DagSerialization.to_dict(dag) for name, dag in sorted(bag.dags.items())}
assert " at 0x" not in json.dumps(serialised)
print({name: SerializedDagModel.hash(dag) for name, dag in serialised.items()})
"""
    assert python(code, tmp_path, PYTHONHASHSEED="1") == python(code, tmp_path, PYTHONHASHSEED="2")


@pytest.mark.parametrize(
    "declare",
    [
        lambda path: DriftGateOperator(task_id="gate", checks=[SchemaDrift(Files(["a.csv", path]))]),
        lambda path: DriftGateOperator(task_id="gate", sources=[{"path": path}]),
        lambda path: DriftGateOperator(task_id="gate", sources=path),
        lambda path: DatatypeValidationOperator(task_id="gate", source="a.csv", split=Split(path, "bad")),
        lambda path: SchemaDriftOperator.partial(task_id="gate").expand(source=[Files(path)]),
        lambda path: SchemaDriftOperator.partial(task_id="gate", source=Files(path)).expand(sample_rows=[1]),
        lambda path: SchemaDriftOperator.partial(task_id="gate").expand_kwargs([{"source": Files(path)}]),
        lambda path: SchemaMatchesSensor(task_id="wait", source=Files(path, contract="orders")),
        lambda path: SchemaMatchesSensor.partial(task_id="wait").expand(source=[Files(path, contract="o")]),
    ],
)
def test_a_gate_waits_for_the_task_whose_output_it_names(declare):
    with DAG("d"):
        assert declare(deliver()).upstream_task_ids == {"deliver"}


def test_rendering_leaves_a_shared_source_as_declared():
    shared = Files("in/{{ ds }}.csv")
    with DAG("d"):
        gates = {day: DriftGateOperator(task_id=day, checks=[SchemaDrift(shared)]) for day in ("mon", "tue")}
    for day, each in gates.items():
        each.render_template_fields({"ds": day})
    assert [each.checks[0].source.path for each in gates.values()] == [("in/mon.csv",), ("in/tue.csv",)]
    assert shared.path == ("in/{{ ds }}.csv",)


@pytest.mark.parametrize("operator", [SchemaDriftOperator, SchemaMatchesSensor])
@pytest.mark.parametrize("source", [dict, Files])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (Path("in/{{ ds }}.csv"), "in/mon.csv"),
        (ObjectStoragePath("s3://in/{{ ds }}/*.csv"), "s3://in/mon/*.csv"),
        (ObjectStoragePath("file://lake@/in/{{ ds }}.csv"), "file://lake@/in/mon.csv"),
    ],
)
def test_gates_and_sensors_render_a_path_object_alike(operator, source, path, expected):
    with DAG("d"):
        each = operator(task_id="each", source=source(path=path, contract="orders"))
    each.render_template_fields({"ds": "mon"})
    assert (each.source.path, each.source.name) == ((expected,), expected.replace("mon", "{{ ds }}"))


def test_an_output_in_an_object_store_is_rendered():
    with DAG("d"):
        split = Split(ObjectStoragePath("s3://out/{{ ds }}/good"), Path("{{ ds }}/rejected"))
        each = DatatypeValidationOperator(task_id="gate", source="a.csv", split=split)
    each.render_template_fields({"ds": "mon"})
    assert (str(each.split.good), str(each.split.rejected)) == ("s3://out/mon/good", "mon/rejected")


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (
            lambda: SchemaMatchesSensor(task_id="s", source="a", deferable=True),
            TypeError,
            "mean 'deferrable'",
        ),
        (lambda: gate(on_blocked="skip"), TypeError, "no option 'on_blocked'. Did you mean 'on_block'"),
        (lambda: gate(on_block="skp"), ConfigError, "Did you mean 'skip'"),
        (lambda: gate(fail_on="critcal"), ConfigError, "Did you mean 'critical'"),
        (lambda: gate(severities={"orphan": "hihg"}), ConfigError, "Unknown severity 'hihg'"),
        (lambda: gate(sample_files=0), ConfigError, "sample_files"),
        (lambda: SchemaDriftOperator.partial(task_id="g", failon="low"), TypeError, "mean 'fail_on'"),
        (lambda: SchemaDriftOperator.partial(task_id="g", on_block="warn"), ConfigError, "on_block 'warn'"),
        (lambda: DriftGateOperator(task_id="g"), ConfigError, "nothing to check"),
        (lambda: DriftGateOperator(task_id="g", checks=[Files("a.csv")]), ConfigError, "checks takes checks"),
        (
            lambda: ReferentialIntegrityOperator(task_id="g", source="a", reference="b", on=[]),
            ConfigError,
            "on ",
        ),
    ],
)
def test_a_wrong_option_is_refused_at_once(declare, error, message):
    with DAG("d"), pytest.raises(error, match=message):
        declare()


def always(**options):
    gate(**options) >> step("middle") >> step("load", "always")


def another_parent(**options):
    [gate(**options), step("other")] >> step("load", "one_success")


def any_parents_success(**options):
    [gate(**options) >> step("middle"), step("other")] >> step("load", "all_done_min_one_success")


def first_good_index(**options):
    SchemaDriftOperator.partial(task_id="gate", **options).expand(source=["a", "b"]) >> step(
        "load", "one_done"
    )


@pytest.mark.parametrize("wire", [always, another_parent, any_parents_success, first_good_index])
def test_a_load_that_no_gate_can_stop_is_named_unless_let_through(wire):
    with DAG("refused") as refused:
        wire()
    with pytest.raises(ConfigError, match=r"cannot stop 'load' \(trigger_rule="):
        refused.resolve_template_files()

    with DAG("accepted") as accepted:
        wire(let_through=["load"])
    accepted.resolve_template_files()
    assert "load" in accepted.task_ids


def test_a_misspelt_task_is_not_let_through():
    with DAG("d") as dag:
        gate(let_through="notfy") >> step("notify", "all_done")
    with pytest.raises(ConfigError, match="Did you mean 'notify'"):
        dag.resolve_template_files()


def test_a_join_below_the_gate_is_accepted_and_left_as_it_is():
    with DAG("d") as dag:
        join = gate() >> [step("left"), step("right")] >> step("join", "one_success")
    dag.resolve_template_files()
    assert join.upstream_task_ids == {"left", "right"}
    assert sorted(dag.task_ids) == ["gate", "gate__verdict", "join", "left", "right"]


def test_a_gate_that_joins_its_dag_late_is_wired_like_any_other():
    late = gate()
    with DAG("d") as dag:
        late >> step("load", "all_done")
    for _ in range(2):
        dag.resolve_template_files()
    assert sorted(dag.task_ids) == ["gate", "gate__hold", "gate__passed", "gate__verdict", "load"]


@pytest.mark.filterwarnings("error:.*depend on each other in a cycle")
@pytest.mark.parametrize("prefix", [True, False])
def test_what_follows_a_mapped_group_is_held_from_outside_it(prefix):
    @task_group(prefix_group_id=prefix)
    def each(path):
        gate() >> step("load", "all_done")

    with DAG("d") as dag, TaskGroup("outer"):
        last = each.expand(path=deliver()) >> step("last", "all_done")
    for _ in range(2):
        dag.resolve_template_files()
    dag.check_cycle()
    added = [task for task in last.upstream_list if "__" in task.task_id]
    assert sorted(task.task_id.rpartition("__")[2] for task in added) == ["hold"]
    assert {task.task_group.group_id for task in added} == {"outer"}
    assert not any(task.get_needs_expansion() for task in added)


@pytest.mark.parametrize("on_block", ["fail", "skip"])
def test_added_tasks_take_the_settings_of_their_gate_and_pass_a_cluster_policy(tmp_path, on_block):
    settings = {"owner": "team", "queue": "data", "pool": "checks", "executor": "LocalExecutor", "retries": 3}
    settings["executor_config"] = {"image": "drift"}
    (tmp_path / "config").mkdir()
    (tmp_path / "config/airflow_local_settings.py").write_text(f"""
from airflow.exceptions import AirflowClusterPolicyViolation
def task_policy(task):
    if any(getattr(task, name) != value for name, value in {settings}.items()):
        raise AirflowClusterPolicyViolation(task.task_id)
""")
    (tmp_path / "dag.py").write_text(f"""
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow_provider_drift import SchemaDriftOperator
own = {settings}
with DAG("d"):
    plain = SchemaDriftOperator(task_id="plain", source="a", on_block="{on_block}", **own)
    mapped = SchemaDriftOperator.partial(task_id="mapped", on_block="{on_block}", **own).expand(source=["a"])
    load = EmptyOperator(task_id="load", trigger_rule="none_failed_min_one_success", **own)
    [plain, mapped] >> load >> EmptyOperator(task_id="alert", trigger_rule="one_failed", **own)
""")
    code = f"""
from airflow.dag_processing.dagbag import DagBag
bag = DagBag("{tmp_path}/dag.py", known_pools=None)
assert not bag.import_errors, bag.import_errors
bag.dags["d"].validate()
print(len([name for name in bag.dags["d"].task_ids if "__" in name]))
"""
    assert int(python(code, tmp_path)) >= 10


@pytest.mark.parametrize(
    ("damage", "lack"),
    [
        ("del BaseOperator._set_xcomargs_dependencies", "BaseOperator._set_xcomargs_dependencies"),
        ("del DAG.resolve_template_files", "DAG.resolve_template_files"),
    ],
)
def test_an_airflow_without_a_hook_of_ours_refuses_the_dag(tmp_path, damage, lack):
    code = f"""
from airflow.sdk import DAG, BaseOperator
{damage}
try:
    from airflow_provider_drift import SchemaDriftOperator
except RuntimeError as error:
    print(error)
"""
    assert f"lacks airflow.sdk.{lack}, which airflow-provider-drift needs" in python(code, tmp_path)


def test_only_compat_uses_airflows_internals():
    package = Path(airflow_provider_drift.__file__).parent
    internal = re.compile(
        r"airflow\.(sdk\.(execution_time|_shared)|models|utils|settings|secrets|api_fastapi)\b"
    )
    assert [path.name for path in package.rglob("*.py") if internal.search(path.read_text())] == ["compat.py"]
