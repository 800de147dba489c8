"""``airflow-drift infer``: drafts a contract from files or a table."""

from __future__ import annotations

import warnings
from argparse import Namespace
from typing import Any

from airflow_provider_drift.cli.arguments import add_command, add_file_options, positive, source_of
from airflow_provider_drift.cli.output import Printer, note
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source, Table


def register(commands: Any) -> None:
    parser = add_command(commands, "infer", infer)
    add_file_options(parser, paths="*")
    parser.add_argument("--table", metavar="NAME", help="a table or view behind --conn-id, in place of files")
    parser.add_argument(
        "--sample-rows", type=positive, metavar="N", help="read only N rows of each text file"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write a new file instead of printing")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")


def _source(arguments: Namespace) -> Source:
    if bool(arguments.paths) == bool(arguments.table):
        raise ConfigError("Give either paths or --table.")
    if arguments.paths:
        return source_of(arguments)
    if not arguments.source_conn_id:
        raise ConfigError("--table needs --conn-id, the Airflow connection of its database.")
    return Table(arguments.table, conn_id=arguments.source_conn_id, sensitive=arguments.sensitive)


def infer(arguments: Namespace, output: Printer) -> None:
    """Draft an ODCS contract that the files or the table pass."""
    import yaml

    from airflow_provider_drift.gate.draft import draft_contract

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        source = _source(arguments)
        contract = draft_contract(source, name=arguments.name, sample_rows=arguments.sample_rows)
    for warning in raised:
        note(f"Warning: {warning.message}")
    text = contract.to_odcs()
    if arguments.output is None:
        output.result(yaml.safe_load(text), text)
        return
    try:
        with open(arguments.output, "w" if arguments.force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ConfigError(f"{arguments.output} exists. To replace it, add --force.") from None
    output.result({"written": arguments.output}, f"Wrote the contract to {arguments.output}.")
