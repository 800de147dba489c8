"""The manual against the code. "Testing" in docs/architecture.md states the rules."""

import dataclasses
import inspect
import re
import shlex
import shutil
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest
from airflow.sdk import DAG, task
from pydantic import BaseModel

import airflow_provider_drift as package
from airflow_provider_drift import IssueKind, registry, store
from airflow_provider_drift.cli.arguments import COULD_NOT_RUN
from airflow_provider_drift.cli.main import main
from airflow_provider_drift.gate import run
from airflow_provider_drift.gate.options import CALL_OPTIONS
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.provider import SETTINGS
from airflow_provider_drift.store.tables import metadata
from tests.support.services import free_port
from tests.support.workplace import empty_store, workplace  # noqa: F401

ROOT = Path(__file__).parents[1]
DOCS, EXAMPLES, PACKAGE = ROOT / "docs", ROOT / "dags_examples", ROOT / "airflow_provider_drift"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PUBLIC = {name: getattr(package, name) for name in package.__all__}
UNITS = {"": 1, "kB": 10**3, "MB": 10**6, "MiB": 2**20}


def pages_with(text):
    chosen = [page for page in PAGES if text in page.read_text()]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def python_blocks(page):
    """Each with the output that the page shows for it, if any."""
    return re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", page.read_text(), re.DOTALL)


def is_from_an_example(code):
    return any(code in path.read_text() for path in EXAMPLES.glob("*.py"))


def quoted_words(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (DOCS / page).read_text()))))


class Record(BaseModel):
    id: int


def session_of_no_server():
    from airflow_provider_drift.engines.spark.session import SparkSession

    session = SparkSession(f"sc://127.0.0.1:{free_port()}")
    session.client.set_retry_policies([])
    return session


def given_names(page):
    """What a block may use without defining it."""
    names = PUBLIC | {"registry": registry, "store": store, "task": task, "timedelta": timedelta}
    names |= dict.fromkeys(("Event", "Order", "SALES"), Record)
    if page.name == "spark.md":
        checks = [package.SchemaDrift(package.Files("data/clean", contract=Record))]
        names |= {"checks": checks, "spark": session_of_no_server()}
    return names


@pytest.fixture
def reports(workplace, monkeypatch):  # noqa: F811
    """Work in a copy of the examples, and collect the reports of ``run_checks``."""
    shutil.copytree(EXAMPLES, workplace, dirs_exist_ok=True)
    collected, run_gate = [], run.run_gate

    def watched(*arguments):
        outcome = run_gate(*arguments)
        collected.append(outcome.report)
        return outcome

    monkeypatch.setattr(run, "run_gate", watched)
    return collected


@pages_with("```python")
def test_python_blocks_are_from_an_example_or_run(page, reports, capsys):
    names = given_names(page)
    with DAG("manual"):
        for code, shown in python_blocks(page):
            if not is_from_an_example(code):
                capsys.readouterr()
                exec(compile(code, page.name, "exec"), names)
                assert not shown or capsys.readouterr().out == shown
    # A wrong path raises nothing.
    unread = (IssueKind.EMPTY_SOURCE, IssueKind.UNREADABLE)
    assert [issue.message for report in reports for issue in report.issues if issue.kind in unread] == []


@pages_with("```console\n$ airflow-drift")
def test_commands_run(page, reports, capsys):
    for line in re.findall(r"^\$ airflow-drift (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE):
        assert main(shlex.split(line)) != COULD_NOT_RUN, capsys.readouterr().err
        assert IssueKind.EMPTY_SOURCE not in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with("](")
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_public_name_is_documented():
    assert PUBLIC.keys() - set().union(*(quoted_words(page) for page in PAGES)) == set()


def options(declared):
    """Without those that an operator inherits from Airflow."""
    if inspect.isclass(declared) and issubclass(declared, Declaration):
        return {field.name for field in dataclasses.fields(declared)}
    if declared is package.run_checks:
        return {"checks", "sources", *CALL_OPTIONS}
    constructors = [base.__init__ for base in getattr(declared, "__mro__", ())] or [declared]
    functions = [one for one in constructors if getattr(one, "__module__", "").startswith(package.__name__)]
    found = [one for function in functions for one in inspect.signature(function).parameters.values()]
    return {one.name for one in found if one.name != "self" and one.kind is not one.VAR_KEYWORD}


def takes_options(name):
    is_declaration = inspect.isclass(PUBLIC[name]) and issubclass(PUBLIC[name], Check | Source)
    others = ("Column", "Split", "recheck_dag", "run_checks")
    return is_declaration or name.endswith(("Operator", "Sensor")) or name in others


@pytest.mark.parametrize("name", list(filter(takes_options, PUBLIC)))
def test_the_reference_names_every_option(name):
    assert options(PUBLIC[name])
    assert {name, *options(PUBLIC[name])} - quoted_words("operators.md") == set()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("operators.md", [name for name, *_ in SETTINGS]),
        ("reports.md", list(IssueKind)),
        ("store.md", list(metadata.tables)),
    ],
)
def test_the_reference_names_every_setting_issue_kind_and_table(page, names):
    assert set(names) - quoted_words(page) == set()


def constants():
    """By name, the modules that define it."""
    found = {}
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"^([A-Z_]+) = ", path.read_text(), re.MULTILINE):
            found.setdefault(name, []).append(".".join(path.relative_to(ROOT).with_suffix("").parts))
    return found


def test_the_limits_are_those_of_the_code():
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", (DOCS / "limits.md").read_text())
    stated = {name: {int(number.replace(",", "")) * UNITS[unit]} for number, unit, name in rows}
    defined = constants()
    of_model = [name for name, modules in defined.items() if any(".model." in module for module in modules)]
    wanted = {*stated, *(name for name in of_model if name.startswith("MAX_"))}
    assert stated == {name: {getattr(import_module(one), name) for one in defined[name]} for name in wanted}
