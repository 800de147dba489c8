"""Parsing the command line, and turning every failure into one line and an exit code.

Each command imports what it needs inside its handler, so that help and start-up stay quick.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from airflow_provider_drift import __version__
from airflow_provider_drift.cli import check, contracts, db, health, infer, issues
from airflow_provider_drift.cli.arguments import COULD_NOT_RUN, Parser
from airflow_provider_drift.cli.output import PROGRAM, Printer, complain
from airflow_provider_drift.model.errors import DriftError

INTERRUPTED = 130


def build_parser() -> Parser:
    parser = Parser(prog=PROGRAM, description="Check data against contracts, and look after what was found.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (check, infer, issues, health, contracts, db):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    output = Printer(sys.stdout, as_json=arguments.json)
    try:
        # Airflow logs to standard output, where it would spoil the result.
        with redirect_stdout(sys.stderr):
            code: int | None = arguments.handler(arguments, output)
        sys.stdout.flush()
        return code or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if arguments.traceback:
            raise
        if isinstance(error, DriftError | OSError):
            complain(str(error))
        else:
            # Only our own messages are known to hold no secret.
            complain(f"Unexpected {type(error).__name__}. Run it again with --traceback to see where.")
    return COULD_NOT_RUN
