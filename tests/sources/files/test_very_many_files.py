"""From some thousands of files on, other processes make the system calls."""

import json
import os
import subprocess

import pytest

from airflow_provider_drift import Contract, Files, changed_files, checked_files
from airflow_provider_drift.sources.files.local import LocalStorage
from tests.sources.formats.support import gate, refusal
from tests.support.gates import write


@pytest.fixture
def processes(monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr("airflow_provider_drift.sources.files.file_processes.MANY_FILES", 100)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    return started


@pytest.fixture
def files(tmp_path):
    for number in range(1200):
        write(tmp_path / f"é {number:04}.json", json.dumps({"id": "x" if number == 1100 else number}))
    return Files(tmp_path, contract=Contract("a", {"id": "int"}))


def test_the_same_files_are_pinned_and_read(tmp_path, files, processes):
    os.utime(tmp_path / "é 1150.json", ns=(0, 15 * 10**18))
    report = gate(files)
    assert [(i.kind, i.samples[0]["file"]) for i in report.issues] == [
        ("invalid_value", f"{tmp_path}/é 1100.json")
    ]
    assert checked_files(report) == sorted(map(str, tmp_path.iterdir()))
    assert changed_files(report) == []
    assert processes
    assert all(process.returncode is not None for process in processes)


@pytest.mark.parametrize(
    ("change", "cause"), [(os.remove, "No such file"), (lambda p: write(p, "{}"), "changed")]
)
def test_a_file_that_changes_after_it_was_listed(tmp_path, files, processes, monkeypatch, change, cause):
    find = LocalStorage.find
    monkeypatch.setattr(
        LocalStorage, "find", lambda *args: (find(*args), change(tmp_path / "é 0007.json"))[0]
    )
    assert cause in refusal(gate(files))


def test_a_killed_process_costs_no_file(files, processes, monkeypatch):
    find = LocalStorage.find
    monkeypatch.setattr(LocalStorage, "find", lambda *args: (find(*args), processes[0].kill())[0])
    report = gate(files)
    assert [issue.kind for issue in report.issues] == ["invalid_value"]
    assert {entry["files_checked"] for entry in report.coverage} == {1200}
