"""The manual against the code."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import airflow_provider_drift as package
from airflow_provider_drift import IssueKind, registry, store
from tests.support.gates import write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def callee(node):
    if isinstance(node, ast.Name) and node.id in package.__all__:
        return getattr(package, node.id)
    owners = {"store": store, "registry": registry, "Contract": package.Contract}
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in owners:
        return getattr(owners[node.value.id], node.attr)
    return None


def parameters(function):
    """A class that passes its keywords on also takes those of its parents."""
    owners = [vars(c)["__init__"] for c in getattr(function, "__mro__", ()) if "__init__" in vars(c)]
    return {
        name: p for owner in owners or [function] for name, p in inspect.signature(owner).parameters.items()
    }


@each_page
def test_examples_use_names_and_options_that_exist(page):
    calls = [
        node for code in examples(page) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)
    ]
    unknown = []
    for call in calls:
        if function := callee(call.func):
            known = parameters(function)
            takes_any = not inspect.isclass(function) and any(p.kind is p.VAR_KEYWORD for p in known.values())
            unknown += [word.arg for word in call.keywords if word.arg not in known and not takes_any]
    assert unknown == []


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_the_tested_dag_and_lists_every_page():
    assert examples(PAGES[0]) == [(ROOT / "dags_examples" / "first_gate.py").read_text()]
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_public_name_and_issue_kind_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in [*package.__all__, *IssueKind] if not re.search(rf"\b{name}\b", manual)] == []


def test_the_first_example_of_a_gate_runs(tmp_path, monkeypatch, capsys):
    write(tmp_path / "in" / "orders.csv", "order_id,customer_id\n1,7\n")
    write(tmp_path / "in" / "customers.csv", "customer_id\n1\n")
    monkeypatch.chdir(tmp_path)
    exec(examples(ROOT / "docs" / "reports.md")[0], {})
    assert "no match in customers.customer_id: 7" in capsys.readouterr().out
