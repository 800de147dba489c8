"""``airflow-drift check``: runs a gate on files, with no DAG."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from airflow_provider_drift.cli import health
from airflow_provider_drift.cli.arguments import (
    BLOCKED,
    COULD_NOT_RUN,
    add_command,
    add_file_options,
    positive,
    source_of,
)
from airflow_provider_drift.cli.output import Printer, progress_bar
from airflow_provider_drift.model.checks import (
    BatchHealth,
    Check,
    CrossSourceConsistency,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
)
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.options import GateOptions, gate_options
from airflow_provider_drift.model.run import instant
from airflow_provider_drift.model.sources import Files, Source

_NEED_REFERENCE = ("on", "compare", "complete", "reference_contract", "reference_conn_id")


def register(commands: Any) -> None:
    parser = add_command(commands, "check", check)
    add_file_options(parser)
    parser.add_argument("--contract", help="an ODCS file, or the name of a stored contract")
    parser.add_argument(
        "--rule",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "SQL"),
        help="a condition that every row must meet, beside the contract's own; repeatable",
    )
    parser.add_argument("--schema-only", action="store_true", help="check for drift, but not every value")
    parser.add_argument("--allow-empty", action="store_true", help="let a source with no rows pass")
    parser.add_argument(
        "--related",
        action="append",
        nargs=2,
        default=[],
        metavar=("PATH", "CONTRACT"),
        help="a source that the contract's relationships lead to; repeatable",
    )

    group = parser.add_argument_group("comparing with a reference")
    group.add_argument("--reference", action="append", metavar="PATH", help="repeat it for several paths")
    group.add_argument("--reference-contract", metavar="CONTRACT", help="gives the reference's types")
    group.add_argument("--reference-conn-id", metavar="ID")
    group.add_argument("--on", action="append", metavar="NAME[=THEIRS]", help="the key; repeatable")
    group.add_argument("--compare", action="append", metavar="NAME[=THEIRS]", help="must agree; repeatable")
    group.add_argument("--tolerance", type=_number, help="the largest difference between numbers that agree")
    group.add_argument("--complete", action="store_true", help="every row of the reference needs a partner")

    group = parser.add_argument_group("the batch as a whole")
    group.add_argument("--health", action="store_true", help="compare it with earlier ones; needs --persist")
    group.add_argument("--allow-repeat", action="store_true", help="let another date's content pass")
    health.add_limits(group)

    group = parser.add_argument_group("the verdict")
    group.add_argument(
        "--fail-on", default=GateOptions.fail_on, metavar="SEVERITY", help="critical, medium or low"
    )
    group.add_argument("--severity", action="append", help="show only these issues; the verdict is unchanged")
    group.add_argument(
        "--samples", type=int, default=GateOptions.samples, metavar="N", help="offending rows for each issue"
    )
    group.add_argument("--evidence", metavar="FILE", help="write every offending row to this file")
    group.add_argument("--persist", action="store_true", help="honour waivers, and record the report")
    group.add_argument("--logical-date", metavar="TIME", help="what the batch stands for; by default now")
    group.add_argument("--memory-limit", metavar="SIZE", help="such as 2GB")
    group.add_argument("--threads", type=positive, metavar="N")


def _number(text: str) -> Decimal:
    try:
        if (number := Decimal(text)).is_finite():
            return number
    except InvalidOperation:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number")


def check(arguments: Namespace, output: Printer) -> int:
    """Gate files with no DAG. Exits 0 if they pass, 1 if they are blocked, 2 if the checks could not run."""
    from airflow_provider_drift.gate.options import Options
    from airflow_provider_drift.gate.recording import record
    from airflow_provider_drift.gate.run import run_gate

    source = source_of(arguments, _with_rules(arguments) if arguments.rule else arguments.contract)
    checks = _checks(source, arguments)
    given = gate_options(vars(arguments)) | {
        "persist": arguments.persist,
        "store_conn_id": arguments.conn_id,
        "logical_date": instant("--logical-date", arguments.logical_date),
    }
    with progress_bar() as progress:
        options = replace(Options.of_call("check", given), progress=progress)
        outcome = run_gate([*checks, *_relationships(source, arguments)], [], options)
    report = outcome.report
    output.result(report.to_dict(), report)
    if arguments.persist:
        record(outcome, options)
    return COULD_NOT_RUN if report.unreachable else BLOCKED if report.blocked else 0


def _loaded(declared: Any, arguments: Namespace) -> Contract:
    from airflow_provider_drift.contracts.load import is_stored_name, load_contract

    if not is_stored_name(declared):
        return load_contract(declared)
    from airflow_provider_drift import registry

    return registry.resolve(declared, conn_id=arguments.conn_id)


def _with_rules(arguments: Namespace) -> Contract:
    if not arguments.contract or arguments.schema_only:
        raise ConfigError("--rule needs the types of --contract, and does not go with --schema-only.")
    contract = _loaded(arguments.contract, arguments)
    rules: dict[str, Any] = dict(contract.rules)
    for name, sql in arguments.rule:
        if name in rules:
            raise ConfigError(f"There is a rule {name!r} already. Give --rule another name.")
        rules[name] = sql
    return replace(contract, rules=rules)


def _row_options(arguments: Namespace) -> dict[str, Any]:
    return {"allow_empty": arguments.allow_empty, "evidence": arguments.evidence}


def _checks(source: Source, arguments: Namespace) -> list[Check]:
    if arguments.tolerance is not None and not arguments.compare:
        raise ConfigError("--tolerance needs --compare.")
    if not arguments.reference and (idle := [name for name in _NEED_REFERENCE if getattr(arguments, name)]):
        raise ConfigError(f"--{idle[0].replace('_', '-')} needs --reference.")
    if arguments.reference and not arguments.on:
        raise ConfigError("--reference needs --on, which names the key.")
    if arguments.health and not arguments.persist:
        raise ConfigError("--health needs --persist, since the store keeps the earlier batches.")
    if arguments.allow_repeat and not arguments.health:
        raise ConfigError("--allow-repeat needs --health.")
    limits = health.limits_of(arguments)
    if not (source.contract or arguments.reference or arguments.schema_only or arguments.health or limits):
        raise ConfigError(
            "Give --contract or --reference, or --health. "
            "With --schema-only, the files are compared with each other."
        )
    rows, checks = _row_options(arguments), list[Check]()
    if source.contract or arguments.schema_only:
        checks.append(SchemaDrift(source, allow_empty=arguments.allow_empty))
    if source.contract and not arguments.schema_only:
        checks.append(DatatypeValidation(source, **rows))
    if arguments.health or limits:
        checks.append(
            BatchHealth(source, learn=arguments.health, allow_repeat=arguments.allow_repeat, **limits, **rows)
        )
    if arguments.reference:
        reference = Files(
            arguments.reference,
            contract=arguments.reference_contract,
            conn_id=arguments.reference_conn_id,
        )
        rows["on"] = _pairs(arguments.on)
        checks.append(ReferentialIntegrity(source, reference, complete=arguments.complete, **rows))
        if arguments.compare:
            rows |= {"columns": _pairs(arguments.compare), "tolerance": arguments.tolerance}
            checks.append(CrossSourceConsistency(source, reference, **rows))
    return checks


def _relationships(source: Source, arguments: Namespace) -> list[Check]:
    """A relationship that the contract declares is checked or refused, and never passed over."""
    if not source.contract or arguments.schema_only:
        if arguments.related:
            raise ConfigError("--related needs --contract, and does not go with --schema-only.")
        return []
    loaded = partial(_loaded, arguments=arguments)
    contract = loaded(source.contract)
    related = {loaded(declared).name: Files(path, contract=declared) for path, declared in arguments.related}
    if idle := related.keys() - {link.to for link in contract.relationships}:
        raise ConfigError(f"The contract {contract.name!r} has no relationship to {min(idle)!r}.")
    checks: list[Check] = []
    for link in contract.relationships:
        on = dict(zip(link.fields, link.to_fields, strict=True))
        if target := ({contract.name: source} | related).get(link.to):
            checks.append(ReferentialIntegrity(source, target, on=on, **_row_options(arguments)))
        elif on != _pairs(arguments.on or []):
            raise ConfigError(
                f"The contract {contract.name!r} refers to {link.to!r}. Add --related PATH CONTRACT."
            )
    return checks


def _pairs(given: list[str]) -> dict[str, str]:
    return {ours: theirs or ours for ours, _, theirs in (text.partition("=") for text in given)}
