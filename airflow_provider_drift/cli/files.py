"""The options that say how files are read."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from airflow_provider_drift.model.sources import FORMATS, Files

_TEXT_OPTIONS = {
    "name": "names the source in reports and in the store",
    "encoding": "default: UTF-8",
    "date_format": "in strptime's notation",
    "timestamp_format": "in strptime's notation",
    "decimal_mark": ". or ,",
}


def add_file_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="files, folders or globs: together one source"
    )
    group = parser.add_argument_group("reading the source")
    group.add_argument("--conn-id", dest="source_conn_id", metavar="ID", help="for an object store")
    group.add_argument("--format", choices=FORMATS, help="default: by each file's suffix")
    for name, meaning in _TEXT_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar="TEXT", help=meaning)
    group.add_argument("--delimiter", metavar="CHARACTER", help=r"\t for a tab")
    group.add_argument("--no-header", action="store_true", help="the contract gives the order of the columns")
    group.add_argument("--null-value", action="append", metavar="TEXT", help="a spelling of null; repeatable")
    group.add_argument("--sheet", metavar="NAME")
    group.add_argument("--sensitive", action="append", metavar="FIELD", help="mask its values; repeatable")


def source_of(arguments: Namespace, contract: str | None = None) -> Files:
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
