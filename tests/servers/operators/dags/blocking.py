"""DAGs with every kind of task below a gate. The run's conf says how the gate fares."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseOperator, TaskGroup, get_current_context, task, task_group

from airflow_provider_drift import Contract, DatatypeValidationOperator, Files

DATA = Path(__file__).parent / "data"
ORDERS = Contract("orders", {"id": "bigint not null", "amount": "decimal(8,2)"})
WAITING_RULES = [
    "all_success",
    "all_done",
    "all_done_min_one_success",
    "all_done_setup_success",
    "all_skipped",
    "none_failed",
    "none_failed_min_one_success",
    "none_skipped",
]
EAGER_RULES = ["one_success", "one_done"]


def conf(name, default=None):
    return get_current_context()["dag_run"].conf.get(name, default)


def disconnect_disk():
    from airflow_provider_drift.sources.files.local import LocalStorage

    def refuse(*_):
        raise ConnectionRefusedError("Connection refused")

    LocalStorage.find, LocalStorage.is_outage = refuse, lambda *_: True


class Gate(DatatypeValidationOperator):
    """Meets the run's mishap just as its checks begin; a mapped one, only in its first index."""

    def _to_run(self, context):
        ti = get_current_context()["ti"]
        mishap = conf("mishap") if ti.map_index < 1 else None
        if mishap == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if mishap == "terminate":
            os.kill(os.getpid(), signal.SIGTERM)
        if mishap == "crash":
            raise MemoryError
        if mishap == "hang":
            time.sleep(600)
        if ti.try_number <= conf("outages", 0):
            disconnect_disk()
        return super()._to_run(context)


class Load(BaseOperator):
    def __init__(self, *, part, **kwargs):
        super().__init__(**kwargs)

    def execute(self, context):
        self.log.info("Loaded")


def step(name, rule="all_success"):
    return EmptyOperator(task_id=name, trigger_rule=rule)


def orders(path="{{ dag_run.conf.path }}"):
    return Files(path, contract=ORDERS)


@task
def listing():
    return sorted(map(str, Path(conf("folder")).glob("*.csv")))


def every_rule(gate, eager=True):
    other, middle = step("other"), step("middle")
    gate >> middle
    for rule in WAITING_RULES + EAGER_RULES:
        middle >> step(f"load_deep_{rule}", rule)
        if eager or rule in WAITING_RULES:
            gate >> step(f"load_direct_{rule}", rule)
    for rule in WAITING_RULES:
        [gate, other] >> step(f"load_joined_{rule}", rule)
        if rule != "all_done_min_one_success":
            [middle, other] >> step(f"load_deep_joined_{rule}", rule)
    gate >> step("handler_direct", "one_failed") >> step("handler_sequel")
    middle >> step("handler_deep", "all_failed")
    (
        gate.dag.get_task("load_deep_all_done")
        >> step("handler_behind_load", "one_failed")
        >> step("load_end", "all_done")
    )
    setup, teardown = step("setup"), step("teardown")
    setup >> gate >> teardown.as_teardown(setups=setup)
    teardown >> step("load_after_teardown")
    gate >> step("notify", "all_done") >> step("load_after_notify")


