"""The load's operator, and a gate's ``write_to``, with their templates rendered."""

import pyarrow.parquet as pq
from airflow.sdk import DAG

from airflow_provider_drift import DriftGateOperator, DriftLoadOperator, Split, Table, checked_files
from tests.support.gates import source
from tests.support.tasks import TaskInstance


def executed(operator, **arguments):
    with DAG("dag") as dag:
        task = operator(task_id="task", persist=False, **arguments)
    context = {"ti": TaskInstance(), "dag": dag, "ds": "2026-03-02"}
    task.render_template_fields(context)
    return task, task.execute(context)


def test_a_load_replaces_the_day_of_its_run_and_tells_lineage(sqlite, tmp_path):
    sqlite.execute(
        "CREATE TABLE t (id int, day date)", "INSERT INTO t VALUES (1, '2026-03-01'), (2, '2026-03-02')"
    )
    task, report = executed(
        DriftLoadOperator,
        source=source(tmp_path / "a.csv", "id,day\n3,2026-03-02\nx,2026-03-02\n"),
        target=Table("t", conn_id=sqlite.conn_id, where="day = :day", parameters={"day": "{{ ds }}"}),
        mode="replace",
        split=Split(rejected=Table("bad_{{ ds[:4] }}", conn_id=sqlite.conn_id), max_rejected_rows=1),
    )
    assert (report["loaded"], sqlite.execute("SELECT id FROM t")) == (1, [(1,), (3,)])
    target, rejects = task.get_openlineage_facets_on_complete(None).outputs
    assert (target.name, target.outputFacets["outputStatistics"].rowCount) == ("t", 1)
    assert (rejects.name, sqlite.execute("SELECT id FROM bad_2026")) == ("bad_2026", [("x",)])


def test_a_gate_writes_its_first_source_as_parquet(tmp_path):
    batch = source(tmp_path / "a.csv", "id\n007\n", {"id": "int"})
    _, report = executed(DriftGateOperator, sources=[batch], write_to=f"{tmp_path}/out/{{{{ ds }}}}.parquet")
    assert checked_files(report) == [f"{tmp_path}/out/2026-03-02.parquet"]
    assert pq.read_table(checked_files(report)[0]).to_pydict() == {"id": [7]}
