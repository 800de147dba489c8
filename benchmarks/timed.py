"""The frame around one run of one tool. It uses the standard library alone, which every peer has."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path


def main(**workloads: Callable[[Path], dict[str, object]]) -> None:
    """Run the workload that the command line names. Imports are done by now, and so are not timed."""
    name, folder = sys.argv[1:]
    started = time.perf_counter()
    findings = workloads[name](Path(folder))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "peak_bytes": peak, "findings": findings}))
