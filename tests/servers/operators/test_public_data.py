"""The public data sets through the operators. The DAGs are in dags/public_data.py."""

import json
from pathlib import Path

import pytest

SNAPSHOTS = ["2018-07-30", "2023-03-23"]


@pytest.fixture(scope="module")
def expected(shared_data):
    names = ("jhu_daily_reports", "open_licences", "openflights")
    return {name: json.loads((shared_data / name / "expected.json").read_text()) for name in names}


@pytest.fixture(scope="module")
def runs(airflow, shared_data, expected):
    jhu, flights = expected["jhu_daily_reports"], expected["openflights"]
    headers = {file["file"]: file["header"] for file in jhu["files"]}
    changes = [
        {
            "name": step["to"],
            "path": f"{shared_data}/jhu_daily_reports/{step['to']}",
            "header": headers[step["from"]],
        }
        for step in jhu["changes"]
    ]
    keys = [
        {
            side: [f"{shared_data}/openflights/{key[side]}", flights["columns"][key[side]]]
            for side in ("child", "parent")
        }
        | {"on": dict(zip(key["child_columns"], key["parent_columns"], strict=True))}
        for key in flights["checks"]
    ]
    return {
        "jhu": airflow.trigger("jhu_daily_reports", cases=changes),
        # One gate for each, or their samples together would be cut to fit XCom.
        "flights": [airflow.trigger("openflights", cases=[key]) for key in keys],
    } | {
        day: airflow.trigger("open_licences", folder=f"{shared_data}/open_licences/{day}")
        for day in SNAPSHOTS
    }


def of_kind(report, kind):
    return [issue for issue in report["issues"] if issue["kind"] == kind]


def keys_of(issues):
    return sorted({sample["key"] for issue in issues for sample in issue["samples"]})


def test_jhu_columns_come_and_go_as_they_did(runs, expected):
    report = runs["jhu"].xcom("gate", map_index=0)
    changes = expected["jhu_daily_reports"]["changes"]
    assert sorted((issue["source"], issue["kind"], issue["field"]) for issue in report["issues"]) == sorted(
        (change["to"], kind, field)
        for change in changes
        for kind, fields in (("extra_field", change["added"]), ("missing_field", change["removed"]))
        for field in fields
    )
    hints = {issue["field"]: issue["details"].get("renamed_to") for issue in of_kind(report, "missing_field")}
    assert hints == {old: new for change in changes for old, new in change["renames_model_labelled"].items()}


def test_openflights_has_exactly_its_known_orphans(runs, expected):
    found = {
        (issue["kind"], Path(issue["source"]).name, issue["field"]): (issue["count"], keys_of([issue]))
        for run in runs["flights"]
        for issue in run.xcom("gate", map_index=0)["issues"]
        if issue["severity"] != "low"
    }
    assert found == {
        ("orphan", key["child"], *key["child_columns"]): (key["orphan_rows"], sorted(key["orphan_keys"]))
        for key in expected["openflights"]["checks"]
        if key["orphan_rows"]
    }
    assert [run.state for run in runs["flights"]] == [
        "failed" if key["orphan_rows"] else "success" for key in expected["openflights"]["checks"]
    ]


@pytest.mark.parametrize("day", SNAPSHOTS)
def test_open_licences_has_its_known_ghosts_and_gaps(runs, expected, day):
    known, report = expected["open_licences"]["snapshots"][day], runs[day].xcom("ghosts")
    assert keys_of(of_kind(report, "orphan")) == sorted(known["only_in_json"])
    assert keys_of(of_kind(report, "unmatched")) == sorted(known["only_in_csv"])
    assert {issue["kind"] for issue in report["issues"]} <= {"orphan", "unmatched"}
    assert runs[day].state == "failed"


@pytest.mark.parametrize("day", SNAPSHOTS)
def test_open_licences_has_its_known_conflicts(runs, expected, day):
    known, report = expected["open_licences"]["snapshots"][day], runs[day].xcom("values")
    assert {issue["field"]: (issue["count"], keys_of([issue])) for issue in of_kind(report, "conflict")} == {
        field: (found["mismatches"], sorted(row["key"] for row in found["rows"]))
        for field, found in known["fields"].items()
        if found["mismatches"]
    }
    assert keys_of(of_kind(report, "unmatched")) == sorted(known["only_in_json"])
    assert report["blocked"]
