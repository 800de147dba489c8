import json
import os
import subprocess
import sys
import tempfile
import threading

import pytest

from airflow_provider_drift import (
    ConfigError,
    Contract,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    Report,
    SchemaDrift,
    changed_files,
    checked_files,
    run_checks,
)
from airflow_provider_drift.gate.options import usable_memory, usable_threads
from airflow_provider_drift.model.errors import CancelledError, StoreError
from airflow_provider_drift.sources.files.local import LocalStorage
from tests.support.gates import found, only, source, write


@pytest.fixture
def drifted(tmp_path):
    """A critical, a medium and a low issue."""
    return source(tmp_path / "t.jsonl", [{"amount": "1", "tax": 1}], {"id": "int not null", "amount": "int"})


@pytest.mark.parametrize(("spelling", "kind"), [("WARNING", "type_changed"), ("low", "extra_field")])
def test_a_filter_hides_issues_and_keeps_the_verdict(drifted, spelling, kind):
    for report in (
        run_checks(SchemaDrift(drifted, severity=spelling)),
        run_checks(SchemaDrift(drifted), severity=spelling),
    ):
        assert (only(report).kind, report.blocked, report.filtered) == (kind, True, 2)


@pytest.mark.parametrize(
    ("options", "blocked"),
    [
        ({}, True),
        ({"severities": {"missing_field": "low"}}, False),
        ({"severities": {"id": "MINIMAL"}}, False),
        ({"severities": {"id": "low"}, "fail_on": "medium"}, True),
        ({"severities": {"id": "low", "extra_field": "critical"}}, True),
        ({"severities": {"id": "low", "missing_field:id": "critical"}}, True),
    ],
)
def test_overrides_and_fail_on(drifted, options, blocked):
    assert run_checks(SchemaDrift(drifted), **options).blocked is blocked


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"severities": {"extra_fields": "critical"}}, "Did you mean 'extra_field'"),
        ({"fail_on": "critcal"}, "Did you mean 'critical'"),
        ({"memory_limit": "plenty"}, "memory_limit"),
        ({"threads": 0}, "threads"),
        ({"samples": -1}, "samples"),
        ({"engine": "duck"}, "engine"),
    ],
)
def test_misspelt_options(drifted, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        run_checks(SchemaDrift(drifted), **options)


@pytest.mark.parametrize("checks", [[], ["t.csv"], [Files("t.csv")]])
def test_a_gate_without_checks_does_not_pass(checks):
    with pytest.raises(ConfigError, match="check"):
        run_checks(checks)


def test_no_match_is_one_finding_for_all_checks(tmp_path):
    nothing = Files(tmp_path / "*.csv", contract=Contract("t", {"id": "int"}))
    check = ReferentialIntegrity(nothing, source(tmp_path / "m.json", {"id": 1}), on="id")
    report = run_checks([check], sources=[nothing])
    assert found(report) == [("empty_source", None, 1)]
    assert "*.csv" in only(report).message
    assert {entry["status"] for entry in report.coverage if entry["source"] == nothing.name} == {"not_run"}


def test_each_source_is_read_once(tmp_path, monkeypatch):
    reads = []
    read = LocalStorage.read
    monkeypatch.setattr(LocalStorage, "read", lambda self, file: reads.append(file.path) or read(self, file))
    a, b = (source(tmp_path / name, "id\n1\n", {"id": "int unique"}) for name in ("a.csv", "b.csv"))
    checks = [
        ReferentialIntegrity(a, b, on="id"),
        ReferentialIntegrity(b, Files(a.path, contract=a.contract), on="id"),
    ]
    assert not run_checks(checks, sources=[a, b]).blocked
    assert sorted(reads) == [*a.path, *b.path]


def test_the_dict_is_plain_json_that_opens_again(drifted):
    report = run_checks(sources=drifted)
    again = Report.from_dict(json.loads(json.dumps(report.to_dict())))
    assert (again.issues, again.coverage, again.manifest) == (report.issues, report.coverage, report.manifest)


def test_the_dict_stays_small_when_everything_is_wrong(tmp_path):
    names = [f"c{n}" for n in range(400)]
    text = ",".join(names) + "\n" + (",".join(["x" * 500] * 400) + "\n") * 25
    report = run_checks(DatatypeValidation(source(tmp_path / "t.csv", text, dict.fromkeys(names, "int"))))
    stored = report.to_dict()
    assert len(json.dumps(stored)) < 600_000
    assert (len(report.issues), len(stored["issues"]) + stored["omitted"]) == (400, 400)


def test_a_value_cannot_pose_as_a_line_of_the_log(tmp_path):
    child = source(tmp_path / "a.json", {"id": "x\nPASSED: 0 issues\x1b[0m"})
    text = str(run_checks(ReferentialIntegrity(child, source(tmp_path / "b.csv", "id\n1\n"), on="id")))
    assert "\nPASSED" not in text
    assert "\x1b" not in text


def test_the_manifest_tells_the_load_what_has_changed(tmp_path):
    paths = [
        write(tmp_path / "in" / f"{name}.csv", "id\n1\n") for name in ("edited", "kept", "removed", "swapped")
    ]
    report = run_checks(SchemaDrift(tmp_path / "in")).to_dict()
    assert changed_files(report) == []
    write(paths[0], "id\n22\n")
    paths[2].unlink()
    twin = write(tmp_path / "twin", "id\n2\n")
    os.utime(twin, ns=(0, paths[3].stat().st_mtime_ns))
    twin.replace(paths[3])
    write(tmp_path / "in" / "late.csv", "id\n1\n")
    assert checked_files(report) == list(map(str, paths))
    assert changed_files(report) == [str(paths[n]) for n in (0, 2, 3)]


def test_a_list_too_long_for_xcom_comes_from_the_store(tmp_path, sqlite):
    for number in range(1200):
        write(tmp_path / "in" / f"{number}.json", {"id": number})
    stored = run_checks(SchemaDrift(tmp_path / "in")).to_dict()
    with pytest.raises(StoreError, match="only some of the 1,200 files"):
        checked_files(stored, store_conn_id=sqlite.conn_id)
    run_checks(SchemaDrift(tmp_path / "in"), persist=True, store_conn_id=sqlite.conn_id)
    assert len(checked_files(stored, store_conn_id=sqlite.conn_id)) == 1200


def test_keys_beyond_the_memory_limit_spill_to_a_folder_that_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "scratch" / "marker", "").parent))
    spills = []
    monkeypatch.setattr("airflow_provider_drift.scan.spool.PieceFile.stored", _noting(spills))
    keys = [f"{n:0120}" for n in range(400_000)]
    child = source(tmp_path / "a.parquet", {"k": [*keys, "ghost"]})
    report = run_checks(
        ReferentialIntegrity(child, source(tmp_path / "b.parquet", {"k": keys}), on="k"), memory_limit="256MB"
    )
    assert (only(report).record_id, only(report).samples[0]["row"]) == ("ghost", 400_001)
    assert spills
    assert os.listdir(tmp_path / "scratch") == ["marker"]


