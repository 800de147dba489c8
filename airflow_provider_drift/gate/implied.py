"""The checks that the contracts of ``sources=`` call for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_drift.gate.members import Members
from airflow_provider_drift.model.checks import Check, DatatypeValidation, ReferentialIntegrity, SchemaDrift
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.sources import Source


def with_implied(checks: Sequence[Check], sources: Sequence[Source], members: Members) -> list[Check]:
    implied = (one for one in _implied(sources, members) if not any(_refines(given, one) for given in checks))
    return [*implied, *checks]


def _implied(sources: Sequence[Source], members: Members) -> Iterator[Check]:
    contracts = [members.of(source).contract for source in sources]
    named = [(contract.name, source) for source, contract in zip(sources, contracts, strict=True) if contract]
    for source, contract in zip(sources, contracts, strict=True):
        if source.contract is None:
            raise ConfigError(
                f"{source.name} has no contract, so sources= implies no check for it. "
                "Give it one, or contract=Baseline() to hold it to its first schema."
            )
        yield from (SchemaDrift(source), DatatypeValidation(source))
        if contract is None:
            continue
        for link in contract.relationships:
            targets = [source] if link.to == contract.name else [s for name, s in named if name == link.to]
            # A contract that could not be had may be the one, and its source is reported.
            if len(targets) != 1 and None not in contracts:
                hint = "" if targets else suggest(link.to, (name for name, _ in named))
                raise ConfigError(
                    f"{source.name} refers to the contract {link.to!r}. "
                    f"Exactly one of sources= must have it. {hint}"
                )
            on = dict(zip(link.fields, link.to_fields, strict=True))
            yield from (ReferentialIntegrity(source, target, on=on) for target in targets)


def _refines(given: Check, implied: Check) -> bool:
    """Whether a check is an implied one with options of its own, such as a split."""
    is_alike = type(given) is type(implied) and (given.sources, given.name) == (implied.sources, implied.name)
    return (
        is_alike and getattr(given, "inherit", "contract") == "contract" and getattr(given, "validate", True)
    )
