"""Gates whose declarations are given secrets."""

from airflow.sdk import DAG, Asset, Variable, task

from airflow_provider_drift import Baseline, DriftGateOperator, Files, Query, SchemaMatchesSensor, Table

TOKEN, PASSWORD = "{{ var.value.api_secret }}", "{{ conn.vendor.password }}"
IN_SQL = """{{ conn.vendor.password | replace("'", "''") }}"""
ROWS = {"conn_id": "store", "contract": {"version_num": "int"}}
SOURCES = {
    "where": Table("drift_version", where=f"version_num NOT IN ('{TOKEN}', '{IN_SQL}')", **ROWS),
    "parameters": Table("drift_version", where="version_num <> ?", parameters=[PASSWORD], **ROWS),
    "refused": Table("drift_version", where=f"version_num <> {TOKEN}", **ROWS),
    "query": Query(f"SELECT '{TOKEN}' AS version_num", **ROWS),
    "path": Files(f"{{{{ params.folder }}}}/{TOKEN}/*.csv", contract=Baseline()),
    "no_match": Files(
        "{{ params.folder }}/{{ conn.vendor.password | urlencode }}.csv", contract={"a": "int"}
    ),
    "no_contract": Files("a.csv", contract=f"{TOKEN}.yaml"),
}

with DAG("secretive", params={"folder": ""}, default_args={"store_conn_id": "store"}):
    for name, source in SOURCES.items():
        DriftGateOperator(task_id=name, sources=source, outlets=[Asset("secretive")])
    SchemaMatchesSensor(task_id="sensor", source=SOURCES["where"], fail_on="critical")
    SchemaMatchesSensor(task_id="deferring", source=SOURCES["where"], deferrable=True)

    @task.drift_gate(outlets=[Asset("secretive")])
    def built(params):
        return Files(f"{params['folder']}/{Variable.get('api_secret')}/*.csv", contract=Baseline())

    built()
