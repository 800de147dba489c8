"""Gates among Airflow's other parts: the decorator, assets, notifiers and waivers."""

import json
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseNotifier, task

from airflow_provider_drift import DriftGateOperator, Files, ReferentialIntegrity

DATA = Path(__file__).parent / "data"
FIELDS = {"id": "int not null", "amount": "double"}


class FileNotifier(BaseNotifier):
    template_fields = ("path", "text")

    def __init__(self, path, text):
        super().__init__()
        self.path, self.text = path, text

    def notify(self, context):
        with open(self.path, "a") as file:
            print(json.dumps(self.text), file=file)


def broken_notifier(context):
    raise ConnectionError


with DAG("decorated"):

    @task
    def deliver(name):
        return str(DATA / name)

    @task.drift_gate(persist=False)
    def gate(path, run_id=None):
        rows = Files(path, contract=FIELDS, name=run_id)
        return [rows, ReferentialIntegrity(rows, rows, on="id")]

    @task.drift_gate(persist=False, retries=0)
    def forgetful():
        pass

    gates = {
        "good": gate.override(task_id="good")(deliver("good.csv")),
        "bad": gate.override(task_id="bad")(str(DATA / "bad.csv")),
        "mapped": gate.override(task_id="mapped").expand(
            path=[str(DATA / "good.csv"), str(DATA / "bad.csv")]
        ),
        "forgetful": forgetful(),
    }
    for name, output in gates.items():
        output >> EmptyOperator(task_id=f"after_{name}", trigger_rule="all_done")

with DAG("announced", params={"folder": ""}):
    DriftGateOperator(
        task_id="gate",
        sources=Files("{{ params.folder }}/orders.csv", contract=FIELDS, name="announced"),
        store_conn_id="store",
        outlets=[Asset("checked_orders")],
        notify=[broken_notifier, FileNotifier("{{ params.folder }}/told", "{{ drift.text }}")],
    )
