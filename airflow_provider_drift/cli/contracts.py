"""``airflow-drift contracts``: works on stored contracts and their proposals."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.cli.arguments import BLOCKED, add_command, add_group, given
from airflow_provider_drift.cli.output import Printer, table
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.stored import Stored
from airflow_provider_drift.model.type_notation import spell_field

if TYPE_CHECKING:
    from airflow_provider_drift.registry import Change

_NOTHING_DERIVED = "No contract is derived from another."


def register(commands: Any) -> None:
    group = add_group(commands, "contracts", "Keep contracts, and decide on changes to them.")
    add_command(group, "list", _list).add_argument("--contract", metavar="NAME")

    show = add_command(group, "show", _show)
    show.add_argument("name", help="NAME, NAME@VERSION or NAME@DATE")
    show.add_argument("--odcs", action="store_true", help="print only the ODCS document")

    store = add_command(group, "register", _register, acts=True)
    store.add_argument("file", nargs="?", help="an ODCS file")
    store.add_argument("--name", help="by default that of the file's schema object")
    store.add_argument("--base-version", type=int, help="refuse unless this is the latest version")
    store.add_argument("--auto-accept", help="what a run may accept: none, safe or all")
    store.add_argument("--owner")
    store.add_argument("--table", help="the table that holds its rows")
    store.add_argument("--table-conn-id", metavar="ID", help="the database of that table")
    store.add_argument("--dialect", help="of that table: postgres, mysql, sqlite or duckdb")
    store.add_argument("--used-by", action="append", default=[], metavar="DAG_ID")
    store.add_argument("--from", dest="inputs", action="append", default=[], metavar="NAME", help="an input")
    store.add_argument("--kind", help="of derivation: copy, by_name, sql or code")
    store.add_argument("--sql", help="the query that derives it")
    store.add_argument("--sql-dialect", default="duckdb")
    store.add_argument("--database-conn-id", metavar="ID", help="the database that runs the query")

    diff = add_command(group, "diff", _diff)
    for side in ("old", "new"):
        diff.add_argument(side, help="an ODCS file, NAME or NAME@VERSION")

    accept = add_command(group, "accept", _accept, acts=True)
    accept.add_argument("--decisions-seen", type=int, metavar="N", help="refuse if it has more decisions")
    accept.add_argument("--write", action="store_true", help="for a contract in a file, overwrite that file")
    accept.add_argument("--keep-names", action="store_true", help="take each new name as an alias of ours")
    accept.add_argument("--alias", action="append", default=[], metavar="OURS=THEIRS", help="pair two names")
    ignore = add_command(group, "ignore", _ignore, acts=True)
    for parser in (accept, ignore):
        parser.add_argument("proposal", type=int)
        parser.add_argument("--base-version", type=int, required=True, help="the version that you reviewed")

    add_command(group, "tables", _tables).add_argument("name")
    confirm = add_command(group, "confirm", _confirm, acts=True)
    forget = add_command(group, "forget-table", _forget_table, acts=True)
    for parser in (confirm, forget):
        parser.add_argument("name")
        parser.add_argument("--table", help="if the contract has several")
        parser.add_argument("--table-conn-id", metavar="ID", help="if they share a name")
    confirm.add_argument("columns", nargs="+", metavar="COLUMN")
    confirm.add_argument("--base-version", type=int, required=True, help="the version that you reviewed")

    impact = add_command(group, "impact", _impact)
    impact.add_argument("--proposal", type=int, help="by default the contract's one pending proposal")
    impact.add_argument("--to", metavar="FILE", help="an ODCS file that the contract would become")
    propagate = add_command(group, "propagate", _propagate, acts=True)
    propagate.add_argument("--accept", action="store_true", help="accept them all at once")

    for parser in (impact, propagate):
        parser.add_argument("name", nargs="?", help="the contract to start from; by default all")
        parser.add_argument("--ask-database", action="store_true", help="have databases describe the SQL")
    for parser in (accept, impact):
        parser.add_argument("--only", action="append", metavar="CHANGE", help="such as add:price; may repeat")
    for parser in (store, accept, ignore):
        parser.add_argument("--note")
    for parser in (store, accept):
        parser.add_argument("--effective-from", metavar="DATE", help="the logical date it is in force from")
    for parser in (store, accept, propagate):
        parser.add_argument("--confirm-unreadable", action="store_true", help="even if partitions break")


def _changes(changes: Sequence[Change]) -> str:
    return table((one.to_dict() for one in changes), ["id", "effect", "before", "after"], empty="No changes.")


def _list(arguments: Namespace, output: Printer) -> None:
    """List the stored contracts."""
    from airflow_provider_drift import registry

    name, store = arguments.contract, given(arguments)
    entries = [registry.get_contract(name, **store)] if name else registry.list_contracts(**store)
    behind = {step.name: step.status for step in registry.impact(**store).steps if step.status != "unchanged"}
    rows = (
        vars(one) | {"derived_from": one.derivation and one.derivation.inputs, "status": behind.get(one.name)}
        for one in entries
    )
    text = table(
        rows,
        ["name", "version", "pending", "derived_from", "status", "dag_ids"],
        empty="No contract is stored.",
    )
    output.result([entry.to_dict() for entry in entries], text)


def _show(arguments: Namespace, output: Printer) -> None:
    """Show a contract with its versions, pending proposals and tables."""
    from airflow_provider_drift import registry

    wanted, store = Stored.parse(arguments.name), given(arguments)
    shown = registry.show(wanted.name, version=wanted.version, as_of=wanted.as_of, **store)
    history, pending = registry.versions(shown.name, **store), registry.proposals(shown.name, **store)
    tables = registry.tables(shown.name, **store)
    fields = ({"field": field.name, "type": spell_field(field)} for field in shown.contract.fields)
    parts = [
        f"{shown.name}, version {shown.version}",
        table(fields, ["field", "type"]),
        table(map(vars, history), ["version", "effective_from", "by", "note"]),
        *(
            f"Proposal {one.id}, against version {one.base_version}:\n{_changes(one.changes)}"
            for one in pending
        ),
        *map(str, tables),
    ]
    more = {"versions": [one.to_dict() for one in history], "proposals": [one.to_dict() for one in pending]}
    more["tables"] = [one.to_dict() for one in tables]
    output.result(shown.to_dict() | more, shown.odcs if arguments.odcs else "\n\n".join(parts))


def _register(arguments: Namespace, output: Printer) -> None:
    """Store a contract, or say how one is derived."""
    from airflow_provider_drift import registry

    name, settings = (
        arguments.name,
        given(arguments, "auto_accept", "owner", "table", "table_conn_id", "dialect", "used_by"),
    )
    if arguments.file:
        options = given(arguments, "name", "base_version", "effective_from", "note", "confirm_unreadable")
        name = registry.register(Path(arguments.file), **options | settings).name
    elif name is None:
        raise ConfigError("Give an ODCS file, or the --name of the contract to derive or configure.")
    if arguments.inputs or arguments.sql or arguments.kind:
        how = given(arguments, "kind", "sql", "sql_dialect", "database_conn_id")
        entry = registry.derive(name, arguments.inputs, **how | settings)
    else:
        entry = registry.configure(name, **settings)
    output.result(entry.to_dict(), f"{entry.name} is at version {entry.version}.")


def _diff(arguments: Namespace, output: Printer) -> int:
    """Compare two contracts. Exit with 1 if a change is breaking."""
    from airflow_provider_drift import registry

    changes = registry.diff(arguments.old, arguments.new, **given(arguments))
    output.result([change.to_dict() for change in changes], _changes(changes))
    return 0 if all(change.safe for change in changes) else BLOCKED


def _accept(arguments: Namespace, output: Printer) -> None:
    """Accept a proposal, or some of its changes."""
    from airflow_provider_drift import registry
    from airflow_provider_drift.contracts.aliasing import pairs_among

    proposal = registry.get_proposal(arguments.proposal, conn_id=arguments.conn_id)
    file = registry.get_contract(proposal.name, conn_id=arguments.conn_id).file
    if arguments.write and not (file and Path(file).is_file()):
        raise ConfigError("--write is for a contract that is kept in a file on this machine.")
    options = given(
        arguments, "base_version", "only", "confirm_unreadable", "effective_from", "note", "decisions_seen"
    )
    aliases = pairs_among(proposal.changes, [f"alias:{pair}" for pair in arguments.alias])
    try:
        done = registry.accept(proposal.id, keep_names=arguments.keep_names, aliases=aliases, **options)
    except registry.UnreadablePartitionsError as error:
        hint = " --keep-names takes a new name as an alias, so that old files still fit."
        is_renaming = bool(proposal.renames) and not arguments.keep_names
        raise registry.RefusedError(
            f"{error} Give it with --confirm-unreadable.{hint * is_renaming}"
        ) from None
    if file is None or done.edited is None:
        made = registry.show(done.name, version=done.version, conn_id=arguments.conn_id)
        text = f"{done.name} is at version {done.version}, in force from {made.effective_from.isoformat()}."
        text = "\n".join([text, *map(str, registry.tables(done.name, conn_id=arguments.conn_id))])
    elif arguments.write:
        Path(file).write_bytes(done.edited.encode())
        text = f"Wrote {file}."
    else:
        text = done.edited.removeprefix("\ufeff").replace("\r\n", "\n")
    output.result(done.to_dict(), text)


def _ignore(arguments: Namespace, output: Printer) -> None:
    """Decline a proposal, and keep the contract as it is."""
    from airflow_provider_drift import registry

    done = registry.ignore(arguments.proposal, **given(arguments, "base_version", "note"))
    output.result(done.to_dict(), f"{done.name} stays at version {done.base_version}.")


def _tables(arguments: Namespace, output: Printer) -> int:
    """Show the statements that a contract's tables need. Exit with 1 while one does not fit."""
    from airflow_provider_drift import registry

    found = registry.tables(arguments.name, **given(arguments))
    text = "\n\n".join(map(str, found)) or "No table of this contract is known."
    output.result([one.to_dict() for one in found], text)
    return BLOCKED if any(one.seen_at and one.statements for one in found) else 0


