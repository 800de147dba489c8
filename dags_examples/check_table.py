"""One day of a table is checked inside its database. The connection `warehouse` holds both tables."""

from airflow.sdk import DAG, task

from airflow_provider_drift import (
    Contract,
    DatatypeValidation,
    DriftGateOperator,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
)

SALES = Contract(
    "sales",
    {
        "sale_id": "bigint not null unique",
        "customer_id": "bigint not null",
        "sold": "date not null",
        "amount": "decimal(8,2) >= 0",
    },
)


@task
def publish():
    print("publishing")


with DAG("check_table", params={"day": "2026-03-01"}):
    sales = Table(
        "sales",
        conn_id="warehouse",
        contract=SALES,
        where="sold = :day",
        parameters={"day": "{{ params.day }}"},
    )
    customers = Table("customers", conn_id="warehouse")
    checks = [
        SchemaDrift(sales),
        DatatypeValidation(sales),
        ReferentialIntegrity(sales, customers, on="customer_id"),
    ]
    DriftGateOperator(task_id="gate", checks=checks) >> publish()
