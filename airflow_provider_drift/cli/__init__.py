"""The ``airflow-drift`` command."""
