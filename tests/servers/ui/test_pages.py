"""What pages hold. The app runs in this process on a real store, with a stand-in for Airflow's login."""

import csv
import html
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from airflow_provider_drift import Contract, Files, SchemaDrift, registry, run_checks, store
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.ui.layout import side_by_side
from tests.servers.store.reports import drift, files, orphans, report, run
from tests.servers.ui.conftest import store_connection

HOSTILE = "\"'><script>alert(1)</script>"


@pytest.fixture
def web(tmp_path, monkeypatch):
    from airflow_provider_drift import compat
    from airflow_provider_drift.ui import access
    from airflow_provider_drift.ui.plugin import DriftApp

    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", store_connection(tmp_path / "drift.db"))
    monkeypatch.setattr(access.Caller, "_dag_ids", lambda self, method: None)
    monkeypatch.setattr(compat, "user_of", AsyncMock(return_value=SimpleNamespace(get_name=lambda: "ada")))
    root = FastAPI()
    root.mount("/drift", DriftApp())
    with TestClient(
        root, base_url="http://127.0.0.1/drift", headers={"Sec-Fetch-Site": "same-origin"}
    ) as web:
        yield web


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/", "No gate has reported yet"),
        ("/issues", "No issue matches"),
        ("/contracts", "No stored contract yet"),
        ("/run?dag_id=a&run_id=b&task_id=c&map_index={MAP_INDEX}", "The task c is not a gate"),
        ("/docs", "POST /drift/api/issues/{issue_id}/waive"),
    ],
)
def test_a_new_store(web, path, said):
    assert said in words(web.get(path).raise_for_status())


@pytest.mark.parametrize("path", ["/", "/issues", "/contracts", "/api/issues", "/api/issues.csv"])
def test_a_store_that_cannot_be_opened_never_looks_empty(web, path, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", store_connection(tmp_path / "gone" / "drift.db"))
    answer = web.get(path)
    assert (answer.status_code, "unable to open" in answer.text) == (503, True)
    assert "The store cannot be reached" in words(web.get("/run?dag_id=a&run_id=b"))


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/issues?severity=critcal", 422, "Did you mean 'critical'?"),
        ("/issues?severty=low", 422, "severty"),
        ("/issues?sort=colour", 422, "Unknown sort field"),
        ("/issues?group=colour", 422, "Unknown field"),
        ("/issues?offset=-1", 422, "offset"),
        ("/?days=0", 422, "days"),
        (f"/issues/{10**30}", 404, "There is no issue"),
        ("/contract?name=none", 404, "There is no stored contract"),
        ("/static/app.py", 404, "There is no such file"),
    ],
)
def test_bad_input(web, path, status, said):
    answer = web.get(path)
    assert (answer.status_code, said in words(answer)) == (status, True)


def test_the_overview_counts_batches_and_issues(web):
    store.record_report(report(), run=run("monday"))
    store.record_report(report(drift(), drift("day", severity="low")), run=run("tuesday"))
    store.record_report(report(source="calm"), run=run("monday", dag="calm"))
    shown = web.get("/api/overview?days=7").json()
    assert [(one["name"], one["latest"]["blocked"]) for one in shown["sources"]] == [
        ("orders", True),
        ("calm", False),
        ("master", False),
    ]
    assert shown["issues"] == {"critical": 1, "medium": 0, "low": 1}
    assert len(shown["history"]) == 7
    assert "1 of 3 sources blocked" in words(web.get("/"))
    assert "5 passed 1 blocked" in words(web.get("/"))


def test_the_next_page_keeps_filter_and_order(web):
    found = [drift(f"f{number}", severity="low" if number % 2 else "medium") for number in range(8)]
    store.record_report(report(*found), run=run())
    first = web.get("/issues?severity=low&sort=-field&limit=3&group=kind")
    assert re.findall(r"(f\d) is string", first.text) == ["f7", "f5", "f3"]
    assert "type_changed 4" in words(first)
    following = html.unescape(re.search(r'rel="next" href="/drift([^"]+)"', first.text)[1])
    assert re.findall(r"(f\d) is string", web.get(following).text) == ["f1"]


def test_a_conflict_shows_both_values(web):
    issue = orphans("7")
    issue.samples[0].update(
        values={"day": "2026-03-01"}, reference_values={"day": None}, reference_location="master.csv row 4"
    )
    store.record_report(report(replace(issue, kind=IssueKind.CONFLICT)), run=run())
    assert "orders.csv row 1 7 day 2026-03-01 day null master.csv row 4" in words(web.get("/issues/1"))


def test_a_key_is_shown_with_its_name(web):
    issue = orphans("1010")
    issue.samples[0].update(key_name="order_id", values={"customer": "1"})
    store.record_report(report(issue), run=run())
    assert "order_id=1010" in words(web.get("/issues/1")).replace(" ", "")


def test_data_stays_text_on_every_page(web, tmp_path):
    text = HOSTILE + "\ud800"
    issue = orphans(text, source=text, field=text, message=text, contract=text)
    store.record_report(report(issue, source=text, pinned=files(HOSTILE), notes=[text]), run=run(HOSTILE))
    registry.register(Contract("c", {"id": "int"}), by=HOSTILE, note=HOSTILE, owner=HOSTILE)
    registry.derive("d", "c", by="ada", table="d")
    (tmp_path / "c.csv").write_text("id,<script>\n1,2\n")
    run_checks(SchemaDrift(Files(tmp_path / "c.csv", contract="c")), persist=True)
    pages = ["/", "/issues?group=source", "/issues/1", "/reports/1", "/contracts", "/contract?name=c"]
    pages += ["/proposals/1", f"/run?dag_id=orders&run_id={HOSTILE}", f"/issues?search={HOSTILE}"]
    for path in [*pages, f"/issues?kind={HOSTILE}"]:
        answer = web.get(path)
        assert ("&lt;script&gt;" in answer.text, "<script>" in answer.text) == (True, False), path
        assert answer.headers["content-security-policy"].startswith("default-src 'none';")
    assert web.get("/api/issues/1").json()["issue"]["field"] == text


