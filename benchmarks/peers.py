"""Run this package and its peers in turn on the reference workloads, and check what each finds.

python -m benchmarks.peers [WORKLOAD ...] [--scale 1.0] [--seed 1] [--runs 3] [--alone] [--memory-limit 1GB]
"""

import argparse
import json
import operator
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.target import counting_loads

# Telemetry would add network waits to a peer's time.
QUIET = {"SODA_CORE_TELEMETRY_ENABLED": "false", "GX_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
QUIET |= {"RUNTIME__DLTHUB_TELEMETRY": "false"}


@dataclass(frozen=True)
class Tool:
    name: str
    module: str
    # Installed in an environment of its own. With none, it runs in ours.
    packages: tuple[str, ...] = ()

    def python(self, home: Path) -> Path:
        if not self.packages:
            return Path(sys.executable)
        python, uv = home / "peers" / self.module / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
        if not python.exists():
            subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *self.packages], check=True)
        return python


OURS = Tool("airflow-provider-drift", "drift")
SODA = Tool("Soda Core on DuckDB", "soda", ("soda-duckdb==4.28.0", "duckdb==2.0.1", "pyyaml"))
FRAMES = Tool("dataframely", "frames", ("dataframely==3.1.2", "polars==2.2.0"))
EXPECTATIONS = Tool("Great Expectations", "expectations", ("great-expectations==1.25.0", "pyarrow"))
DLT = Tool("dlt through ADBC", "pipelines", ("dlt[postgres,parquet]==1.31.*", "adbc-driver-postgresql"))
PEERS = {
    "orders_csv": [SODA, FRAMES, EXPECTATIONS],
    "orders_parquet": [SODA, FRAMES],
    "entities": [Tool("a pydantic loop", "scripts")],
    "partitions": [Tool("a read_schema loop", "scripts")],
    "load": [Tool("a bare COPY", "bare_copy"), DLT],
}


def generated(home: Path, workload: str, scale: float, seed: int) -> Path:
    name = workload.partition("_")[0]
    out = home / f"scale-{scale}-seed-{seed}"
    if not (out / name / "expected.json").exists():
        shutil.rmtree(out / name, ignore_errors=True)
        options = ["--scale", str(scale), "--seed", str(seed), "--only", name]
        subprocess.run(
            [sys.executable, "-m", "benchmarks.generate", out, *options],
            check=True,
            stdout=subprocess.DEVNULL,
        )
    return out / name


def planted(folder: Path, workload: str) -> dict[str, object]:
    faults = json.loads((folder / "expected.json").read_text())
    # Typed columns cannot hold the badly spelled values.
    ignored = ("rows", "files", "bad_") if workload == "orders_parquet" else ("rows", "files")
    return {name: value for name, value in faults.items() if not name.startswith(ignored)}


def run_once(python: Path, tool: Tool, workload: str, folder: Path) -> dict:
    command = [python, "-m", f"benchmarks.tools.{tool.module}", workload, folder]
    result = subprocess.run(command, env=os.environ | QUIET, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{tool.name} failed on {workload}:\n{result.stderr[-3000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "workloads", nargs="*", default=list(PEERS), metavar="WORKLOAD", help=", ".join(PEERS)
    )
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--memory-limit")
    parser.add_argument(
        "--home", type=Path, default=Path(".bench"), help="for data and the peers' environments"
    )
    args = parser.parse_args()
    if args.memory_limit:
        os.environ["BENCH_MEMORY_LIMIT"] = args.memory_limit
    print("| Workload | Tool | Seconds | Times ours | Peak MB | Findings |\n|---|---|--:|--:|--:|---|")
    is_right = True
    for workload in args.workloads:
        folder = generated(args.home, workload, args.scale, args.seed)
        pythons = {tool: tool.python(args.home) for tool in [OURS, *([] if args.alone else PEERS[workload])]}
        # In turn, so that a slow minute of the machine does not fall on one tool.
        with counting_loads() if workload == "load" else nullcontext(operator.call) as run:
            rounds = [
                {t: run(partial(run_once, python, t, workload, folder)) for t, python in pythons.items()}
                for _ in range(args.runs)
            ]
        medians = {tool: statistics.median(one[tool]["seconds"] for one in rounds) for tool in pythons}
        expected = planted(folder, workload)
        for tool, seconds in medians.items():
            wrong = {
                f"{name} {found.get(name, 0)} of {expected.get(name, 0)}"
                for found in (one[tool]["findings"] for one in rounds)
                for name in found.keys() | expected.keys()
                if found.get(name) != expected.get(name)
            }
            peak = max(one[tool]["peak_bytes"] for one in rounds) / 1e6
            verdict = "; ".join(sorted(wrong)) or "exact"
            figures = f"{seconds:.2f} | {seconds / medians[OURS]:.1f} | {peak:,.0f}"
            print(f"| {workload} | {tool.name} | {figures} | {verdict} |", flush=True)
            is_right = is_right and not (tool is OURS and wrong)
    sys.exit(0 if is_right else "Our findings differ from the planted faults.")


if __name__ == "__main__":
    main()
