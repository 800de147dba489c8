"""Templates, XComArgs and mapping, on a real scheduler. The DAGs are in dags/arguments.py."""

from pathlib import Path

import pytest

DATA = Path(__file__).parent / "dags" / "data"
TEMPLATED = f"{DATA}/{{{{ params.name }}}}.csv"
PULLED = ["good.csv", "{{ braces }}.csv"]


@pytest.fixture(scope="module")
def run(airflow):
    return airflow.trigger("arguments")


def files_by_source(report):
    return {
        source: sorted(Path(file["path"]).name for file in pinned["files"])
        for source, pinned in report["manifest"].items()
    }


@pytest.mark.parametrize(
    ("task_id", "index", "blocked", "files"),
    [
        ("templated", -1, True, {TEMPLATED: ["bad.csv"]}),
        ("nested", -1, False, {"xcom:deliver": PULLED}),
        ("implied", -1, False, {"param:path": ["good.csv"]}),
        ("bare", -1, False, {"xcom:deliver": PULLED, TEMPLATED: ["bad.csv"]}),
        ("inherited", -1, True, {f"{DATA}/bad.csv": ["bad.csv"]}),
        ("mapped_literal", 0, True, {TEMPLATED: ["bad.csv"], "param:path": ["good.csv"]}),
        ("mapped_literal", 1, False, {"mine-bad": ["good.csv"], "param:path": ["good.csv"]}),
        ("mapped_pulled", 1, False, {f"{DATA}/{PULLED[1]}": [PULLED[1]], TEMPLATED: ["bad.csv"]}),
    ],
)
def test_the_gate_checks_the_rendered_files_under_the_unrendered_name(run, task_id, index, blocked, files):
    report = run.xcom(task_id, map_index=index)
    assert (report["blocked"], files_by_source(report)) == (blocked, files), report


def test_a_gate_that_passes_also_returns_its_report(run):
    assert run.xcom("nested", "return_value") == run.xcom("nested")


def test_native_rendering_may_give_a_list_of_paths_and_leaves_plain_text_alone(airflow):
    assert files_by_source(airflow.trigger("native").xcom("gate")) == {"2024": ["good.csv"]}


def test_a_source_knows_the_bundle_that_it_lies_in(run):
    (pinned,) = run.xcom("templated")["manifest"].values()
    assert pinned["source"]["bundle"] == f"{DATA.parent}/"
