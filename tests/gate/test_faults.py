"""Workers die and disks fill up. Neither may leave a pass, or half an output."""

import os
import resource
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest

from tests.support.gates import write

ROWS = 400_000
GATE = """
import sys
from airflow_provider_drift import DatatypeValidation, Files, Split, run_checks

rows = Files(sys.argv[1] + "/in.csv", contract={"id": "int unique", "note": "string"})
check = DatatypeValidation(rows, split=Split(sys.argv[1] + "/out/good", sys.argv[1] + "/out/rejected"))
print("passed" if not run_checks(check).blocked else "blocked")
"""


@pytest.fixture
def gate(tmp_path):
    write(tmp_path / "in.csv", "id,note\nx,bad\n" + "".join(f"{n},note {n * 7919}\n" for n in range(ROWS)))
    (tmp_path / "scratch").mkdir()

    def start(prelude="", **options):
        env = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", prelude + GATE, tmp_path], env=env, **pipes, **options)

    return start


def outputs(tmp_path):
    """The rows of every file that a reader of the folders would find."""
    return {path.parent.name: pq.read_metadata(path).num_rows for path in (tmp_path / "out").glob("*/[!.]*")}


def wait_for_scratch_files(tmp_path, worker):
    while not any((tmp_path / "scratch").glob("*/*")):
        assert worker.poll() is None, worker.communicate()
        time.sleep(0.002)


def test_a_worker_killed_while_it_scans_leaves_no_output(tmp_path, gate):
    worker = gate()
    wait_for_scratch_files(tmp_path, worker)
    worker.kill()
    assert (worker.communicate()[0], outputs(tmp_path)) == ("", {})


def test_a_worker_killed_while_it_publishes_leaves_what_a_retry_clears_up(tmp_path, gate):
    dying = (
        "import os; calls = []; os.fsync = lambda file: calls and os.kill(os.getpid(), 9) or calls.append(1)"
    )
    assert (gate(dying).communicate()[0], outputs(tmp_path)) == ("", {"rejected": 1})
    assert gate().communicate()[0] == "passed\n"
    assert outputs(tmp_path) == {"good": ROWS, "rejected": 1}
    assert len(list((tmp_path / "out").glob("*/*"))) == 2


def test_an_interrupted_gate_removes_its_temporary_files(tmp_path, gate):
    worker = gate("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)")
    wait_for_scratch_files(tmp_path, worker)
    worker.send_signal(signal.SIGINT)
    printed, error = worker.communicate()
    assert (printed, outputs(tmp_path), os.listdir(tmp_path / "scratch")) == ("", {}, [])
    assert "KeyboardInterrupt" in error


def test_a_disk_with_no_room_is_named_and_is_no_pass(tmp_path, gate):
    # A limit on the size of files fails a write as a full disk does, and needs no privilege.
    limited = gate(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    printed, error = limited.communicate()
    assert (printed, outputs(tmp_path), os.listdir(tmp_path / "scratch")) == ("", {}, [])
    assert "could not write" in error.splitlines()[-1]
    assert "TMPDIR" in error.splitlines()[-1]
