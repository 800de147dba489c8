"""The frame around one run of one tool. It uses the standard library alone, which every peer has."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path


def measured(work: Callable[[], object]) -> dict[str, object]:
    started = time.perf_counter()
    findings = work()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "peak_bytes": peak, "findings": findings}


def main(**workloads: Callable[[Path], dict[str, object]]) -> None:
    """Run the workload that the command line names. Imports are done by now, and so are not timed."""
    name, folder = sys.argv[1:]
    print(json.dumps(measured(lambda: workloads[name](Path(folder)))))
