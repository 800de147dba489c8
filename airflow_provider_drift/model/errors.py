"""The exceptions of this package. Bad data becomes an issue, and an exception only on request."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class DriftError(Exception):
    """Base of every error that this package raises."""


class ConfigError(DriftError, ValueError):
    """A source, check or gate is declared in a way that cannot run."""


class ContractError(ConfigError):
    """A contract is malformed, or holds a rule that cannot be enforced."""


class BlockedError(DriftError):
    """``Report.raise_if_blocked`` found the batch blocked."""

    report: Any


class CancelledError(DriftError):
    """A gate was told to stop, and has no verdict."""


class ResourceError(DriftError):
    """A gate ran out of disk or memory, or may not write its outputs. It has no verdict."""


class StoreError(DriftError):
    """The store cannot be read or written."""


class UnreachableError(DriftError):
    """A source cannot be reached. A gate reports it as a ``connection`` issue."""


class UnreadableError(DriftError):
    """A source's content cannot be read. A gate reports it as an ``unreadable`` issue."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return the sentence that follows a complaint about an unknown word."""
    known = list(choices)
    if close := get_close_matches(str(word), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known[:30])}."


def missing_extra(what: str, extra: str) -> ConfigError:
    return ConfigError(f"{what} needs an extra: pip install 'airflow-provider-drift[{extra}]'")
