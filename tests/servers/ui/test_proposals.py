"""Deciding on a proposal from its page, in this process."""

import re

import pytest

from airflow_provider_drift import Contract, Files, SchemaDrift, registry, run_checks
from tests.servers.ui.test_pages import web, words  # noqa: F401
from tests.support.gates import write

# ruff: noqa: F811


@pytest.fixture
def drift(web, tmp_path):
    registry.register(Contract("c", {"id": "bigint", "qty": "bigint"}), by="ada")

    def check(*names):
        path = write(tmp_path / "a.csv", f"id,{','.join(names)}\n1{',2' * len(names)}\n")
        run_checks(SchemaDrift(Files(path, contract="c")), persist=True)

    return check


def accept(web, *only, base_version=1, **more):
    return web.post("/proposals/1/accept", data={"base_version": base_version, "only": only, **more})


def test_a_decision_from_an_older_tab_is_refused_with_the_one_that_won(web, drift):
    drift("qty", "price")
    registry.ignore(1, by="bob", base_version=1, note="Ask the vendor.")
    refused = accept(web, "add:price", decisions_seen=0)
    assert refused.status_code == 409
    assert re.search(r"bob ignored it .*Ask the vendor", words(refused))
    assert 'name="decisions_seen" value="1"' in web.get("/proposals/1").text
    assert 'value="add:price" checked' in web.get("/proposals/1").text
    for _ in range(2):
        shown = words(accept(web, "add:price", decisions_seen=1, note="Asked.", effective_from="2024-06-01"))
        assert re.search(
            r"from 2024-06-01 .* bob ignored add:price Ask the vendor. .* ada accepted add:price Asked", shown
        )


def test_halves_overrule_the_ticked_rename_on_every_page(web, drift):
    registry.derive("copy", "c", by="ada", table="copy")
    drift("quantity")
    accept(web, "rename:qty", "remove:qty", "add:quantity").raise_for_status()
    for path in ("/proposals/1", "/contract?name=c"):
        shown = words(web.get(path))
        assert ('DROP COLUMN "qty"' in shown, "rename" in shown.lower()) == (True, False)


def test_a_change_that_was_left_comes_back_unticked(web, drift):
    drift("qty", "price", "tax")
    accept(web, "add:price")
    drift("qty", "price", "tax", "more")
    boxes = re.findall(r'name="only" value="(\S+)"( checked)?', web.get("/proposals/2").text)
    assert boxes == [("add:tax", ""), ("add:more", " checked")]


def test_the_list_shows_a_broken_contract(web, drift):
    registry.derive("total", sql="SELECT sum(qty) AS total FROM c", by="ada")
    assert "broken" not in words(web.get("/contracts"))
    registry.register(Contract("c", {"id": "bigint"}), by="ada")
    assert "total broken" in words(web.get("/contracts"))
    assert web.get("/api/contracts").json()["out_of_step"]["total"]["status"] == "broken"


@pytest.mark.parametrize("day", ["soon", "0001-01-01T00:00+05:00"])
def test_a_bad_date_decides_nothing(web, drift, day):
    drift("qty", "price")
    assert accept(web, "add:price", effective_from=day).status_code == 422
    assert web.post("/api/proposals/1/rerun").status_code == 409
    assert web.get("/api/proposals/1").json()["proposal"]["decisions"] == []


def test_the_page_keeps_our_name_unless_told_otherwise(web, drift):
    drift("quantity")
    (preselected,) = re.findall(r'<option value="(\S+)" selected', web.get("/proposals/1").text)
    shown = words(accept(web, "rename:qty", alias=preselected))
    assert "accepted alias:qty=quantity" in shown
    assert "ignored" not in shown
    drift("amount")
    web.post("/api/proposals/2/accept", json={"base_version": 2, "keep_names": True}).raise_for_status()
    assert registry.show("c").contract.fields[1].names == ("qty", "quantity", "amount")
    drift("qty_sold")
    form = {"base_version": 3, "only": "rename:qty", "alias": ""}
    web.post("/proposals/3/accept", data=form).raise_for_status()
    assert registry.show("c").contract.fields[1].name == "qty_sold"


def test_the_page_pairs_a_removed_field_with_an_added_one(web, tmp_path):
    registry.register(Contract("c", {"id": "bigint", "qty": "bigint"}), by="ada")
    files = Files(write(tmp_path / "a.csv", "pieces,id\n2,1\n"), contract="c")
    run_checks(SchemaDrift(files), persist=True)
    page = web.get("/proposals/1").text
    assert 'value="alias:qty=pieces">' in page
    ticked = re.findall(r'name="only" value="(\S+)" checked', page)
    accept(web, *ticked, alias="alias:qty=pieces").raise_for_status()
    assert [f.names for f in registry.show("c").contract.fields] == [("id",), ("qty", "pieces")]
