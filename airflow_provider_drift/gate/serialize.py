"""A gate's declarations as JSON and back, so that its checks can run again without their DAG.

Nothing is pickled, and no secret is written. A JSON object is always ``{tag: content}``, so that no dict of a
user's can pose as anything else.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from importlib import import_module
from typing import Any
from uuid import UUID

from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.model import conditions, spark, stored  # noqa: F401  They register their tags.
from airflow_provider_drift.model.checks import BatchHealth, Check, DatatypeValidation
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.frames import Frame
from airflow_provider_drift.model.options import gate_options
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.secrets import URL_WORDS, Secrets, is_secret_name
from airflow_provider_drift.model.sources import Source, without_secrets

_SECRET_IN_URL = re.compile(rf"://\S*[?&;][\w.-]*(?:{URL_WORDS})=", re.IGNORECASE)
# In these fields the keys of a dict are names of columns, and its values are no data.
_ABOUT_COLUMNS = ("on", "columns", "severities", "tolerance", "fresh")
# A datetime is also a date, so it comes first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda span: span // timedelta.resolution, lambda n: n * timedelta.resolution),
    "float": (float, str, float),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
log = logging.getLogger(__name__)
FORMAT_VERSION = 2


class Serializer:
    """Raises ``ConfigError`` for what cannot be written.

    :param sensitive: names of fields. The value of a query's parameter with such a name is a secret.
    """

    def __init__(self, sensitive: Collection[str] = (), secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets()
        self._sensitive = {name.lower() for name in sensitive}
        # A wide contract is slow to write, and several checks share it.
        self._contracts: dict[Contract, Any] = {}

    def plain(self, value: Any, *, holds_data: bool = False) -> Any:
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, str | os.PathLike) or hasattr(value, "protocol"):
            return self._text(str(value))
        if isinstance(value, Frame):
            raise ConfigError(
                "the data of a Frame is not kept, so its check cannot be repeated. Run its task again"
            )
        if isinstance(value, Declaration) and Declaration.by_tag.get(type(value).__name__) is type(value):
            stated = {field.name: self._field(value, field.name) for field in fields(value) if field.init}
            return {"declaration": [type(value).__name__, stated]}
        if isinstance(value, Mapping):
            for name in map(str, value if holds_data else ()):
                if is_secret_name(name) or name.lower() in self._sensitive:
                    raise ConfigError(f"the value of {name!r} may be a secret, which is never stored")
            return {"dict": [self.plain(list(pair), holds_data=holds_data) for pair in value.items()]}
        if isinstance(value, list):
            return [self.plain(item, holds_data=holds_data) for item in value]
        if isinstance(value, tuple | set | frozenset):
            return {"tuple": self.plain(list(value), holds_data=holds_data)}
        for tag, (type_, spell, _) in _SCALARS.items():
            if isinstance(value, type_):
                return {tag: spell(value)}
        raise ConfigError(f"a value of the type {type(value).__name__} cannot be stored")

    def _field(self, owner: Declaration, name: str) -> Any:
        value = getattr(owner, name)
        is_contract = name in ("contract", "inherit") and isinstance(owner, Source | Check)
        if not is_contract or isinstance(value, str | os.PathLike | Declaration | None):
            return self.plain(value, holds_data=name not in _ABOUT_COLUMNS)
        source: Any = getattr(owner, "source", owner)
        contract = load_contract(value, name=stem(source.name))
        if contract not in self._contracts:
            written = replace(contract, model=None)
            self._contracts[contract] = [written.to_odcs(), contract.model and _reference(contract.model)]
        return {"contract": self._contracts[contract]}

    def _text(self, text: str) -> str:
        if "://" in text and (without_secrets(text) != text or _SECRET_IN_URL.search(text)):
            raise ConfigError("a URL holds a secret, which is never stored. Put it in a connection")
        if self._secrets.are_in(text):
            raise ConfigError("a source is declared with a secret, which is never stored")
        return text


def _reference(class_: type) -> str:
    return f"{class_.__module__}:{class_.__qualname__}"


def _imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return reduce(getattr, name.split("."), import_module(module))


class Deserializer:
    def __init__(self) -> None:
        self._contracts: dict[tuple[str, str | None], Contract] = {}
        # By their ODCS text, the contracts whose model is lost, and why.
        self._lost: dict[str, str] = {}

    def value(self, plain: Any, *, needs_validators: bool = False) -> Any:
        """Raises ``ConfigError`` if the value cannot be had here.

        :param needs_validators: refuse a contract whose pydantic model cannot be imported.
        """
        if isinstance(plain, list):
            return [self.value(item, needs_validators=needs_validators) for item in plain]
        if not isinstance(plain, dict):
            return plain
        ((tag, content),) = plain.items()
        if tag in _SCALARS:
            return _SCALARS[tag][2](content)
        if tag == "contract":
            contract = self._contract(*content)
            if needs_validators and content[1] and contract.model is None:
                raise ConfigError(self._lost[content[0]])
            return contract
        if tag == "declaration":
            name, stated = content
            # 0.1.0 wrote a module's path before the name.
            name = name.rpartition(":")[2]
            values = self.value(list(stated.values()), needs_validators=needs_validators)
            try:
                return Declaration.by_tag[name](**dict(zip(stated, values, strict=True)))
            except (KeyError, TypeError):
                raise ConfigError(f"this release does not know {name} as it was declared") from None
        return {"dict": dict, "tuple": tuple}[tag](self.value(content, needs_validators=needs_validators))

    def _contract(self, odcs: str, reference: str | None) -> Contract:
        if (odcs, reference) not in self._contracts:
            model = _model(reference) if reference else None
            if reference and model is None:
                self._lost[odcs] = (
                    f"the validators of the pydantic model {reference.partition(':')[2]} cannot be imported. "
                    "Define it in a module of its own, or clear the gate's task"
                )
            self._contracts[odcs, reference] = Contract.from_odcs(odcs, model=model)
        return self._contracts[odcs, reference]


def _model(reference: str) -> Any:
    # Another script may have another model of the same name.
    if reference.startswith("__main__:"):
        return None
    try:
        found = _imported(reference)
    except Exception:
        return None
    return found if isinstance(found, type) and hasattr(found, "model_validate") else None


@dataclass(frozen=True)
class Restored:
    checks: list[Check]
    options: dict[str, Any]
    # The working directory, if a source's path is relative to it.
    folder: str | None
    # Why a check is left out, by its name in the report.
    refusals: dict[str, str]


def describe(outcome: Outcome, options: Options) -> dict[str, Any]:
    """Never raises: a gate's verdict does not depend on whether it can be repeated."""
    try:
        return {"version": FORMAT_VERSION} | _described(outcome, options)
    except Exception as error:
        log.warning("This report cannot be rechecked: %s.", _cause(error))
        return {"version": FORMAT_VERSION, "refusal": _cause(error)}


