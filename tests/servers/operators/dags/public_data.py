"""The public data sets. Each run's conf holds the files and the fields, as expected.json states them."""

from airflow.sdk import DAG, task

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistencyOperator,
    DriftGateOperator,
    Files,
    ReferentialIntegrity,
    ReferentialIntegrityOperator,
    SchemaDrift,
)


def text_files(path, columns, **options):
    return Files(path, contract=Contract("columns", dict.fromkeys(columns, "string")), **options)


@task
def cases(dag_run):
    return [dag_run.conf["cases"]]


def drift(changes):
    """Each file against the header of the one before it."""
    return [
        SchemaDrift(text_files(change["path"], change["header"], name=change["name"])) for change in changes
    ]


def references(keys):
    def table(path, columns):
        return text_files(path, columns, header=False, null_values=["\\N"])

    return [ReferentialIntegrity(table(*key["child"]), table(*key["parent"]), on=key["on"]) for key in keys]


with DAG("jhu_daily_reports"):
    DriftGateOperator.partial(task_id="gate").expand(checks=cases().map(drift))

with DAG("openflights"):
    DriftGateOperator.partial(task_id="gate", samples=500).expand(checks=cases().map(references))

with DAG("open_licences"):
    flags = dict.fromkeys(["domain_content", "domain_data", "domain_software", "is_generic"], "boolean")
    texts = ["family", "maintainer", "od_conformance", "osd_conformance", "status", "title", "url"]
    licence = Contract("licence", {"id": "string not null"} | flags | dict.fromkeys(texts, "string"))
    both = {
        "source": Files("{{ dag_run.conf.folder }}/licenses/*.json", name="files", contract=licence),
        "reference": Files("{{ dag_run.conf.folder }}/licenses.csv", name="master", contract=licence),
        "on": "id",
    }
    ReferentialIntegrityOperator(task_id="ghosts", complete=True, **both)
    CrossSourceConsistencyOperator(task_id="values", columns=[*flags, *texts], **both)
