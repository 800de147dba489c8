"""A table or a query: described when it is opened, and streamed if the embedded engine asks for its rows."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks.plan import rewritten
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import MASK, IssueKind, Sample
from airflow_provider_drift.model.phrases import clipped, some
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import Query, Table
from airflow_provider_drift.model.types import (
    BIGINT,
    CALENDAR,
    CONTAINERS,
    FREEFORM,
    STRING,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.base import Block, Job, Opened, Problem, ReadRequest, digest_of
from airflow_provider_drift.sources.cells.arrow import Columns, check_names, storage_type
from airflow_provider_drift.sources.sql.columns import EVERY_KIND, Relation, Shape, SqlColumn
from airflow_provider_drift.sources.sql.session import SHARED, Session, Sessions
from airflow_provider_drift.sources.sql.statements import marked, name_parts

_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
# Later years than these would not fit a count of microseconds.
_FAR_DATE = r"^-?infinity$|^(?:1?\d{5}|2[0-8]\d{4})-| BC$"
_PROBED = 1000
_LITERAL = re.compile(r"'(?:[^']|'')*'|\b[0-9]+\b")
# Stands in where rows are only counted.
_ANY_COLUMN = SqlColumn(Field("", BIGINT), exp.convert(1), BIGINT, is_never_null=True)


def typed(array: pa.Array, held: DataType) -> tuple[pa.Array, DataType]:
    """A batch with a value that its type has no room for stays text, so that the value is judged."""
    if held.kind not in CONTAINERS and not pa.types.is_nested(array.type):
        try:
            return _cast(array, held), held
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return _text(array), STRING


def _cast(array: pa.Array, held: DataType) -> pa.Array:
    target = storage_type(held)
    if array.type != pa.string():
        return _text(array) if target == pa.string() else array.cast(target)
    if held.kind is Kind.BINARY:
        return _from_hex(array)
    if held.kind is Kind.TIME:
        return pc.binary_join_element_wise("1970-01-01", array, " ").cast(pa.timestamp("us")).cast(target)
    try:
        return array.cast(target)
    except pa.ArrowInvalid:
        if held.kind not in CALENDAR:
            raise
    return _with_far_dates(array, target)


def _with_far_dates(array: pa.Array, target: pa.DataType) -> pa.Array:
    """PostgreSQL's calendar goes beyond the years that Arrow parses."""
    is_far = pc.match_substring_regex(array, _FAR_DATE)
    far = pc.unique(array.filter(is_far))
    ticks = pa.array([_ticks(text, target) for text in far.to_pylist()], f"int{target.bit_width}")
    near = pc.if_else(is_far, None, array).cast(target)
    return pc.coalesce(ticks.cast(target).take(pc.index_in(array, far)), near)


def _ticks(text: str, target: pa.DataType) -> int:
    if text.endswith("infinity"):
        # DuckDB takes the greatest number and its negative for these.
        most: int = 2 ** (target.bit_width - 1) - 1
        return -most if text.startswith("-") else most
    year, _, rest = text.removesuffix(" BC").partition("-")
    # NumPy has a year 0, which is 1 BC.
    number = 1 - int(year) if text.endswith(" BC") else int(year)
    moment = np.datetime64(f"{number:04}-{rest}", "D" if pa.types.is_date(target) else target.unit)
    return int(moment.astype(np.int64))


def _from_hex(array: pa.Array) -> pa.Array:
    filled = array.fill_null("")
    ends = np.concatenate(([0], np.cumsum(pc.binary_length(filled).to_numpy() // 2))).astype(np.int32)
    digits = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), "")[0].as_py()
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(bytes.fromhex(digits))]
    return pc.if_else(array.is_valid(), pa.Array.from_buffers(pa.binary(), len(array), buffers), None)


