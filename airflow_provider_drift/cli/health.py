"""``airflow-drift health``: shows a source's batches, tries limits on them, and declares a new normal."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from airflow_provider_drift.cli.arguments import add_command, add_group, given, positive
from airflow_provider_drift.cli.output import Printer, table
from airflow_provider_drift.model.run import ages_of

_COLUMNS = ("report", "logical_date", "verdict", "rows", "expected", "remark")


def register(commands: Any) -> None:
    group = add_group(commands, "health", "Look at the batches of a source as a whole.")

    parser = add_command(group, "show", show)
    parser.add_argument("source", metavar="SOURCE", help="its name in reports")
    parser.add_argument("--dag-id", help="default: the DAG that reported last")
    parser.add_argument(
        "--limit", type=positive, default=90, help="how many of the latest batches (default: 90)"
    )
    add_limits(parser.add_argument_group("limits to try on these batches"))

    parser = add_command(group, "new-normal", new_normal, acts=True)
    parser.add_argument("source", metavar="SOURCE", help="its name in reports")
    parser.add_argument(
        "--report", type=positive, metavar="ID", help="the batch's report (default: the last)"
    )
    parser.add_argument("--note")

    parser = add_command(group, "withdraw", withdraw)
    parser.add_argument("source", metavar="SOURCE", help="its name in reports")
    parser.add_argument("--report", type=positive, metavar="ID", required=True)


def add_limits(group: Any) -> None:
    group.add_argument("--min-rows", type=int, metavar="N")
    group.add_argument("--max-rows", type=int, metavar="N")
    group.add_argument(
        "--fresh", action="append", metavar="COLUMN=AGE", help="such as ordered=1d; repeatable"
    )


def limits_of(arguments: Namespace) -> dict[str, Any]:
    fresh = ages_of(arguments.fresh or ()) or None
    limits = {"min_rows": arguments.min_rows, "max_rows": arguments.max_rows, "fresh": fresh}
    return {name: limit for name, limit in limits.items() if limit is not None}


def show(arguments: Namespace, output: Printer) -> None:
    """List a source's batches, and say how many of them given limits would have blocked."""
    from airflow_provider_drift import store
    from airflow_provider_drift.checks.health.history import bands, spelled_band, try_limits

    limits = limits_of(arguments)
    batches = store.source_batches(arguments.source, **given(arguments, "dag_id", "limit")).batches
    trial = try_limits(batches, **limits)
    values, lines = [], []
    for batch, band in zip(batches, bands(batches), strict=True):
        remarks = (
            [f"new normal (report {batch.normal.report_id}), by {batch.normal.by}"] if batch.normal else []
        )
        remarks += [f"would block: {why}"] if (why := trial.blocked.get(batch.report_id)) else []
        value = {
            "report": batch.report_id,
            "logical_date": batch.logical_date.isoformat(),
            "verdict": batch.verdict,
            "rows": batch.profile and batch.profile["rows"],
            "expected": band,
            "remark": "; ".join(remarks) or None,
        }
        values.append(value | {"profile": batch.profile})
        lines.append(value | {"logical_date": batch.logical_date, "expected": spelled_band(band)})
    output.result(
        {"batches": values, "trial": asdict(trial) if limits else None},
        table(lines, _COLUMNS) + (f"\n{trial}" if limits else ""),
    )


def new_normal(arguments: Namespace, output: Printer) -> None:
    """Make one batch the measure for its own date and later ones."""
    from airflow_provider_drift import store

    report_id = store.declare_normal(arguments.source, arguments.report, **given(arguments, "note"))
    said = f"The batch of report {report_id} is the new normal. If it was blocked, run its gate again."
    output.result({"report": report_id}, said)


def withdraw(arguments: Namespace, output: Printer) -> None:
    """Undo a new normal."""
    from airflow_provider_drift import store

    store.withdraw_normal(arguments.source, arguments.report, **given(arguments))
    output.result({"report": arguments.report}, f"No new normal starts with report {arguments.report} now.")
