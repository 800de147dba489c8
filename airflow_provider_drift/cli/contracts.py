"""``airflow-drift contracts``."""

from __future__ import annotations

import argparse
import getpass
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from airflow_provider_drift import registry
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import printable
from airflow_provider_drift.model.stored import Stored
from airflow_provider_drift.model.type_speller import spell_field

Arguments = argparse.Namespace


def add_commands(commands: Any) -> None:
    """Each command sets ``run``, which takes the arguments and returns the exit code."""
    group = commands.add_parser("contracts", help="stored contracts and the proposals to change them")
    verbs = group.add_subparsers(required=True, metavar="COMMAND")

    def verb(name: str, run: Callable[[Arguments], int], help_: str, *, acts: bool = False) -> Any:
        parser = verbs.add_parser(name, help=help_, description=help_)
        parser.set_defaults(run=run)
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.add_argument("--store-conn-id", metavar="ID", help="drift_default by default")
        if acts:
            parser.add_argument("--by", metavar="NAME", help="who acts; by default your login")
        return parser

    verb("list", _list, "list the stored contracts").add_argument("--contract", metavar="NAME")

    show = verb("show", _show, "show a contract with its versions and pending proposals")
    show.add_argument("name", help="NAME, NAME@VERSION or NAME@DATE")
    show.add_argument("--odcs", action="store_true", help="print only the ODCS document")

    register = verb("register", _register, "store a contract, or say how one is derived", acts=True)
    register.add_argument("file", nargs="?", help="an ODCS file")
    register.add_argument("--name", help="by default that of the file's schema object")
    register.add_argument("--base-version", type=int, help="refuse unless this is the latest version")
    register.add_argument("--auto-accept", choices=registry.AUTO_ACCEPT, help="what a run may accept")
    register.add_argument("--owner")
    register.add_argument("--table", help="the table to print ALTER TABLE for")
    register.add_argument("--dialect", help="of that table: postgres, mysql or duckdb")
    register.add_argument("--used-by", action="append", default=[], metavar="DAG_ID")
    register.add_argument(
        "--from", dest="inputs", action="append", default=[], metavar="NAME", help="an input"
    )
    register.add_argument("--kind", help="of derivation: copy, by_name, sql or code")
    register.add_argument("--sql", help="the query that derives it")
    register.add_argument("--sql-dialect", default="duckdb")
    register.add_argument("--database-conn-id", metavar="ID", help="the database that runs the query")

    diff = verb("diff", _diff, "compare two contracts; exit with 1 if a change is breaking")
    for side in ("old", "new"):
        diff.add_argument(side, help="an ODCS file, NAME or NAME@VERSION")

    accept = verb("accept", _accept, "accept a proposal", acts=True)
    accept.add_argument("--write", action="store_true", help="for a contract in a file, overwrite that file")
    ignore = verb("ignore", _ignore, "keep the contract as it is", acts=True)
    for parser in (accept, ignore):
        parser.add_argument("proposal", type=int)
        parser.add_argument("--base-version", type=int, required=True, help="the version that you reviewed")

    impact = verb("impact", _impact, "show what a change would reach")
    impact.add_argument("--proposal", type=int, help="by default the contract's one pending proposal")
    impact.add_argument("--to", metavar="FILE", help="an ODCS file that the contract would become")
    propagate = verb("propagate", _propagate, "propose changes to derived contracts", acts=True)
    propagate.add_argument("--accept", action="store_true", help="accept them all at once")

    for parser in (impact, propagate):
        parser.add_argument("name", nargs="?", help="the contract to start from; by default all")
        parser.add_argument("--ask-database", action="store_true", help="have databases describe the SQL")
    for parser in (accept, impact):
        parser.add_argument("--only", action="append", metavar="CHANGE", help="such as add:price; may repeat")
    for parser in (register, accept, ignore):
        parser.add_argument("--note")
    for parser in (register, accept):
        parser.add_argument("--effective-from", metavar="DATE", help="the logical date it is in force from")
    for parser in (register, accept, propagate):
        parser.add_argument("--confirm-unreadable", action="store_true", help="even if partitions break")


def _given(args: Arguments, *names: str) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in names} | {"conn_id": args.store_conn_id}
    return options | ({"by": args.by or getpass.getuser()} if "by" in args else {})


def _say(args: Arguments, data: Any, lines: Sequence[str]) -> int:
    print(json.dumps(data, indent=2) if args.json else "\n".join(map(printable, lines)))
    return 0


