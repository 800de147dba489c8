"""``Quality``: a rule of an imported contract that no option of a field can state."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

from airflow_provider_drift.model.phrases import clipped

# The engine of the entries in which we keep what an import could not enforce.
NO_ENGINE = "none"


@dataclass(frozen=True)
class Quality:
    """It is kept as ODCS states it, so that it is written back as it came. A gate works out how to check it.

    :param entry: a quality rule, or a service level on freshness.
    :param field: the path of the field that it is about. None for the rows as a whole.
    """

    entry: Mapping[str, Any] = default(hash=False)
    field: str | None = None

    @classmethod
    def unchecked(cls, what: str, field: str | None = None, stated: Any = None) -> Quality:
        """:param stated: the rule in its own notation."""
        implementation = what if stated is None else stated
        entry = {"type": "custom", "engine": NO_ENGINE, "description": what, "implementation": implementation}
        return cls(entry, field)

    def __str__(self) -> str:
        return json.dumps(self.entry, ensure_ascii=False, sort_keys=True, default=float)

    @property
    def is_service_level(self) -> bool:
        return "property" in self.entry

    @property
    def threshold(self) -> tuple[str, Any] | None:
        return next(((key, value) for key, value in self.entry.items() if key.startswith("must")), None)

    @property
    def title(self) -> str:
        """Its own name, or else what it is."""
        entry = self.entry
        if self.is_service_level:
            return f"{entry['property']} of {self.field}"
        if own := entry.get("name") or entry.get("id"):
            return str(own)
        engine = entry.get("engine")
        what = entry.get("metric") or f"{engine or entry.get('type', 'text')} rule"
        if "metric" not in entry and (words := " ".join(entry.get("description", "").split()).rstrip(".")):
            what = words if engine == NO_ENGINE else f"{what} '{clipped(words)}'"
        return f"{self.field}: {what}" if self.field else str(what)