for mode in ("fail", "skip"):
    common = {"on_block": mode, "let_through": ["notify"], "retry_delay": 0}

    with DAG(f"rules_{mode}"):
        every_rule(
            Gate(
                task_id="gate",
                source=orders(),
                retries=1,
                outlets=[Asset(f"orders_{mode}")],
                store_conn_id="{{ dag_run.conf.get('store', 'store') }}",
                **common,
            )
        )

    with DAG(f"mapped_gate_{mode}"):
        sources = [orders(), orders(DATA / "good.csv")]
        every_rule(Gate.partial(task_id="gate", **common).expand(source=sources), eager=False)

    with DAG(f"listed_{mode}"):
        every_rule(
            Gate.partial(task_id="gate", inherit=ORDERS, **common).expand(source=listing()), eager=False
        )

    with DAG(f"mapped_loads_{mode}"):

        @task
        def parts():
            return [0, 1]

        @task_group
        def group(part):
            step("load_first", "all_done") >> step("load_second", "all_done")

        gate, other = Gate(task_id="gate", source=orders(), on_block=mode), step("other")
        middle = gate >> step("middle")
        gate >> Load.partial(task_id="load_direct").expand(part=[0, 1])
        gate >> Load.partial(task_id="load_direct_all_done", trigger_rule="all_done").expand(part=[0, 1])
        joined = Load.partial(task_id="load_joined", trigger_rule="none_failed_min_one_success")
        [middle, other] >> joined.expand(part=[0, 1])
        middle >> Load.partial(task_id="load_literal", trigger_rule="all_done").expand(part=[0, 1])
        middle >> Load.partial(task_id="load_pulled", trigger_rule="none_failed").expand(part=parts())
        middle >> group.expand(part=[0, 1])

    with DAG(f"mapped_group_{mode}"):

        @task
        def paths():
            return [conf("path"), str(DATA / "good.csv")]

        @task_group
        def each(path, mode=mode):
            gate = Gate(task_id="gate", source=orders(path), on_block=mode)
            gate >> step("load") >> step("load_deep", "all_done")

        each.expand(path=paths()) >> step("load_all", "none_failed")

    with DAG(f"looped_{mode}"):

        @task_group
        def page(mode=mode):
            Gate(task_id="gate", source=orders(), on_block=mode) >> step("load_page", "all_done")

        # Loops came with Airflow 3.4.
        pages = page.loop(max_iterations=2) if hasattr(page, "loop") else page()
        pages >> [step("load", "all_done"), step("load_plain")]

    with DAG(f"two_gates_{mode}"):
        first = Gate(task_id="gate", source=orders(), on_block=mode)
        second = Gate(task_id="second", source=orders("{{ dag_run.conf.second }}"), on_block=mode)
        first >> second >> [step("load"), step("load_all_done", "all_done")]

    with DAG(f"branched_{mode}"):

        @task.branch
        def choose(task_id):
            return task_id

        unchosen = [
            Gate(task_id="gate", source=orders(), on_block=mode),
            Gate.partial(task_id="mapped", on_block=mode).expand(source=[]),
        ]
        choose("other") >> [*unchosen, step("other")] >> step("join", "none_failed_min_one_success")
        # What a gate adds must not count as the one success.
        passing = Gate(task_id="passing", source=orders(), on_block=mode)
        passing >> choose("left") >> [step("left"), right := step("right")]
        [right, unchosen[0]] >> step("idle_join", "none_failed_min_one_success")

with DAG("listed_group"):

    @task_group
    def each_listed(path):
        step("prepare") >> Gate(task_id="gate", source=orders(path)) >> step("load", "all_done")

    [each_listed.expand(path=listing()), step("other")] >> step("load_all", "none_failed_min_one_success")

with DAG("timeout"):
    limit = timedelta(seconds=2)
    every_rule(Gate(task_id="gate", source=orders(), execution_timeout=limit, let_through="notify"))

with DAG("never_checked"):

    @task
    def extract():
        raise OSError("No delivery")

    every_rule(extract() >> Gate(task_id="gate", source=orders(), let_through="notify"))

with DAG("plain"):
    Gate(task_id="gate", source=orders()) >> step("load")

with DAG("fail_fast", fail_fast=True):
    Gate(task_id="gate", source=orders()) >> step("load")

with DAG("skip_fail_fast", fail_fast=True):
    Gate(task_id="gate", source=orders(), on_block="skip") >> step("load")

with DAG("listed_fail_fast", fail_fast=True):
    Gate.partial(task_id="gate", inherit=ORDERS).expand(source=listing()) >> step("load")

with DAG("grouped") as dag:
    with TaskGroup("checks") as checks:
        Gate(task_id="gate", source=orders()) >> step("load_inside", "all_done")
    checks >> step("load", "all_done")
    dag.leaves >> step("load_last", "all_done")