def _cause(error: Exception) -> str:
    # Only our own messages are known to hold no secret.
    is_ours = isinstance(error, ConfigError)
    return (
        str(error).rstrip(".") if is_ours else f"the checks could not be described ({type(error).__name__})"
    )


def _described(outcome: Outcome, options: Options) -> dict[str, Any]:
    sensitive = {name for check in outcome.checks for source in check.sources for name in source.sensitive}
    sensitive.update(path for contract in outcome.contracts.values() for path in contract.sensitive_paths)
    writer, checks = Serializer(sensitive, outcome.secrets), []
    for check, step in zip(outcome.checks, outcome.names, strict=True):
        entry = outcome.secrets.hide({"name": check.name, "source": check.source.name, "step": step})
        try:
            checks.append(entry | {"check": writer.plain(check)})
        except Exception as error:
            checks.append(entry | {"refusal": _cause(error)})
    has_relative_path = any(
        not os.path.isabs(location) and "://" not in location
        for pinned in outcome.report.manifest.values()
        if pinned["kind"] in ("files", "delta", "iceberg")
        for location in pinned["location"]
    )
    stated = gate_options(vars(options))
    if any(isinstance(check, BatchHealth) for check in outcome.checks):
        stated |= {"interval_end": options.interval_end or options.logical_date, "zone": options.zone}
    return {
        "checks": checks,
        "options": Serializer().plain(stated | {"base_dir": os.path.abspath(options.base_dir or "")}),
        "folder": os.getcwd() if has_relative_path else None,
    }


def restore(description: dict[str, Any] | None) -> Restored:
    """Raises ``ConfigError`` if no check can run."""
    if description is None:
        raise ConfigError("its report was stored without the checks")
    if description["version"] > FORMAT_VERSION:
        raise ConfigError("a newer release stored its checks. Upgrade airflow-provider-drift")
    if "refusal" in description:
        raise ConfigError(description["refusal"])
    reader, checks = Deserializer(), []
    refused: dict[tuple[str, str], str] = {}
    for entry in description["checks"]:
        # Checks of one name are told apart by their order, so after a gap each would pose as another.
        if (family := (entry["name"], entry["source"])) in refused:
            continue
        try:
            if "refusal" in entry:
                raise ConfigError(entry["refusal"])
            validates = entry["name"] == DatatypeValidation.kind
            checks.append(reader.value(entry["check"], needs_validators=validates))
        except ConfigError as error:
            refused[family] = _cause(error)
    if not checks:
        raise ConfigError(next(iter(refused.values())))
    refusals = {
        entry.get("step", entry["name"]): refused[family]
        for entry in description["checks"]
        if (family := (entry["name"], entry["source"])) in refused
    }
    return Restored(checks, reader.value(description["options"]), description["folder"], refusals)