def test_the_export_has_every_page_and_no_formula(web, monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.ui.issues.export.ISSUES_AT_ONCE", 2)
    cells = {
        "=1+1": "'=1+1",
        "+A1": "'+A1",
        "-A1": "'-A1",
        "@SUM(A1)": "'@SUM(A1)",
        " =A1": "' =A1",
        "\t=A1": "\\t=A1",
        "a\r\n=A1": "a\\r\\n=A1",
        'é "b",c': 'é "b",c',
    }
    store.record_report(report(*map(drift, cells), drift("left out", severity="low")), run=run())
    exported = web.get("/api/issues.csv?severity=critical&limit=1").content.decode("utf-8-sig")
    assert sorted(row["field"] for row in csv.DictReader(exported.splitlines())) == sorted(cells.values())


def test_nested_fields_stand_side_by_side():
    old = Contract("c", {"id": "int", "site.postcode": "string", "site.size": "int", "gone.a": "int"})
    new = Contract("c", {"id": "int", "site.post_code": "string", "site.size": "bigint", "tags": "list<int>"})
    assert [
        (row.old and row.old.path, row.new and row.new.path, row.status) for row in side_by_side(old, new)
    ] == [
        ("id", "id", "same"),
        ("site", "site", "same"),
        ("site.postcode", "site.post_code", "renamed"),
        ("site.size", "site.size", "changed"),
        ("gone", None, "removed"),
        ("gone.a", None, "removed"),
        (None, "tags", "added"),
        (None, "tags[]", "added"),
    ]


def test_unreadable_partitions_need_their_own_tick(web, tmp_path):
    registry.register(Contract("c", {"id": "int", "customer": "string"}), by="ada")
    for day, header in (("monday", "id,customer"), ("tuesday", "id,customer_name")):
        (tmp_path / f"{day}.csv").write_text(f"{header}\n1,Ann\n")
        run_checks(SchemaDrift(Files(tmp_path / f"{day}.csv", contract="c")), persist=True)
    assert "1 partition of c would become unreadable" in words(web.get("/proposals/1"))
    form = {"base_version": 1, "only": ["rename:customer"]}
    refused = web.post("/proposals/1/accept", data=form)
    assert (refused.status_code, "monday.csv" in refused.text) == (409, True)
    assert 'tick "Accept even so"' in words(refused)
    assert "confirm_unreadable" in web.post("/api/proposals/1/accept", json=form).json()["detail"]
    assert "This made version 2" in words(
        web.post("/proposals/1/accept", data=form | {"confirm_unreadable": True})
    )
    assert "This made version 2" in words(web.post("/proposals/1/accept", data=form))


def test_an_issue_leads_to_the_proposal_that_would_end_it(web, tmp_path):
    registry.register(Contract("c", {"id": "int not null"}), by="ada")
    (tmp_path / "c.csv").write_text("id,note\n1,late\n,early\n")
    run_checks(sources=[Files(tmp_path / "c.csv", contract="c")], persist=True)
    pages = {issue.kind: words(web.get(f"/issues/{issue.id}")) for issue in store.fetch_issues()}
    assert {kind: "Review proposal 1" in page for kind, page in pages.items()} == {
        "extra_field": True,
        "null_value": False,
    }


def test_a_run_does_not_claim_that_its_own_drift_is_gone(web):
    store.record_report(report(drift()), run=run("monday"))
    store.record_report(report(pinned=files("tuesday.csv")), run=run("tuesday"))
    assert "now resolved, perhaps by another batch" in words(web.get("/run?dag_id=orders&run_id=monday"))


def test_a_contract_in_a_file_yields_a_download(web, tmp_path):
    (tmp_path / "c.odcs.yaml").write_text(Contract("c", {"id": "int"}).to_odcs())
    (tmp_path / "c.csv").write_text("id,note\n1,late\n")
    run_checks(SchemaDrift(Files(tmp_path / "c.csv", contract=tmp_path / "c.odcs.yaml")), persist=True)
    assert "Download" in words(
        web.post("/proposals/1/accept", data={"base_version": 1, "only": ["add:note"]})
    )
    assert list(Contract.from_odcs(web.get("/proposals/1/edited").text).paths) == ["id", "note"]
    assert (
        web.get("/proposals/1/edited").headers["content-disposition"] == 'attachment; filename="c.odcs.yaml"'
    )
    run_checks(SchemaDrift(Files(tmp_path / "c.csv", contract=tmp_path / "c.odcs.yaml")), persist=True)
    assert "/proposals/1/edited" in web.get("/issues/1").text


def test_the_plugin_costs_a_task_no_heavy_import():
    heavy = "{'fastapi', 'pyarrow', 'duckdb', 'airflow_provider_drift.store'}"
    script = (
        f"import sys, airflow_provider_drift.ui.plugin; sys.exit(str({heavy} & set(sys.modules) or '') or 0)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
