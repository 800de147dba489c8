"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import getpass
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NoReturn

from airflow_provider_drift.cli.output import Printer, complain, note
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.run import span_of
from airflow_provider_drift.model.sources import FORMATS, Files

BLOCKED, COULD_NOT_RUN = 1, 2
Handler = Callable[[argparse.Namespace, Printer], int | None]
_TEXT_OPTIONS = {
    "name": "names the source in reports and in the store",
    "records": "where the records lie in each JSON document, such as data.items",
    "encoding": "default: UTF-8",
    "date_format": "in strptime's notation",
    "timestamp_format": "in strptime's notation",
    "decimal_mark": ". or ,",
}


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
        return datetime.fromisoformat(text) if (span := span_of(text)) is None else span
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a span, such as 30m, 12h, 7d or 2w, nor a time in ISO 8601"
        ) from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_file_options(parser: ArgumentParser, *, paths: str = "+") -> None:
    parser.add_argument(
        "paths", nargs=paths, metavar="PATH", help="files, folders or globs: together one source"
    )
    group = parser.add_argument_group("reading the source")
    group.add_argument(
        "--conn-id", dest="source_conn_id", metavar="ID", help="for an object store or a database"
    )
    group.add_argument("--format", choices=FORMATS, help="default: by each file's suffix")
    for name, meaning in _TEXT_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar="TEXT", help=meaning)
    group.add_argument("--delimiter", metavar="CHARACTER", help=r"\t for a tab")
    group.add_argument("--no-header", action="store_true", help="the contract gives the order of the columns")
    group.add_argument("--null-value", action="append", metavar="TEXT", help="a spelling of null; repeatable")
    group.add_argument("--sheet", metavar="NAME")
    group.add_argument("--sensitive", action="append", metavar="FIELD", help="mask its values; repeatable")


def source_of(arguments: Namespace, contract: Any = None) -> Files:
    return Files(
        arguments.paths,
        contract=contract,
        conn_id=arguments.source_conn_id,
        format=arguments.format,
        delimiter="\t" if arguments.delimiter == r"\t" else arguments.delimiter,
        header=not arguments.no_header,
        null_values=arguments.null_value,
        sheet=arguments.sheet,
        sensitive=arguments.sensitive,
        **{name: getattr(arguments, name) for name in _TEXT_OPTIONS},
    )
