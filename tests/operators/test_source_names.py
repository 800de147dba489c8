"""A source keeps one name from the DAG file to the report."""

from airflow.sdk import DAG, task

from airflow_provider_drift import Delta, Files, Query, SchemaDrift, Table, Topic, checked_files, run_checks
from airflow_provider_drift.operators.templating import labelled, rendered
from tests.support.gates import write


def test_a_source_whose_place_comes_from_xcom_finds_its_files(tmp_path):
    with DAG("names") as dag:
        place = task(lambda: None, task_id="extract")()
        sources = [kind(place, conn_id="c") for kind in (Table, Topic, Delta, Query)]
        sources += [Files(dag.param("path")), Files(place["orders"], contract={"id": "int"})]
    assert [source.name for source in sources if not isinstance(source, Query)] == [
        *["xcom:extract"] * 3,
        "param:path",
        "xcom:extract.orders",
    ]
    assert [source.name for source in labelled(sources)] == [source.name for source in sources]
    path = str(write(tmp_path / "orders.csv", "id\n1\n"))
    source = rendered(labelled(sources[-1]), lambda value: path if hasattr(value, "resolve") else value)
    assert checked_files(run_checks(SchemaDrift(source)), sources[-1]) == [path]
