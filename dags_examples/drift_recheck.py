from airflow_provider_drift import recheck_dag

dag = recheck_dag()
