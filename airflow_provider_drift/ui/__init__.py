"""The pages and the JSON API that Airflow's API server mounts at ``/drift``."""
