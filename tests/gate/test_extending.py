"""A format, a dialect and a check are each one new file, as the page on the architecture says."""

import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyarrow import feather

import airflow_provider_drift

PLACES = {
    "feather.py": "sources/formats/feather/reader.py",
    "plain.py": "dialects",
    "not_after.py": "gate/steps",
}
SCRIPT = """
import sys
from airflow_provider_drift import ReferentialIntegrity, Table, run_checks
from airflow_provider_drift.gate.steps.not_after import NotAfter
from airflow_provider_drift.sources.sql import session

def show(check, **options):
    report = run_checks(check, **options)
    print("found", report.coverage[0]["engine"], [(i.kind.value, i.record_id) for i in report.issues])

show(NotAfter("stays.feather", start="came", end="went"))
show(NotAfter(Table("t", conn_id=sys.argv[1]), start="came", end="went"))
# SQLite stands in for a database without a driver of ours.
session._DRIVERS.clear()
table = Table("t", conn_id=sys.argv[1], contract={"a": "text", "b": "text"})
show(ReferentialIntegrity(table, table, on={"a": "b"}), engine="database")
"""


def test_three_new_files_in_a_copy_of_the_package(tmp_path, sqlite):
    package = shutil.copytree(
        Path(airflow_provider_drift.__file__).parent, tmp_path / "airflow_provider_drift"
    )
    (package / "sources/formats/feather").mkdir()
    (package / "sources/formats/feather/__init__.py").touch()
    for name, place in PLACES.items():
        shutil.copy(Path(__file__).parent / "extensions" / name, package / place)
    stays = {"came": [date(2024, 1, 5), date(2024, 1, 9)], "went": [date(2024, 1, 6)] * 2}
    feather.write_feather(pa.table(stays), tmp_path / "stays.feather")
    sqlite.execute(
        "CREATE TABLE t (a text COLLATE NOCASE, b text COLLATE NOCASE, came date, went date)",
        "INSERT INTO t VALUES ('x', 'x', '2024-01-05', '2024-01-06'), ('y', 'Y', '2024-01-09', '2024-01-06')",
    )
    command = [sys.executable, "-c", SCRIPT, sqlite.conn_id]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [line for line in done.stdout.splitlines() if line.startswith("found")] == [
        "found embedded [('invalid_value', '2024-01-09,2024-01-06')]",
        "found database [('invalid_value', '2024-01-09,2024-01-06')]",
        "found database [('orphan', 'y')]",
    ], done.stderr