def _table(*rows: Sequence[object]) -> list[str]:
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _list(args: Arguments) -> int:
    store = _given(args)
    entries = (
        [registry.get_contract(args.contract, **store)] if args.contract else registry.list_contracts(**store)
    )
    rows = [
        (e.name, e.version, e.pending, e.derivation and ", ".join(e.derivation.inputs), ", ".join(e.dag_ids))
        for e in entries
    ]
    lines = _table(("NAME", "VERSION", "PROPOSALS", "DERIVED FROM", "DAGS"), *rows)
    return _say(args, [entry.to_dict() for entry in entries], lines if rows else ["No contract is stored."])


def _show(args: Arguments) -> int:
    wanted, store = Stored.parse(args.name), _given(args)
    shown = registry.show(wanted.name, version=wanted.version, as_of=wanted.as_of, **store)
    if args.odcs:
        sys.stdout.write(shown.odcs)
        return 0
    history, pending = registry.versions(shown.name, **store), registry.proposals(shown.name, **store)
    lines = [f"{shown.name}, version {shown.version}", ""]
    lines += _table(("FIELD", "TYPE"), *((field.name, spell_field(field)) for field in shown.contract.fields))
    rows = ((v.version, f"{v.effective_from:%Y-%m-%d %H:%M}", v.by, v.note) for v in history)
    lines += ["", *_table(("VERSION", "IN FORCE FROM (UTC)", "BY", "NOTE"), *rows)]
    for proposal in pending:
        lines += ["", f"Proposal {proposal.id}, against version {proposal.base_version}:"]
        lines += _changes(proposal.changes)
    more = {"versions": [one.to_dict() for one in history], "proposals": [one.to_dict() for one in pending]}
    return _say(args, shown.to_dict() | more, lines)


def _changes(changes: Sequence[registry.Change]) -> list[str]:
    return _table(
        ("CHANGE", "EFFECT", "BEFORE", "AFTER"), *((c.id, c.effect, c.before, c.after) for c in changes)
    )


def _register(args: Arguments) -> int:
    name, settings = args.name, _given(args, "auto_accept", "owner", "table", "dialect", "used_by")
    if args.file:
        options = _given(args, "name", "base_version", "effective_from", "note", "confirm_unreadable")
        name = registry.register(Path(args.file), **options | settings).name
    elif name is None:
        raise ConfigError("Give an ODCS file, or the --name of the contract to derive or configure.")
    if args.inputs or args.sql or args.kind:
        how = _given(args, "kind", "sql", "sql_dialect", "database_conn_id")
        entry = registry.derive(name, args.inputs, **how | settings)
    else:
        entry = registry.configure(name, **settings)
    return _say(args, entry.to_dict(), [f"{entry.name} is at version {entry.version}."])


def _diff(args: Arguments) -> int:
    changes = registry.diff(args.old, args.new, **_given(args))
    _say(args, [change.to_dict() for change in changes], _changes(changes) if changes else ["No changes."])
    return int(not all(change.safe for change in changes))


def _accept(args: Arguments) -> int:
    options = _given(args, "base_version", "only", "confirm_unreadable", "effective_from", "note")
    store = {"conn_id": args.store_conn_id}
    file = registry.get_contract(registry.get_proposal(args.proposal, **store).name, **store).file
    if args.write and not (file and Path(file).is_file()):
        raise ConfigError("--write is for a contract that is kept in a file on this machine.")
    done = registry.accept(args.proposal, **options)
    if file is None or done.edited is None:
        return _say(args, done.to_dict(), [f"{done.name} is at version {done.version}."])
    if args.write:
        Path(file).write_bytes(done.edited.encode())
    elif not args.json:
        sys.stdout.write(done.edited)
        return 0
    return _say(args, done.to_dict(), [f"Wrote {file}."])


def _ignore(args: Arguments) -> int:
    done = registry.ignore(args.proposal, **_given(args, "base_version", "note"))
    return _say(args, done.to_dict(), [f"{done.name} stays at version {done.base_version}."])


def _impact(args: Arguments) -> int:
    proposal_id = args.proposal
    if args.name and proposal_id is None and args.to is None:
        pending = [one.id for one in registry.proposals(args.name, **_given(args))]
        if len(pending) > 1:
            raise ConfigError(f"Choose a --proposal: {', '.join(map(str, pending))}.")
        proposal_id = next(iter(pending), None)
    options = _given(args, "name", "only", "ask_database")
    impact = registry.impact(proposal_id=proposal_id, contract=args.to and Path(args.to), **options)
    return _say(args, impact.to_dict(), _steps(impact))


def _propagate(args: Arguments) -> int:
    impact = registry.propagate(**_given(args, "name", "accept", "confirm_unreadable", "ask_database"))
    verdict = "Every derived contract is in step." if impact.in_step else "Some contracts are out of step."
    _say(args, impact.to_dict(), [*_steps(impact), verdict])
    return int(not impact.in_step)


def _steps(impact: registry.Impact) -> list[str]:
    return str(impact).splitlines() or ["No contract is derived from another."]
