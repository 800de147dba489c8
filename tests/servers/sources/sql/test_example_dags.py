import shutil
from pathlib import Path

from tests.support.airflow import airflow_command, airflow_env

EXAMPLES = Path(__file__).parents[4] / "dags_examples"


def test_the_examples_pass_on_good_data(sqlite, tmp_path):
    sqlite.execute(
        "CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, name text, country varchar(2))",
        "CREATE TABLE sales (sale_id INTEGER PRIMARY KEY, customer_id integer NOT NULL, "
        "sold date NOT NULL, amount decimal(8,2))",
        "INSERT INTO customers (customer_id) VALUES (100)",
        "INSERT INTO sales VALUES (1, 100, '2026-03-01', 9.5), (2, 7, '2026-03-02', -1)",
    )
    shutil.copytree(EXAMPLES / "data", tmp_path / "dags" / "data")
    for name in ("check_table.py", "fit_table.py"):
        shutil.copy(EXAMPLES / name, tmp_path / "dags")
    env = airflow_env(tmp_path / "home", tmp_path / "dags")
    env["AIRFLOW_CONN_WAREHOUSE"] = sqlite.connection_json()
    airflow_command(env, "db", "migrate")
    assert "publishing" in airflow_command(env, "dags", "test", "check_table")
    assert "loading" in airflow_command(env, "dags", "test", "fit_table")