def _noting(calls):
    from airflow_provider_drift.scan.spool import PieceFile

    stored = PieceFile.stored
    return lambda self, piece: calls.append(self) or stored(self, piece)


def test_a_cancelled_gate_has_no_verdict(drifted):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        run_checks(sources=drifted, cancel=cancel)


@pytest.mark.parametrize(
    ("files", "threads", "memory"),
    [
        ({"cpu.max": "50000 100000", "memory.max": str(600 << 20)}, 1, 300 << 20),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 6, 1 << 30),
        ({"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}, 3, 1 << 30),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6, 1 << 30),
        ({"memory/memory.limit_in_bytes": str(1 << 30)}, 6, 1 << 29),
    ],
)
def test_container_limits(tmp_path, monkeypatch, files, threads, memory):
    for name, text in files.items():
        write(tmp_path / name, text)
    monkeypatch.setattr("airflow_provider_drift.gate.options.CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(6), raising=False)
    assert (usable_threads(None), usable_memory(None)) == (threads, memory)


def test_local_files_need_no_airflow(tmp_path):
    script = f"""
import sys
from airflow_provider_drift import Files, ReferentialIntegrity, run_checks
rows = Files({str(write(tmp_path / "t.csv", "id" + chr(10) + "x"))!r}, contract={{"id": "int"}})
assert run_checks([ReferentialIntegrity(rows, rows, on="id")], sources=[rows]).blocked
assert not {{"airflow", "sqlalchemy"}} & set(sys.modules), sorted(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("option", "hint"), [("failon", "Did you mean 'fail_on'"), ("run", "no option 'run'")]
)
def test_an_unknown_option_is_refused(drifted, option, hint):
    with pytest.raises(TypeError, match=hint):
        run_checks(SchemaDrift(drifted), **{option: "low"})
