"""``airflow-drift issues``: lists stored issues and acts on them."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from airflow_provider_drift.cli.arguments import (
    BLOCKED,
    COULD_NOT_RUN,
    add_command,
    add_group,
    given,
    positive,
    time_or_span,
)
from airflow_provider_drift.cli.output import Printer, note, table
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import counted, printable, short_name

_FILTERS = ("contract", "severity", "kind", "source", "field", "record_id")
_COLUMNS = ("id", "state", "severity", "kind", "contract", "source", "field", "count", "last_seen", "message")
_TABLE_ROWS = 100


def register(commands: Any) -> None:
    group = add_group(commands, "issues", "List what the gates found, and act on it.")

    parser = _with_filters(add_command(group, "list", list_issues))
    parser.add_argument("--sort", default="-last_seen", help="fields, as in --sort=-severity,source")
    parser.add_argument("--limit", type=positive, help=f"default: {_TABLE_ROWS} in a table, and all in JSON")
    parser.add_argument("--offset", type=int, default=0)

    parser = _with_filters(add_command(group, "summary", summary))
    parser.add_argument("--by", default="severity", metavar="FIELDS", help='such as "severity, field"')

    parser = add_command(group, "recheck", recheck, acts=True)
    parser.add_argument("ids", nargs="*", type=positive, metavar="ID", help="default: every open issue")
    parser.add_argument("--all", action="store_true", help="every open issue")
    parser.add_argument("--contract", metavar="NAME")

    parser = add_command(group, "clear", clear, acts=True)
    parser.add_argument("--contract", metavar="NAME", help="required, unless --source or --id is given")
    for option in ("--record-id", "--field", "--source", "--note"):
        parser.add_argument(option)
    parser.add_argument("--id", type=positive)

    for name, handler in (("ack", acknowledge), ("reopen", reopen)):
        parser = add_command(group, name, handler, acts=True)
        parser.add_argument("id", type=positive, metavar="ID")
        parser.add_argument("--note")

    parser = add_command(group, "note", add_note, acts=True)
    parser.add_argument("id", type=positive, metavar="ID")
    parser.add_argument("note", metavar="TEXT")

    parser = add_command(group, "waive", waive, acts=True)
    parser.add_argument("id", type=positive, metavar="ID")
    parser.add_argument("--reason", required=True)
    parser.add_argument("--until", required=True, type=time_or_span, help="a span such as 7d, or a UTC time")

    parser = add_command(group, "prune", prune)
    parser.add_argument(
        "--older-than", required=True, type=time_or_span, help="a span such as 90d, or a time"
    )
    parser.add_argument("--dry-run", action="store_true", help="only count")


def _with_filters(parser: ArgumentParser) -> ArgumentParser:
    filters = parser.add_argument_group("filters", "All must hold. Repeat one to allow several values.")
    for name in _FILTERS:
        filters.add_argument(f"--{name.replace('_', '-')}", action="append")
    filters.add_argument("--dag-id", action="append")
    filters.add_argument("--state", action="append", help="or all (default: open, acknowledged and waived)")
    filters.add_argument("--search", metavar="WORDS")
    return parser


def _conditions(arguments: Namespace) -> dict[str, Any]:
    conditions = given(arguments, *_FILTERS, "search") | {"dag_ids": arguments.dag_id}
    if arguments.state:
        conditions["state"] = None if "all" in arguments.state else arguments.state
    return conditions


def list_issues(arguments: Namespace, output: Printer) -> None:
    """List issues, by default the open ones."""
    from airflow_provider_drift import store

    limit = arguments.limit or (None if arguments.json else _TABLE_ROWS)
    page = store.fetch_issues(
        sort=arguments.sort, limit=limit, offset=arguments.offset, **_conditions(arguments)
    )
    rows = (vars(issue) | {"source": short_name(issue.source)} for issue in page)
    output.result([issue.to_dict() for issue in page], table(rows, _COLUMNS, empty="No issues."))
    if len(page) < page.total:
        note(f"{len(page):,} of {counted(page.total, 'issue')} shown. See --limit and --offset.")


def summary(arguments: Namespace, output: Printer) -> None:
    """Count issues by any fields."""
    from airflow_provider_drift import store

    groups = store.summary(arguments.by, **_conditions(arguments))
    output.result(groups, table(groups, list(groups[0]) if groups else [], empty="No issues."))


def recheck(arguments: Namespace, output: Printer) -> int:
    """Run stored checks again and resolve what is gone. Exits 1 if issues remain, 2 if any is unchecked."""
    from airflow_provider_drift.gate.recheck import recheck

    if arguments.all and arguments.ids:
        raise ConfigError("Give ids or --all, not both.")
    result = recheck(arguments.ids or None, **given(arguments, "contract"))
    output.result(result.to_dict(), result)
    return COULD_NOT_RUN if result.unchecked else BLOCKED if result.remaining or result.opened else 0


def clear(arguments: Namespace, output: Printer) -> None:
    """Take a contract's issues off the open list. A run that finds them again reopens them."""
    from airflow_provider_drift import store

    narrowed = given(arguments, "contract", "record_id", "field", "source", "note")
    ids = store.clear(issue_id=arguments.id, **narrowed)
    output.result({"cleared": ids}, f"Cleared {counted(len(ids), 'issue')}.")


def acknowledge(arguments: Namespace, output: Printer) -> None:
    """Say that someone is on an issue. It goes on blocking."""
    from airflow_provider_drift import store

    issue = store.acknowledge(arguments.id, **given(arguments, "note"))
    output.result(issue.to_dict(), f"Issue {issue.id} is acknowledged.")


def reopen(arguments: Namespace, output: Printer) -> None:
    """Put an issue back on the open list, and end its waivers."""
    from airflow_provider_drift import store

    issue = store.reopen(arguments.id, **given(arguments, "note"))
    output.result(issue.to_dict(), f"Issue {issue.id} is open.")


def waive(arguments: Namespace, output: Printer) -> None:
    """Let the fault that an issue shows pass for a while."""
    from airflow_provider_drift import store

    issue = store.waive(arguments.id, **given(arguments, "reason", "until"))
    covers = store.waiver_terms([issue.id], as_of=issue.report_id, conn_id=arguments.conn_id)[issue.id]
    said = f"Issue {issue.id} is waived until {issue.waived_until:%Y-%m-%d %H:%M} UTC. It covers: {covers}"
    output.result(issue.to_dict() | {"covers": covers}, printable(said))


def add_note(arguments: Namespace, output: Printer) -> None:
    """Add a note to an issue's history, and change nothing else."""
    from airflow_provider_drift import store

    issue = store.add_note(arguments.id, **given(arguments, "note"))
    output.result(issue.to_dict(), f"The note is in the history of issue {issue.id}.")


def prune(arguments: Namespace, output: Printer) -> None:
    """Delete old reports and closed issues."""
    from airflow_provider_drift import store

    counts = store.prune(arguments.older_than, **given(arguments, "dry_run"))
    what = f"{counted(counts['issues'], 'issue')} and {counted(counts['reports'], 'report')}"
    output.result(counts, f"{'Would delete' if arguments.dry_run else 'Deleted'} {what}.")
