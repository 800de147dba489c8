"""What the commands' arguments have in common."""

from __future__ import annotations

import argparse
import getpass
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NoReturn

from airflow_provider_drift.cli.output import Output, complain, note
from airflow_provider_drift.model.errors import ConfigError

BLOCKED, COULD_NOT_RUN = 1, 2
Handler = Callable[[argparse.Namespace, Output], int | None]
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that abbreviates an option would break when another is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        complain(f"{message}. See {self.prog} --help.")
        self.exit(COULD_NOT_RUN)


def add_group(commands: Any, name: str, summary: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(required=True, metavar="COMMAND")


def add_command(commands: Any, name: str, handler: Handler, *, acts: bool = False) -> argparse.ArgumentParser:
    """Add a command whose help is its handler's docstring. It gets ``json`` and the store's ``conn_id``.

    :param acts: whether the history names who ran it, which ``given`` then passes on as ``by``.
    """
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=handler.__doc__, description=handler.__doc__
    )
    parser.set_defaults(handler=handler, acts=acts)
    common = parser.add_argument_group("common options")
    common.add_argument("--json", action="store_true", help="print JSON")
    common.add_argument(
        "--store-conn-id",
        dest="conn_id",
        metavar="ID",
        help="the store's connection (default: drift_default)",
    )
    common.add_argument("--traceback", action="store_true", help="show where an error arose")
    if acts:
        common.add_argument("--by", metavar="NAME", help="who acts, for the history (default: your login)")
    return parser


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """These options as arguments for the store or the registry, with the connection and who acts."""
    from airflow_provider_drift import store

    # An empty list must not pass for that of the gates' store.
    if not arguments.acts and (absent := store.why_absent(conn_id=arguments.conn_id)):
        note(absent)
    options = {name: getattr(arguments, name) for name in (*names, "conn_id")}
    return options | ({"by": _person(arguments)} if arguments.acts else {})


def _person(arguments: argparse.Namespace) -> str:
    try:
        return getpass.getuser() if arguments.by is None else str(arguments.by)
    except (KeyError, OSError):
        raise ConfigError("This user has no login name. Say who acts with --by.") from None


def time_or_span(text: str) -> datetime | timedelta:
    try:
        if span := re.fullmatch(r"(\d{1,5})([mhdw])", text):
            return timedelta(**{_UNITS[span[2]]: int(span[1])})
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a span, such as 30m, 12h, 7d or 2w, nor a time in ISO 8601"
        ) from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
