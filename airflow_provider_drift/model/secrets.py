"""Recognises the names of secrets, finds secrets in declarations, and masks them in text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.issue import MASK

# They mark a secret in any name. A query's ``order_key`` or ``author`` is none.
_WORDS = r"password|passwd|pwd|secret|token|credential|(?:api|access|account|private)[-_. ]?key"
# In the query of a URL.
URL_WORDS = rf"{_WORDS}|signature|sig"
# In the extras of a connection, where masking too much does no harm.
_CONNECTION_WORDS = rf"{_WORDS}|pass|key|signature|auth|connection_string|dsn"
# A shorter text also occurs by chance. Airflow draws the same line.
_SHORTEST = 5


class Secrets:
    """Finds some values in text, however they are escaped, and in any letter case, since SQL folds names."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.spellings = sorted({one for value in values for one in _spellings(value)}, key=len, reverse=True)
        patterns = (
            re.escape(one) if len(one) >= _SHORTEST else rf"(?<!\w){re.escape(one)}(?!\w)"
            for one in self.spellings
        )
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def __bool__(self) -> bool:
        return bool(self.spellings)

    def are_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def hide(self, value: Any) -> Any:
        """Copy text, or the lists and dicts around it, with the secrets masked. Keys stay."""
        if not self:
            return value
        if isinstance(value, dict):
            return {key: self.hide(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.hide, value))
        return self._pattern.sub(MASK, value) if isinstance(value, str) else value


def _spellings(secret: str) -> set[str]:
    written = {
        secret,
        secret.replace("'", "''"),
        json.dumps(secret)[1:-1],
        *(quote(secret, safe=safe, errors="replace") for safe in ("", "/")),
        quote_plus(secret, errors="replace"),
    }
    # Whether repr escapes an apostrophe depends on the text around the secret.
    return written | {shown for one in written for shown in (repr(one)[1:-1], repr(f'{one}"')[1:-2])}


def is_secret_name(name: object, *, in_connection: bool = False) -> bool:
    return re.search(_CONNECTION_WORDS if in_connection else _WORDS, str(name), re.IGNORECASE) is not None


def secrets_in(declared: Any, known: Iterable[str]) -> Secrets:
    """Those of the known secrets that declarations hold, and the values that they name like a secret.

    Masking the others too would garble the reports of whoever has the password "postgres".
    """
    found = list(_texts(declared, ""))
    everything = "\0".join(text for _, text in found)
    named = [text for name, text in found if is_secret_name(name) and len(text) >= _SHORTEST]
    return Secrets([*named, *(secret for secret in known if Secrets([secret]).are_in(everything))])


def _texts(value: Any, name: object) -> Iterator[tuple[object, str]]:
    """What a template can have rendered to, with the name of the query's parameter if it is one."""
    if isinstance(value, Declaration):
        for field in value.template_fields:
            inner = getattr(value, field)
            if field == "parameters" and isinstance(inner, Mapping):
                yield from (text for key, one in inner.items() for text in _texts(one, key))
            elif not field.endswith("conn_id") and not isinstance(inner, Mapping):
                yield from _texts(inner, "")
    elif isinstance(value, list | tuple | Mapping):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner, name)
    elif isinstance(value, str):
        yield name, value
