from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from airflow_provider_drift import Contract, DriftGateOperator, Files

with DAG("first_gate") as dag:
    fields = {"customer_id": "int not null unique", "name": "string not null", "country": "varchar(2)"}
    customers = Files(f"{dag.folder}/data/customers.csv", contract=Contract("customers", fields))
    gate = DriftGateOperator(task_id="gate", sources=[customers])
    gate >> BashOperator(task_id="load", bash_command="echo loading")
