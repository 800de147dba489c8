"""Small processes that make the system calls for very many files.

Threads cannot share them: each call lets go of Python's lock, and taking it back costs more than the call.
A gate on 100,000 JSON files takes 0.75 s with these processes, and 1.2 s without.
"""

from __future__ import annotations

import inspect
import marshal
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, cast

from airflow_provider_drift.sources.files import system_calls

# With fewer files, starting a process takes longer than it saves.
MANY_FILES = 10_000
_STEP = 50_000


def _request(
    folder: str, names: Sequence[str], sizes: list[int] | None
) -> tuple[bytes, bytes, list[int] | None]:
    return os.fsencode(folder), os.fsencode("\0".join(names)), sizes


class FileProcesses:
    """One for each thread that asks at a time. They end with their input, so none outlives a killed task."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._started: list[subprocess.Popen[bytes]] = []

    def statuses(self, folder: str, names: Sequence[str]) -> bytes:
        found = []
        for start in range(0, len(names), _STEP):
            some = names[start : start + _STEP]
            own = len(some) if len(some) < MANY_FILES else len(some) // 2
            others = self._ask(_request(folder, some[own:], None)) if own < len(some) else bytes
            found += [system_calls.answer(*_request(folder, some[:own], None)) or b"", others() or b""]
        return b"".join(found)

    def contents(self, folder: str, names: Sequence[str], sizes: list[int], *, among: int) -> bytes | None:
        """:param among: how many files are read in all."""
        request = _request(folder, names, sizes)
        return system_calls.answer(*request) if among < MANY_FILES else self._ask(request)()

    def _ask(self, request: tuple[bytes, bytes, list[int] | None]) -> Callable[[], bytes | None]:
        """Send a request, and return what waits for its answer."""
        try:
            process = self._idle.pop()
        except IndexError:
            process = self._start()
        requests, answers = cast("IO[bytes]", process.stdin), cast("IO[bytes]", process.stdout)
        marshal.dump(marshal.dumps(request), requests)
        requests.flush()

        def answer() -> bytes | None:
            try:
                found: bytes | tuple[int, str] | None = marshal.load(answers)
            except EOFError:
                raise OSError("the process that looks at the files was ended") from None
            self._idle.append(process)
            if isinstance(found, tuple):
                raise OSError(*found)
            return found

        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        # As text, since on a Spark executor the package may be a zip file.
        command = [sys.executable, "-I", "-S", "-c", inspect.getsource(system_calls)]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._started.append(process)
        return process

    def close(self) -> None:
        """End them all. A thread that waits for one gets an error."""
        started, self._started, idle, self._idle = self._started, [], self._idle, []
        for process in started:
            process.kill()
            process.wait()
        for process in idle:
            with suppress(OSError), process:
                pass
