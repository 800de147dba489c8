"""Rendered declarations as plain JSON, and back. Nothing is pickled, and no secret is written.

A JSON object is always ``{tag: content}``, so that no dict of a user's can pose as anything else.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from importlib import import_module
from typing import Any
from uuid import UUID

from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.model import conditions, lakes, spark, stored, tables, topics  # noqa: F401
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.secrets import SECRET_WORDS, Secrets, is_secret_name
from airflow_provider_drift.model.sources import Source, without_secrets

_SECRET_IN_URL = re.compile(rf"://\S*[?&;][\w.-]*(?:{SECRET_WORDS})=", re.IGNORECASE)
# In these fields the keys of a dict are names of columns, and its values are no data.
_ABOUT_COLUMNS = ("on", "columns", "severities", "tolerance")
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


class Writer:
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


class Reader:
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
