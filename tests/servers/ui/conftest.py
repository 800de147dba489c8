"""One real Airflow under a URL prefix, with logins, and Debian's Chromium."""

import json
import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from airflow_provider_drift import Contract, registry
from tests.servers.ui.auth import PASSWORD, ROLES
from tests.support.airflow import running_airflow

HERE = Path(__file__).parent
PATIENCE_MILLISECONDS = 60_000
FILES = {
    "orders": "id,customer_name,coupon\n1,Ann,SPRING\n",
    "north": "id\n1\n",
    "south": "code\nA\n",
    "returns": "id\nfirst\n2\n3\n",
}


@dataclass
class Site:
    airflow: object
    url: str
    store: Path
    # By DAG id.
    runs: dict


def store_connection(path):
    return json.dumps({"conn_type": "sqlite", "host": str(path)})


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("ui")
    (home / "data").mkdir()
    for name, text in FILES.items():
        (home / "data" / f"{name}.csv").write_text(text)
    (home / "simple_auth_manager_passwords.json.generated").write_text(
        json.dumps(dict.fromkeys(ROLES, PASSWORD))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", store_connection(home / "drift.db"))
        registry.register(
            Contract("orders", {"id": "bigint not null", "customer": "string not null"}), by="ada"
        )
        registry.derive("order_archive", "orders", by="ada", table="archive.orders")
    settings = {
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, ROLES.items())),
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.servers.ui.auth.DagAuthManager",
        "PYTHONPATH": str(HERE.parents[2]),
    }
    login = {"username": "ada", "password": PASSWORD}
    with running_airflow(home, HERE / "dags", prefix="/team/airflow", login=login, **settings) as airflow:
        runs = {dag_id: airflow.trigger(dag_id) for dag_id in ("orders", "shipments", "returns")}
        assert [run.wait() for run in runs.values()] == ["failed"] * 3
        yield Site(airflow, airflow.env["AIRFLOW__API__BASE_URL"], home / "drift.db", runs)


@pytest.fixture
def site(served, monkeypatch):
    """The test shares the server's store."""
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", store_connection(served.store))
    return served


@pytest.fixture(scope="package")
def token(served):
    @cache
    def token_of(user):
        login = {"username": user, "password": PASSWORD}
        return httpx.post(f"{served.url}/auth/token", json=login, trust_env=False).json()["access_token"]

    return token_of


@pytest.fixture
def client(site, token):
    """Makes a client of the plugin for a user, or with None for nobody."""
    with ExitStack() as stack:

        def client_of(user):
            headers = {"Authorization": f"Bearer {token(user)}"} if user else {}
            options = {"base_url": f"{site.url}/drift", "headers": headers, "timeout": 60, "trust_env": False}
            return stack.enter_context(httpx.Client(**options))

        yield client_of


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def visit(browser, site, token):
    """Opens a page of Airflow as a user. The test fails if one of our pages breaks its security policy."""
    complaints = []
    with ExitStack() as stack:

        def open_page(user, path, theme="light"):
            context = stack.enter_context(browser.new_context(color_scheme=theme, locale="en-US"))
            context.set_default_timeout(PATIENCE_MILLISECONDS)
            context.add_cookies([{"name": "_token", "value": token(user), "url": f"{site.url}/"}])
            page = context.new_page()
            page.on("console", lambda message: complaints.append(message.text))
            page.goto(site.url + path)
            return page

        yield open_page
    assert [text for text in complaints if "Content Security Policy" in text] == []
