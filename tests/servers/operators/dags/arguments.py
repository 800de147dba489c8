"""Every way in which a gate's arguments can be left open until the task runs."""

from datetime import timedelta
from pathlib import Path

import pyarrow as pa
from airflow.sdk import DAG, dag, task
from pydantic import BaseModel

from airflow_provider_drift import (
    CrossSourceConsistency,
    CrossSourceConsistencyOperator,
    DatatypeValidation,
    DatatypeValidationOperator,
    DriftGateOperator,
    Files,
    ReferentialIntegrityOperator,
    SchemaDrift,
    SchemaDriftOperator,
)

DATA = Path(__file__).parent / "data"
CONTRACT = "data/orders.odcs.yaml"


class Order(BaseModel):
    id: int
    amount: float


@task
def deliver(*names):
    return [str(DATA / name) for name in names]


@dag
def arguments(path=str(DATA / "good.csv"), name="bad"):
    templated = Files(DATA / "{{ params.name }}.csv", contract=Order)
    pulled = deliver("good.csv", "{{ '{{ braces }}' }}.csv")
    DriftGateOperator(task_id="templated", checks=[SchemaDrift(templated), DatatypeValidation(templated)])
    DriftGateOperator(task_id="nested", checks=[SchemaDrift(Files(pulled, contract=Order))])
    DriftGateOperator(
        task_id="implied", sources=[Files(path, contract=CONTRACT)], severity={"critical", "low"}
    )
    ReferentialIntegrityOperator(
        task_id="bare", source=pulled, reference=f"{DATA}/{{{{ params.name }}}}.csv", on="id"
    )
    DatatypeValidationOperator(task_id="inherited", source=DATA / "bad.csv", inherit=Order, persist=False)

    CrossSourceConsistencyOperator.partial(
        task_id="mapped_literal", reference=Files(path), on="id", columns=["amount"]
    ).expand(source=[templated, Files(DATA / "good.csv", name="mine-{{ params.name }}")])
    ReferentialIntegrityOperator.partial(task_id="mapped_pulled", reference=templated, on="id").expand(
        source=pulled
    )


arguments()

with DAG("native", render_template_as_native_obj=True, params={"paths": [str(DATA / "good.csv")]}):
    schema = pa.schema({"id": pa.int64(), "amount": pa.float64()})
    SchemaDriftOperator(task_id="gate", source=Files("{{ params.paths }}", name="2024", contract=schema))

with DAG("serialised_only"):
    orders = Files(deliver().map(lambda path: path), contract=Order, null_values={"NA", "-", "none"})
    check = CrossSourceConsistency(orders, "b.csv", on={"a", "b", "c"}, columns="d", tolerance=timedelta(1))
    DriftGateOperator.partial(task_id="gate", severity={"low", "medium"}).expand_kwargs([{"checks": [check]}])
