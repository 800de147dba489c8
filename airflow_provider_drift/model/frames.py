"""``Frame``, the declaration of data in memory, which keeps that data out of sight."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import is_pending, label_of
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source


class FrameData:
    """Hides data from all that walks a declaration: templates, reprs, copies and comparisons."""

    def __init__(self, given: Any) -> None:
        self.given = given
        # What a stream gave, or the error that ended it. A gate may read twice, and a stream cannot.
        self.drained: Any = None

    def __repr__(self) -> str:
        return f"<{type(self.given).__name__}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrameData) and other.given is self.given

    def __hash__(self) -> int:
        return id(self.given)

    def __deepcopy__(self, memo: dict[int, Any]) -> FrameData:
        return self


def is_frame(value: Any) -> bool:
    return any(hasattr(type(value), sign) for sign in ("__arrow_c_stream__", "iloc", "collect_schema"))


@dataclass(frozen=True, repr=False)
class Frame(Source):
    """Rows in memory, given directly or as the output of an upstream task.

    :param data: a frame of pandas or Polars, anything with Arrow's stream protocol, or a list of dicts.
        A list of those, as a mapped task gives, is read as one.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("data", "contract", "name")
    opener: ClassVar[str] = "frames.source:OpenedFrame"

    data: Any
    _: KW_ONLY

    def __post_init__(self) -> None:
        if not is_pending(data := self.data) and not isinstance(data, FrameData):
            if not is_frame(data) and (
                isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable)
            ):
                raise ConfigError(
                    "A Frame takes a frame of pandas, Polars or Arrow, a list of dicts, or a task's output, "
                    f"not a {type(data).__name__}."
                )
            self._set(data=FrameData(data))
        super().__post_init__()

    def _default_name(self) -> str:
        if is_pending(self.data):
            return label_of(self.data)
        named = getattr(self.contract, "__name__", None) or getattr(self.contract, "name", None)
        return named if isinstance(named, str) else "frame"

    @property
    def place(self) -> list[Any]:
        return [self.data if is_pending(self.data) else "frame"]
