"""Declarations of sources. They describe; nothing is opened until a gate runs."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from dataclasses import field as default
from datetime import datetime
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import Declaration, is_pending, label_of, listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.patterns import OR
from airflow_provider_drift.model.phrases import is_plain_name, shape
from airflow_provider_drift.model.run import instant
from airflow_provider_drift.model.secrets import URL_WORDS

# Each has a reader of its name, which is listed here and imported only when used.
_READERS = iter_modules([str(Path(__file__).parents[1] / "sources" / "formats")])
FORMATS = tuple(sorted(["tsv", *(reader.name for reader in _READERS if reader.ispkg)]))
_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d(?:([-/_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d(?:[T _/-]?\d\d(?::?\d\d){0,2})?"
    r"|[-/_](?:0[1-9]|1[0-2]))(?!\d)"
)
MESSAGE_FORMATS = ("json", "avro")


@dataclass(frozen=True, kw_only=True, repr=False)
class Source(Declaration):
    """What every source has.

    :param contract: a ``Contract``, a pydantic model, a pyarrow schema or the path of an ODCS file.
    :param name: names the source in reports and in the store. It defaults to the unrendered location,
        which stays the same from run to run.
    :param sensitive: fields whose values are masked wherever they are reported.
    :param date_format: how text spells dates, in strptime's notation, where a field does not say. With a
        list, each value may follow any of them.
    :param timestamp_format: the same for timestamps.
    :param decimal_mark: ``"."`` or ``","``, where a field does not say.
    """

    # The class that opens it, as ``module:Class`` within ``sources``.
    opener: ClassVar[str]

    contract: Any = None
    conn_id: str | None = None
    name: str = ""
    sensitive: Any = ()
    date_format: Any = None
    timestamp_format: Any = None
    decimal_mark: str | None = None
    # Set by the operators: a digest of the unrendered location, and the folder of the bundle that it is in.
    origin: str | None = default(default=None, repr=False, compare=False)
    bundle: str | None = default(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decimal_mark not in (None, ".", ","):
            raise ConfigError(f"decimal_mark is '.' or ',', not {self.decimal_mark!r}.")
        for option in ("date_format", "timestamp_format"):
            formats = listed(getattr(self, option))
            if not all(isinstance(one, str) for one in formats):
                raise ConfigError(f"{option} is a format such as '%d/%m/%Y', or a list of them.")
            self._set(**{option: OR.join(formats) if formats else None})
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
        """The arguments that locate its rows, apart from the connection."""
        return [self._default_name()]

    @property
    def lasting_name(self) -> str:
        """Its name without the folder of its DAG bundle, which may move."""
        return self.name.replace(self.bundle, "") if self.bundle else self.name

    def key(self, hide: Callable[[str], str]) -> str:
        """A digest that differs between sources, and is the same for all batches of one."""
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
    :param records: where the array of records lies in each JSON document: keys joined by dots, such as
        ``"data.items"``, or a list of keys.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("path", "conn_id", "contract", "name", "sheet")
    opener: ClassVar[str] = "files.source:OpenedFiles"

    path: Any
    _: KW_ONLY
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True
    null_values: Any = None
    sheet: str | int | None = None
    records: Any = None

    def __post_init__(self) -> None:
        if not is_pending(self.path):
            self._set(path=tuple(map(_path_text, listed(self.path))))
        if self.records is not None:
            keys = self.record_keys
            if not keys or not all(isinstance(key, str) and key for key in keys):
                raise ConfigError(f"records is a path of keys such as 'data.items', not {self.records!r}.")
            self._set(records=self.records if isinstance(self.records, str) else tuple(keys))
        super().__post_init__()
        if self.null_values is not None:
            self._set(null_values=tuple(map(str, listed(self.null_values))))
        if self.format is not None:
            self._set(format={"ndjson": "jsonl"}.get(self.format.lower(), self.format.lower()))
            if self.format not in FORMATS:
                raise ConfigError(f"Unknown format {self.format!r}. {suggest(self.format, FORMATS)}")
        if self.delimiter is not None and not re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', self.delimiter):
            raise ConfigError(f"delimiter is one ASCII character other than a quote, not {self.delimiter!r}.")
        if self.records is not None and (
            self.format not in (None, "json", "jsonl") or self.sheet is not None
        ):
            raise ConfigError("records= is for JSON, so it takes no other format and no sheet.")
        if not self.header and self.contract is None:
            raise ConfigError("header=False needs a contract, which gives the order of the columns.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ConfigError(f"Unknown encoding {self.encoding!r}.") from None

    @property
    def record_keys(self) -> list[str]:
        return self.records.split(".") if isinstance(self.records, str) else listed(self.records)

    @property
    def within(self) -> list[Any]:
        """What picks its rows from a file that may hold others too."""
        return listed(self.sheet) if self.records is None else [".".join(self.record_keys)]

    def _default_name(self) -> str:
        paths = [without_secrets(label_of(path)) for path in listed(self.path)]
        sheet = "".join(f"[{one}]" for one in self.within)
        if len(paths) <= 3:
            return (",".join(paths) or "(no files)") + sheet
        return f"{os.path.commonprefix(paths)}*{sheet}"  # noqa: RUF071

    @property
    def place(self) -> list[Any]:
        return [*sorted(listed(self.path), key=str), *self.within]

    @property
    def _place_from_here(self) -> list[Any]:
        paths = (path if "://" in path else os.path.abspath(os.path.expanduser(path)) for path in self.path)
        return [*sorted(paths), *self.within]


def location_digest(place: Iterable[Any]) -> str:
    """A digest of a location without its dates, so that all daily batches of a source share it."""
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
            f"A path is text or a path object, not a {type(path).__name__}. For data, use Frame(data)."
        )
    if re.search(r'\S[^\S\n]*\n\s*\S|\A\s*\[?\s*\{\s*"', str(path)) and not re.search("{[{%]", str(path)):
        raise ConfigError(
            "A path is expected, and this text looks like the data itself. Write data to a file."
        )
    if not str(path).strip():
        raise ConfigError("A path is empty. If it is a template, check what it renders to.")
    return str(path)


def without_secrets(location: str) -> str:
    """Drop the password from a URL, and its query if that holds a secret."""
    location = re.sub(rf"""(?i)(://[^\s?]*)\?\S*?(?:{URL_WORDS})=[^\s"')]*""", r"\1", location)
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


@dataclass(frozen=True, kw_only=True, repr=False)
class SqlSource(Source):
    """Rows behind the connection of any common.sql hook.

    :param where: a condition in the database's own SQL that picks the batch.
    :param parameters: a dict for ``:name`` or ``%(name)s`` in the SQL, or a list for ``%s`` or ``?``.
    """

    opener: ClassVar[str] = "sql.source:OpenedSql"

    where: Any = None
    parameters: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.conn_id:
            raise ConfigError(
                f"{type(self).__name__} needs conn_id=, the Airflow connection of its database."
            )
        if self.where is not None:
            _require_text("where", self.where)
        if not (isinstance(self.parameters, Mapping | list | tuple | None) or is_pending(self.parameters)):
            raise ConfigError(f"parameters is a dict or a list, not a {type(self.parameters).__name__}.")
        if isinstance(self.parameters, tuple):
            self._set(parameters=list(self.parameters))

    @property
    def place(self) -> list[Any]:
        given = self.parameters
        values = (
            [one for item in given.items() for one in item] if isinstance(given, Mapping) else listed(given)
        )
        return [self.table if isinstance(self, Table) else getattr(self, "sql", None), self.where, *values]


@dataclass(frozen=True, repr=False)
class Table(SqlSource):
    """A table or view.

    :param table: its name as in SQL, such as ``sales.orders`` or ``"Order Details"`` with the quotes.
        ``name`` stands in where it is left out.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        "table",
        "where",
        "parameters",
        "conn_id",
        "contract",
        "name",
    )

    table: Any = None
    _: KW_ONLY

    def __post_init__(self) -> None:
        if self.table is None:
            self._set(table=self.name)
        _require_text("The name of a table", self.table)
        super().__post_init__()

    def _default_name(self) -> str:
        return label_of(self.table)


@dataclass(frozen=True, repr=False)
class Query(SqlSource):
    """The rows of one ``SELECT``, in the database's own SQL."""

    template_fields: ClassVar[tuple[str, ...]] = ("sql", "where", "parameters", "conn_id", "contract", "name")

    sql: Any
    _: KW_ONLY

    def __post_init__(self) -> None:
        _require_text("A query", self.sql)
        super().__post_init__()

    def _default_name(self) -> str:
        return f"query_{hashlib.sha256(' '.join(label_of(self.sql).split()).encode()).hexdigest()[:8]}"


def _require_text(what: str, value: Any) -> None:
    if not is_pending(value) and not (isinstance(value, str) and value.strip()):
        raise ConfigError(f"{what} is text, not {value!r}. If it is a template, check what it renders to.")


@dataclass(frozen=True, repr=False)
class Topic(Source):
    """The values of a range of messages. Without ``latest``, ``since`` or ``until``, all that are kept.

    :param latest: only the last so many offsets of each partition, within the window if there is one.
    :param since: the start of a window: a datetime or ISO 8601 text, in UTC unless it names a zone.
    :param until: its end, which is left out.
    :param format: ``"json"`` or ``"avro"``. It is Avro by default if a schema or a registry is given.
    :param avro_schema: of messages that are bare Avro: a dict, JSON text or the path of a file.
    :param registry_conn_id: an HTTP connection to the schema registry whose ids the messages carry.
    :param timeout: how many seconds the cluster may stay silent.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        *("topic", "conn_id", "contract", "name"),
        *("latest", "since", "until", "registry_conn_id"),
    )
    opener: ClassVar[str] = "kafka.source:OpenedTopic"

    topic: Any = ""
    _: KW_ONLY
    latest: Any = None
    since: Any = None
    until: Any = None
    format: str | None = None
    avro_schema: Any = None
    registry_conn_id: str | None = None
    timeout: float = 30

    def __post_init__(self) -> None:
        if self.topic == "":
            self._set(topic=self.name)
        if self.topic == "" or not self.conn_id:
            raise ConfigError("A topic needs its name and a conn_id.")
        super().__post_init__()
        schemas = [given for given in (self.avro_schema, self.registry_conn_id) if given is not None]
        format_ = self.format or ("avro" if schemas else "json")
        if format_ not in MESSAGE_FORMATS:
            raise ConfigError(f"Unknown format {format_!r}. {suggest(format_, MESSAGE_FORMATS)}")
        if len(schemas) != (format_ == "avro"):
            raise ConfigError("Avro messages need either avro_schema or registry_conn_id, and JSON neither.")
        if not self.timeout > 0:
            raise ConfigError(f"timeout is a number of seconds above 0, not {self.timeout!r}.")

    def _default_name(self) -> str:
        return label_of(self.topic)

    @property
    def place(self) -> list[Any]:
        return [self.topic]

    def bounds(self) -> tuple[int | None, datetime | None, datetime | None]:
        """``latest``, ``since`` and ``until``, once any templates are rendered."""
        if self.latest is not None and not (str(self.latest).isdecimal() and int(self.latest) > 0):
            raise ConfigError(f"latest is a whole number above 0, not {self.latest!r}.")
        since, until = instant("since", self.since), instant("until", self.until)
        if since and until and since > until:
            raise ConfigError(f"since ({since}) is after until ({until}).")
        return None if self.latest is None else int(self.latest), since, until


@dataclass(frozen=True, repr=False)
class LakeTable(Source):
    table: Any

    def __post_init__(self) -> None:
        if not is_pending(self.table):
            if self.table is None or not str(self.table).strip():
                raise ConfigError("A table's name is empty. If it is a template, check what it renders to.")
            self._set(table=str(self.table))
        super().__post_init__()

    def _default_name(self) -> str:
        return without_secrets(label_of(self.table))

    @property
    def place(self) -> list[Any]:
        return [self.table]


@dataclass(frozen=True, repr=False)
class Delta(LakeTable):
    """A Delta table, by its folder or URL.

    :param conn_id: an ``aws`` connection, or any other whose extra holds deltalake's storage options.
    :param version: by default the newest when the gate starts.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("table", "conn_id", "contract", "name", "version")
    opener: ClassVar[str] = "lakes.delta:OpenedDelta"

    _: KW_ONLY
    version: Any = None


@dataclass(frozen=True, repr=False)
class Iceberg(LakeTable):
    """An Iceberg table, as ``namespace.table`` or by the path of a ``.metadata.json`` file.

    :param conn_id: a connection whose extra holds pyiceberg's properties. Its host is the catalog's URI.
    :param catalog: the catalog's name, under which pyiceberg also looks in its own configuration.
    :param snapshot_id: by default the current one when the gate starts.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        *("table", "conn_id", "contract", "name"),
        *("catalog", "snapshot_id"),
    )
    opener: ClassVar[str] = "lakes.iceberg:OpenedIceberg"

    _: KW_ONLY
    catalog: str = "default"
    snapshot_id: Any = None


def whole_number(argument: str, value: Any) -> int | None:
    """Read a version, which a template gives as text."""
    if value is not None and not str(value).isdecimal():
        raise ConfigError(f"{argument} is a whole number, not {value!r}.")
    return None if value is None else int(value)
