"""An API server that does not see the gates' store. The stand-in answers with the keys that Airflow has."""

import pytest

from airflow_provider_drift import store
from airflow_provider_drift.model.run import STORED_KEY
from tests.servers.store.reports import drift, report, run
from tests.servers.ui.test_pages import web, words  # noqa: F401

# ruff: noqa: F811
PAGES = ["/", "/issues", "/issues/9", "/contracts"]
RUN = "/run?dag_id=orders&run_id=monday"


@pytest.fixture
def xcom(web):
    """The gate has blocked, and has stored its report somewhere."""
    gate, values = run(), {STORED_KEY: True, "report": report(drift()).to_dict() | {"blocked": True}}
    ti = vars(gate) | {"state": "failed", "operator_name": "DriftGateOperator", "timestamp": "2030-01-07"}
    ti |= {"operator": "DriftGateOperator", "scheduled_when": "2030-01-06"}
    verdict = ti | {"task_id": f"{gate.task_id}__verdict", "operator": "DriftVerdict"}
    path = "/api/v2/dags/{dag}/dagRuns/{run}"
    web.app.get(path)(lambda: {"state": "failed"})
    path += "/taskInstances"
    web.app.get(path)(lambda: {"task_instances": [ti, verdict], "total_entries": 2})
    web.app.get(path + "/{task}/xcomEntries")(lambda: {"xcom_entries": [ti], "total_entries": 1})
    web.app.get(path + "/{task}/xcomEntries/{key}")(lambda key: {"value": values[key]})
    return values


def test_a_new_installation_is_no_fault(web, tmp_path):
    for path in ("/", "/issues", "/contracts", RUN):
        shown = web.get(path).raise_for_status()
        assert ("no store here yet" in shown.text, 'role="alert"' in shown.text) == (True, False)
    assert web.get("/api/issues").json()["store_notice"]["is_fault"] is False
    assert not (tmp_path / "drift.db").exists()


def test_a_store_that_is_elsewhere_never_looks_empty(web, xcom, tmp_path):
    for path in [*PAGES, "/api/overview", "/api/issues", "/api/issues.csv", "/api/contracts"]:
        answer = web.get(path)
        assert answer.status_code == 503
        assert "drift_default" in answer.text
        assert "ui_store_conn_id" in answer.text
    shown = words(web.get(RUN))
    assert all(said in shown for said in ("Blocked", drift().message, "drift_default"))
    assert not (tmp_path / "drift.db").exists()


def test_a_store_of_its_own_is_shown_under_a_warning(web, xcom):
    store.record_report(report(), run=run("sunday"))
    for path in [*PAGES, "/docs", RUN, "/api/overview", "/api/issues", "/api/issues/9", f"/api{RUN}"]:
        assert "lacks the report of orders." in web.get(path).text, path
    assert drift().message in words(web.get(RUN))

    store.record_report(report(drift()), run=run())
    assert web.get("/api/issues").json()["store_notice"] is None


def test_a_report_in_an_xcom_backend_is_not_taken_for_no_gate(web, xcom):
    xcom["report"] = "s3://xcom/orders/monday/report"
    shown = words(web.get(RUN))
    assert ("cannot read the XCom backend" in shown, "no gate" in shown) == (True, False)
