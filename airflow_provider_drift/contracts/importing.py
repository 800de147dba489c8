"""Helpers for the importers of JSON Schema, Avro and dbt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from airflow_provider_drift.contracts.odcs.text import dump, parse, plain
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.quality import Quality


@contextmanager
def document_of(given: Any, notation: str) -> Iterator[dict[str, Any]]:
    """Yield a file's or a dict's content. What goes wrong with it becomes an error that names it."""
    origin = f"The {notation}" if isinstance(given, Mapping) else str(given)
    try:
        document = plain(given) if isinstance(given, Mapping) else parse(Path(given).read_text("utf-8-sig"))
        if not isinstance(document, dict):
            raise ContractError(f"it is no {notation}.")
        yield document
    except (ContractError, OSError, UnicodeError) as error:
        raise ContractError(f"{origin}: {error}") from None
    except (TypeError, LookupError, AttributeError, ValueError) as error:
        raise ContractError(f"{origin}: it is not a well-formed {notation} ({error!r}).") from None


class Kept:
    """Gathers the rules that no option of a field states, but for those that the caller ignores."""

    def __init__(self, ignore: Any) -> None:
        self._ignore = listed(ignore)
        self.quality: list[Quality] = []

    def add(self, rule: str, quality: Quality) -> None:
        if rule not in self._ignore and quality not in self.quality:
            self.quality.append(Quality(parse(dump(quality.entry)), quality.field))

    def unchecked(self, rule: str, place: str) -> None:
        self.add(rule, Quality.unchecked(f"{rule} on {place}"))