def _confirm(arguments: Namespace, output: Printer) -> None:
    """Allow the next run with evolve=True to drop or narrow columns."""
    from airflow_provider_drift import registry

    options = given(arguments, "name", "columns", "base_version", "table", "table_conn_id")
    state = registry.confirm_columns(**options)
    output.result(state.to_dict(), str(state))


def _forget_table(arguments: Namespace, output: Printer) -> None:
    """Stop showing a table that is no longer loaded. The table itself stays."""
    from airflow_provider_drift import registry

    registry.forget_table(**given(arguments, "name", "table", "table_conn_id"))
    _tables(Namespace(**vars(arguments) | {"acts": False}), output)


def _impact(arguments: Namespace, output: Printer) -> None:
    """Show what a change would reach."""
    from airflow_provider_drift import registry

    proposal_id, file = arguments.proposal, arguments.to and Path(arguments.to)
    if arguments.name and proposal_id is None and file is None:
        pending = [one.id for one in registry.proposals(arguments.name, **given(arguments))]
        if len(pending) > 1:
            raise ConfigError(f"Choose a --proposal: {', '.join(map(str, pending))}.")
        proposal_id = next(iter(pending), None)
    options = given(arguments, "name", "only", "ask_database")
    impact = registry.impact(proposal_id=proposal_id, contract=file, **options)
    output.result(impact.to_dict(), str(impact) or _NOTHING_DERIVED)


def _propagate(arguments: Namespace, output: Printer) -> int:
    """Propose changes to derived contracts. Exit with 1 while any is out of step."""
    from airflow_provider_drift import registry

    impact = registry.propagate(**given(arguments, "name", "accept", "confirm_unreadable", "ask_database"))
    verdict = "Every derived contract is in step." if impact.in_step else "Some contracts are out of step."
    output.result(impact.to_dict(), f"{impact}\n{verdict}" if impact.steps else _NOTHING_DERIVED)
    return 0 if impact.in_step else BLOCKED
