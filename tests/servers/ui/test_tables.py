"""What a contract's table lacks, on the page, in the API and on the command line."""

import pytest

from airflow_provider_drift import Contract, Files, SchemaDrift, Table, registry, run_checks
from airflow_provider_drift.cli.main import main
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.load.evolve import fit_table
from tests.servers.ui.test_pages import web, words  # noqa: F401
from tests.support.gates import write

# ruff: noqa: F811


@pytest.fixture
def fit(web, sqlite):
    sqlite.execute("CREATE TABLE t (id bigint, deaths bigint, fax text)", "INSERT INTO t VALUES (1, 2, 'x')")
    registry.register(Contract("c", {"id": "bigint", "Deaths": "bigint", "fax": "string"}), by="ada")

    def run(evolve):
        target = Table("t", conn_id=sqlite.conn_id)
        return fit_table(Files("unread.csv", contract="c"), target, Options(persist=True), evolve=evolve)

    run(evolve=False)
    return run


def test_statements_stay_from_the_proposal_until_the_table_fits(web, sqlite, fit, tmp_path, capsys):
    path = write(tmp_path / "a.csv", "id,Deaths_Total,fax\n1,2,x\n")
    run_checks(SchemaDrift(Files(path, contract="c")), persist=True)
    (statement,) = web.get("/api/proposals/1").json()["impact"]["steps"][0]["alter"]
    registry.accept(1, by="ada", base_version=1)
    assert fit(evolve=False).pending == [statement]
    assert all(statement in words(web.get(page)) for page in ("/proposals/1", "/contract?name=c"))
    assert (main(["contracts", "tables", "c"]), statement in capsys.readouterr().out) == (1, True)
    sqlite.execute(statement)
    assert sqlite.execute("SELECT deaths_total FROM t") == [(2,)]
    fit(evolve=False)
    assert "It fits" in words(web.get("/contract?name=c"))
    assert main(["contracts", "forget-table", "c"]) == 0
    assert web.get("/api/contract?name=c").json()["tables"] == []


def test_a_confirmation_is_for_one_version_and_one_use(web, sqlite, fit):
    def confirm(version, column="fax"):
        return web.post("/contract/confirm", data={"name": "c", "base_version": version, "columns": [column]})

    registry.register(Contract("c", {"id": "bigint", "Deaths": "bigint"}), by="ada")
    assert [confirm(1).status_code, confirm(2, "id").status_code] == [409, 409]
    assert "ada confirmed" in words(confirm(2))
    registry.register(Contract("c", {"id": "bigint not null", "Deaths": "bigint"}), by="ada")
    assert fit(evolve=True).unconfirmed == ["fax"]
    assert main(["contracts", "confirm", "c", "fax", "--base-version", "3", "--by", "bob"]) == 0
    fit(evolve=True)
    assert sqlite.execute("SELECT * FROM t") == [(1, 2)]
    sqlite.execute("ALTER TABLE t ADD COLUMN fax text")
    assert fit(evolve=True).unconfirmed == ["fax"]
    (table,) = web.get("/api/contract?name=c").json()["tables"]
    assert [one["by"] for one in table["confirmations"]] == ["ada", "bob"]
