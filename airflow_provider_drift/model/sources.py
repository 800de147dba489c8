"""Declarations of sources. They describe; nothing is opened until a gate runs."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, fields
from dataclasses import field as default
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import Declaration, is_pending, label_of, listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.phrases import is_plain_name, shape

# Each has a reader of its name, which is listed here and imported only when used.
_READERS = iter_modules([str(Path(__file__).parents[1] / "sources" / "formats")])
FORMATS = tuple(sorted(["tsv", *(reader.name for reader in _READERS if reader.name.isalnum())]))

_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d(?:([-/_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d(?:[T _/-]?\d\d(?::?\d\d){0,2})?"
    r"|[-/_](?:0[1-9]|1[0-2]))(?!\d)"
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Source(Declaration):
    """What every source has.

    :param contract: a ``Contract``, a pydantic model, a pyarrow schema or the path of an ODCS file.
    :param name: names the source in reports and in the store. It defaults to the unrendered location,
        which stays the same from run to run.
    :param sensitive: fields whose values are masked wherever they are reported.
    :param date_format: how text spells dates, in strptime's notation, where a field does not say.
    :param timestamp_format: the same for timestamps.
    :param decimal_mark: ``"."`` or ``","``, where a field does not say.
    """

    # The class that opens it, as ``module:Class`` within ``sources``.
    opener: ClassVar[str]

    contract: Any = None
    conn_id: str | None = None
    name: str = ""
    sensitive: Any = ()
    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_mark: str | None = None
    # Set by the operators: a digest of the unrendered location, and the folder of the bundle that it is in.
    origin: str | None = default(default=None, repr=False, compare=False)
    bundle: str | None = default(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decimal_mark not in (None, ".", ","):
            raise ConfigError(f"decimal_mark is '.' or ',', not {self.decimal_mark!r}.")
        if not self.name:
            self._set(name=self._default_name())
        self._set(sensitive=tuple(listed(self.sensitive)))

    def _default_name(self) -> str:
        raise NotImplementedError

    @property
    def is_unnamed(self) -> bool:
        return self.name == self._default_name()

    @property
    def place(self) -> list[Any]:
        """What says where its rows lie, apart from the connection."""
        return [self._default_name()]

    @property
    def lasting_name(self) -> str:
        """Without the folder of its bundle, which may move."""
        return self.name.replace(self.bundle, "") if self.bundle else self.name

    def key(self, hide: Callable[[str], str]) -> str:
        """Tells it from every other source, and is the same for all its batches."""
        origin = self.origin or location_digest(hide(str(one)) for one in self._place_from_here)
        return _digest([hide(self.lasting_name), self.conn_id, origin])

    @property
    def _place_from_here(self) -> list[Any]:
        return self.place


@dataclass(frozen=True, repr=False)
class Files(Source):
    """A file, folder, glob, or list of those.

    :param format: one of ``FORMATS``. By default each file's suffix decides, and an unknown one means CSV.
    :param encoding: of text files; UTF-8 by default.
    :param delimiter: of CSV files. By default it is the one that yields the expected field names.
    :param header: with False, the contract gives the order of the columns.
    :param null_values: spellings of null in CSV files and sheets, beside the empty cell.
    :param sheet: the name, or position from 0, of a workbook's sheet.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("path", "conn_id", "contract", "name", "sheet")
    opener: ClassVar[str] = "files:OpenedFiles"

    path: Any
    _: KW_ONLY
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True
    null_values: Any = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if not is_pending(self.path):
            self._set(path=tuple(map(_path_text, listed(self.path))))
        super().__post_init__()
        if self.null_values is not None:
            self._set(null_values=tuple(map(str, listed(self.null_values))))
        if self.format is not None:
            self._set(format={"ndjson": "jsonl"}.get(self.format.lower(), self.format.lower()))
            if self.format not in FORMATS:
                raise ConfigError(f"Unknown format {self.format!r}. {suggest(self.format, FORMATS)}")
        if self.delimiter is not None and not re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', self.delimiter):
            raise ConfigError(f"delimiter is one ASCII character other than a quote, not {self.delimiter!r}.")
        if not self.header and self.contract is None:
            raise ConfigError("header=False needs a contract, which gives the order of the columns.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ConfigError(f"Unknown encoding {self.encoding!r}.") from None

    def _default_name(self) -> str:
        paths = [without_secrets(label_of(path)) for path in listed(self.path)]
        sheet = "" if self.sheet is None else f"[{self.sheet}]"
        if len(paths) <= 3:
            return (",".join(paths) or "(no files)") + sheet
        return f"{os.path.commonprefix(paths)}*{sheet}"  # noqa: RUF071

    @property
    def place(self) -> list[Any]:
        return [*sorted(listed(self.path), key=str), *listed(self.sheet)]

    @property
    def _place_from_here(self) -> list[Any]:
        paths = (path if "://" in path else os.path.abspath(os.path.expanduser(path)) for path in self.path)
        return [*sorted(paths), *listed(self.sheet)]


def location_digest(place: Iterable[Any]) -> str:
    """A date in a location picks the batch, as the template that the caller has rendered would."""
    return _digest(list(dict.fromkeys(_DATE.sub("{date}", without_secrets(str(one))) for one in place)))


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _path_text(path: Any) -> Any:
    if is_pending(path):
        return path
    # Airflow's ObjectStoragePath is no PathLike, and spells itself with its connection.
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "protocol"):
        # Without the value, which may be the data itself.
        raise ConfigError(
            f"A path is text or a path object, not a {type(path).__name__}. Write data to a file."
        )
    if re.search(r'\S[^\S\n]*\n\s*\S|\A\s*\[?\s*\{\s*"', str(path)) and not re.search("{[{%]", str(path)):
        raise ConfigError(
            "A path is expected, and this text looks like the data itself. Write data to a file."
        )
    if not str(path).strip():
        raise ConfigError("A path is empty. If it is a template, check what it renders to.")
    return str(path)


def without_secrets(location: str) -> str:
    """Drop the password from a URL, and the query of one that is signed."""
    location = re.sub(r"(?i)(://[^\s?]*)\?\S*?(?:signature|sig|token|credential)=[^\s\"')]*", r"\1", location)
    return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", location)


def as_source(declared: Any) -> Any:
    """Accept a path, or a dict of ``Files`` arguments, which is what XCom can carry."""
    if isinstance(declared, Source) or is_pending(declared):
        return declared
    if not isinstance(declared, dict):
        return Files(declared)
    known = [option.name for option in fields(Files) if option.repr]
    if unknown := [str(name) for name in declared if name not in known]:
        name = unknown[0] if is_plain_name(unknown[0]) else shape(unknown[0])
        raise ConfigError(
            f"A dict as a source holds arguments of Files, and {name!r} is none. {suggest(name, known)}"
        )
    if "path" not in declared:
        raise ConfigError("A dict as a source holds arguments of Files, and needs a 'path'.")
    return Files(**declared)