def _text(array: pa.Array) -> pa.Array:
    if pa.types.is_nested(array.type):
        return pa.array([None if v is None else _JSON.encode(v) for v in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray) or pa.types.is_duration(array.type):
        return pa.array([None if v is None else str(v) for v in array.to_pylist()], pa.string())
    if pa.types.is_binary(array.type):
        return pa.array([v and v.decode(errors="backslashreplace") for v in array.to_pylist()], pa.string())
    return array.cast(pa.string())


class RowKeys:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._firsts: list[int] = []
        self._batches: list[tuple[int, int, pa.Schema]] = []
        self._rows = self._bytes = 0
        self._last: tuple[int, pa.RecordBatch] | None = None

    def add(self, columns: Sequence[pa.Array]) -> None:
        batch = pa.record_batch(list(columns), names=list(map(str, range(len(columns)))))
        data = batch.serialize()
        self._file.write(data)
        self._batches.append((self._bytes, data.size, batch.schema))
        self._firsts.append(self._rows)
        self._rows, self._bytes = self._rows + len(batch), self._bytes + data.size

    def _around(self, row: int) -> tuple[pa.RecordBatch, int]:
        """The batch that holds a row, and the row's place in it."""
        number = bisect_right(self._firsts, row) - 1
        if self._last is None or self._last[0] != number:
            start, size, schema = self._batches[number]
            data = pa.py_buffer(os.pread(self._file.fileno(), size, start))
            self._last = number, pa.ipc.read_record_batch(data, schema)
        return self._last[1], row - self._firsts[number]

    def of(self, row: int) -> list[str]:
        """:param row: counted from 0."""
        batch, place = self._around(row)
        return [str(column[place].as_py()) for column in batch.columns]

    def starting_at(self, row: int) -> pa.Array:
        """What ``of`` gives for each row from this one to the end of its batch."""
        batch, place = self._around(row)
        texts = [_texts(column[place:]) for column in batch.columns]
        order = np.arange(len(texts) * len(texts[0])).reshape(len(texts), -1).T.ravel()
        keys = pa.FixedSizeListArray.from_arrays(pa.concat_arrays(texts).take(order), len(texts))
        return keys.cast(pa.list_(pa.string()))

    def close(self) -> None:
        self._file.close()


def _texts(column: pa.Array) -> pa.Array:
    if column.type in (pa.int64(), pa.int32(), pa.int16(), pa.string(), pa.date32()):
        return column.cast(pa.string())
    return pa.array(map(str, column.to_pylist()), pa.string())


def problem_of(error: UnreachableError | UnreadableError) -> Problem:
    kind = IssueKind.CONNECTION if isinstance(error, UnreachableError) else IssueKind.UNREADABLE
    return Problem(kind, None, str(error).rstrip("."))


class OpenedSql(Opened):
    unit = "table"
    states_lengths = True
    source: Table | Query

    def __init__(self, source: Table | Query) -> None:
        self.source, self.parts, self.notes = source, [], []
        self._own_sessions = Sessions(threading.Event())
        self.row_keys: RowKeys | None = None
        self.session: Session | None = None
        self.shape = Shape([])
        # None if it could not be opened.
        self.relation: Relation | None = None
        try:
            self.session = (SHARED.get() or self._own_sessions).of(str(source.conn_id))
            self._describe(self.session)
        except (UnreachableError, UnreadableError) as error:
            self.problems, self.shape = [problem_of(error)], Shape([])
        except BaseException:
            self.close()
            raise

    def _describe(self, session: Session) -> None:
        source, driver = self.source, session.driver
        spelling = driver.dialect.name
        if isinstance(source, Table):
            if len(parts := name_parts(source.table)) > 3:
                raise ConfigError(f"{source.table!r} has too many parts for the name of a table.")
            table, self.shape = session.run(partial(driver.describe_table, parts))
            condition, values = marked(source.where or "", source.parameters, spelling)
            rows = driver.dialect.sql(table)
        else:
            # They share their parameters, which may be a list.
            text, _ = marked(source.sql, None, spelling)
            joined = text if source.where is None else f"SELECT * FROM ({text}\n) q WHERE ({source.where}\n)"
            query, values = marked(joined, source.parameters, spelling)
            condition, rows = "", f"({query}\n)"
        session.parameters |= values
        if isinstance(source, Query):
            self.shape = session.run(partial(driver.describe_query, f"{query}\n", session.bind))
        check_names([column.field.name for column in self.shape.columns])

        def quoted(name: str) -> str:
            return driver.dialect.sql(exp.to_identifier(name, quoted=True))

        # A star would take in forbidden columns, and leave out invisible ones.
        selected = [quoted(name) for name in self.columns(()) if name not in self.shape.forbidden]
        selected += [f"{self.row_id} AS {self.row_id}"] if self.row_id else []
        self.relation = Relation(rows, quoted("t"), condition, ", ".join(selected) or "*")
        self.notes = list(self.shape.notes)
        self.parts = [source.table if isinstance(source, Table) else source.name]

    @property
    def row_id(self) -> str | None:
        names = {column.field.name.lower() for column in self.shape.columns}
        return None if self.shape.primary_key or self.shape.row_id in names else self.shape.row_id

    def columns(self, names: Iterable[str]) -> dict[str, SqlColumn]:
        return self.shape.named(names, self.session.driver.means) if self.session else {}

    def columns_for(self, fields: Sequence[Field]) -> dict[str, SqlColumn]:
        """Under the names and aliases of these fields. Where case does not count, two may mean one column."""
        found = self.columns(name for field in fields for name in field.names)
        for field in fields:
            names = [name for name in field.names if name in found]
            firsts = {found[name].field.name: name for name in reversed(names)}
            for name in set(names).difference(firsts.values()):
                del found[name]
        return found

    def holds_numbers(self, name: str) -> bool:
        """Whether the first values of a column without a stated type are all numbers."""
        column = self.columns([name]).get(name)
        if not (column and column.stands_for == EVERY_KIND and self.session and self.relation):
            return False
        value, dialect = self.session.driver.column(column.field.name), self.session.driver.dialect
        rows = exp.Var(this=f"{self.relation.sql()} {self.relation.alias}")
        first = (
            exp.select(value).from_(exp.Table(this=rows)).where(value.is_(exp.null()).not_()).limit(_PROBED)
        )
        try:
            found = self.session.fetch(dialect.sql(first))
        except (UnreachableError, UnreadableError):
            # The scan reports it.
            return False
        return bool(found) and all(type(value) in (int, float, Decimal) for (value,) in found)

    def _location(self, hides: Callable[[str], bool]) -> str:
        source = self.source
        location: str = source.table if isinstance(source, Table) else source.sql
        location += f" WHERE {source.where}" if source.where else ""
        # Any value in a condition on a sensitive column may be one of its values.
        start, *condition = re.split(r"(?i)(\bWHERE\b)", location, maxsplit=1)
        if is_secret := any(map(hides, re.findall(r"\w+", "".join(condition)))):
            location = start + _LITERAL.sub(MASK, "".join(condition))
        if parameters := source.parameters:
            items = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
            shown = (f"{name}={MASK if is_secret or hides(str(name)) else value}" for name, value in items)
            location += f" [{', '.join(shown)}]"
        return location

    def pinned(self) -> Pinned:
        source = self.source
        return {
            "kind": "table" if isinstance(source, Table) else "query",
            "conn_id": source.conn_id,
            "location": [self._location(self._hides)],
            "digest": digest_of([source.conn_id, self._location(lambda _: False), source.parameters]),
        }

    def stated_fields(self) -> tuple[Field, ...] | None:
        fields = self.stated_as(()) or ()
        return tuple(rewritten(field, "", lambda _, f: without_rules(f)) for field in fields) or None

    def stated_as(self, names: Iterable[str]) -> tuple[Field, ...] | None:
        columns = self.columns(names).items()
        return tuple(replace(column.field, name=name) for name, column in columns) or None

    def as_contract(self) -> Contract | None:
        if not self.shape.columns:
            return None
        fields = list(map(_as_demanded, self.shape.columns))
        # Rows that leave a key to its default repeat nothing, and the key must stay omittable.
        comparable = {field.name for field in fields if field.type.kind not in CONTAINERS}
        keys = [key for key in (self.shape.primary_key, *self.shape.unique) if key and comparable >= set(key)]
        return Contract(self.source.name, fields, unique=keys)

    def stated_columns(self, request: ReadRequest) -> Columns:
        """The schema to compare with a contract, as one row whose values are not known."""
        fields, unstated = [], []
        for name, column in self.columns_for(request.expected).items():
            type_ = column.as_expected(request.by_name.get(name))
            if type_ != column.field.type and (column.field.type.kind in FREEFORM or type_.fields):
                unstated.append(name)
            if type_.fields:
                # SQL has no way to say that the items of an array are never null.
                type_ = replace(type_, fields=tuple(map(_as_required, type_.fields)))
            fields.append(Field(name, type_, required=column.field.required or not self.shape.states_nulls))
        if unstated:
            names = some(unstated, len(unstated))
            note = f"The database states no type for {names}. Only checks of values can judge that."
            self.notes = list(dict.fromkeys([*self.notes, note]))
        return Columns(fields, {}, 1)

    def schema_block(self, request: ReadRequest) -> Block:
        """One row without values, in the types that its values would have."""
        fields = [Field(name, column.held) for name, column in self.columns_for(request.expected).items()]
        return Block(Columns(fields, {}, 1), [0], [1], stated=self.stated_columns(request))

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        if self.session is None or self.relation is None:
            return
        stated = self.stated_columns(request)
        if request.head is not None:
            yield [Block(Columns(stated.fields.values(), {}, 0), [0], [0])]
            return
        columns = self.columns_for(request.expected)
        wanted = {name: column for name, column in columns.items() if _is_needed(name, column, request)}
        key = [self.columns(())[name] for name in self.shape.primary_key]
        selected = list({c.field.name: c for c in (*key, *wanted.values())}.values())
        places = {column.field.name: place for place, column in enumerate(selected)}

        def blocks(arrays: Sequence[pa.Array], size: int) -> list[Block]:
            cast = {name: typed(arrays[places[c.field.name]], c.held) for name, c in wanted.items()}
            fields = (Field(name, cast[name][1] if name in cast else c.held) for name, c in columns.items())
            records = Columns(fields, {name: array for name, (array, _) in cast.items()}, size)
            return [Block(records, [0], [size], whole=False, stated=stated)]

        self.row_keys = row_keys = RowKeys() if key else None
        # A table without rows has a schema all the same.
        yield [replace(self.schema_block(request), records=_without_rows(columns), counts=[0])]
        session = self.session
        read = partial(
            session.driver.read, self.relation, self.shape, selected or [_ANY_COLUMN], session.bind
        )
        try:
            for batch in session.stream(read):
                arrays = batch()
                if row_keys is not None:
                    row_keys.add(arrays[: len(key)])
                yield partial(blocks, arrays, len(arrays[0]))
        except (UnreachableError, UnreadableError) as error:
            yield [Block.failed(0, str(error), problem_of(error).kind)]

    def _hides(self, column: str) -> bool:
        return self.hides is not None and self.hides(column)

    def sample(self, part: int, row: int | None = None) -> Sample:
        if row is None or self.row_keys is None:
            return super().sample(part, row)
        return self.sample_of(self.row_keys.of(row - 1))

    def sample_of(self, key: Sequence[str]) -> Sample:
        """An empty sample for the row with this primary key or row id."""
        names = self.shape.primary_key or ([self.row_id] if self.row_id else [])
        shown = {n: MASK if self._hides(n) else clipped(value) for n, value in zip(names, key, strict=False)}
        place = ", ".join(f"{name}={value}" for name, value in shown.items())
        sample: Sample = {
            "location": f"{self.label(0)}[{place}]" if place else self.label(0),
            "file": self.parts[0],
            "row": None,
            "key": None,
            "values": {},
        }
        if self.shape.primary_key:
            sample["key"], sample["key_name"] = ",".join(shown.values()), ",".join(shown)
        return sample

    def close(self) -> None:
        self._own_sessions.close()
        if self.row_keys:
            self.row_keys.close()


def _without_rows(columns: Mapping[str, SqlColumn]) -> Columns:
    return Columns((Field(name, column.held) for name, column in columns.items()), {}, 0)


def _as_demanded(column: SqlColumn) -> Field:
    takes_both = column.field.type.kind is Kind.TIMESTAMPTZ and Kind.TIMESTAMP in column.stands_for
    return replace(column.field, type=DataType(Kind.DATETIME)) if takes_both else column.field


def _as_required(field: Field) -> Field:
    inside = tuple(map(_as_required, field.type.fields))
    return replace(field, required=True, type=replace(field.type, fields=inside))


def _is_needed(name: str, column: SqlColumn, request: ReadRequest) -> bool:
    # A column that may hold what its type does not is read wherever text would be.
    types = [column.held] if column.sound is None else [column.held, STRING]
    may_be_null = name in request.required and not column.is_never_null
    return may_be_null or any(request.reads(Field(name, type_)) for type_ in types)
