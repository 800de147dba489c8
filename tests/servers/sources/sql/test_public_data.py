import csv
import json
import shutil

import pytest

from airflow_provider_drift import (
    Contract,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    run_checks,
)
from tests.servers.conformance.backends import InTables


def integrity(case, child, parent):
    on = dict(zip(case["child_columns"], case["parent_columns"], strict=True))
    return ReferentialIntegrity(child[case["child"]], parent[case["parent"]], on=on)


@pytest.mark.parametrize("engine", ["database", "embedded"])
def test_chinook_is_clean(shared_data, sqlite, engine):
    shutil.copy(shared_data / "chinook_sqlite" / "chinook.sqlite", sqlite.url.database)
    expected = json.loads((shared_data / "chinook_sqlite" / "expected.json").read_text())
    tables = {
        name: Table(
            name,
            conn_id=sqlite.conn_id,
            contract={c["name"]: c["type"] + " not null" * c["not_null"] for c in table["columns"]},
        )
        for name, table in expected["tables"].items()
    }
    checks = [check(table) for table in tables.values() for check in (SchemaDrift, DatatypeValidation)]
    report = run_checks([*checks, *(integrity(c, tables, tables) for c in expected["checks"])], engine=engine)
    assert report.issues == []
    rows = {entry["source"]: entry["rows"] for entry in report.coverage if entry["rows"]}
    assert rows == {name: table["rows"] for name, table in expected["tables"].items()}


def test_openflights_has_the_same_orphans_in_files_and_tables(shared_data, database):
    folder, files, tables = shared_data / "openflights", {}, {}
    expected = json.loads((folder / "expected.json").read_text())
    cases = [case for case in expected["checks"] if case["child"] == "routes.dat"][::2]
    for name in {case[side] for case in cases for side in ("child", "parent")}:
        columns = expected["columns"][name]
        contract = Contract(name, dict.fromkeys(columns, "text"))
        files[name] = Files(folder / name, name=name, contract=contract, header=False, null_values="\\N")
        used = {
            c: "text" for k in cases for s in ("child", "parent") if k[s] == name for c in k[f"{s}_columns"]
        }
        with (folder / name).open(newline="", encoding="utf-8") as lines:
            rows = [
                [None if row[column] in expected["null_tokens"] else row[column] for column in used]
                for row in csv.DictReader(lines, columns)
            ]
        tables[name] = InTables(database, None).source(name, used, rows)
    for child, parent in ((files, files), (tables, tables), (files, tables)):
        report = run_checks([integrity(case, child, parent) for case in cases])
        # airports.dat has empty cells in quotes.
        issues = [issue for issue in report.issues if issue.kind != "layout_changed"]
        assert {issue.field: (issue.count, issue.details["keys"]) for issue in issues} == {
            ",".join(case["child_columns"]): (case["orphan_rows"], case["distinct_orphan_keys"])
            for case in cases
            if case["orphan_rows"]
        }
