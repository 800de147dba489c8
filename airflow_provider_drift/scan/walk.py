"""Matches a contract's fields with a block's columns, for drift, validation and keys alike."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.findings import Difference, FindingKey
from airflow_provider_drift.model.aliases import own_names
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import CRITICAL, IssueKind, Severity
from airflow_provider_drift.model.types import CALENDAR, CONTAINERS, FREEFORM, TEXTS, Field, Kind, child_path
from airflow_provider_drift.scan.block import Inspection, RowFault, SchemaFault, Shown
from airflow_provider_drift.scan.fast_values import offsets, text_bytes
from airflow_provider_drift.scan.renames import suspected_renames
from airflow_provider_drift.sources.cells.aliases import with_own_names
from airflow_provider_drift.sources.cells.base import Cells, Positions, Run, Scalars, Structs, Typing, pick
from airflow_provider_drift.sources.cells.json import JsonObjects, embedded_json, embedded_lists

_EPOCH = r"^(?P<sign>-?)(?P<whole>[0-9]{1,14})(?:[.](?P<fraction>[0-9]{1,6})0*)?$"
# In text, a year, a spreadsheet's count of days and a date without hyphens are numbers too.
_NO_EPOCH = r"^-?0*[1-9][0-9]{0,7}(?:[.][0-9]*)?$|^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-9]{6}(?:[0-9]{2})?$"
# pydantic takes a larger number for milliseconds.
_MOST_SECONDS = 20_000_000_000
JSON_TYPINGS = (Typing.JSON_STRING, Typing.JSON_NUMBER, Typing.JSON_OTHER)


def in_standard_spelling(cells: Cells, field: Field) -> Cells:
    if not field.lax or field.format:
        return cells
    return replace(cells, runs=[_standard(run, field.type.kind) for run in cells.runs])


def _standard(run: Run, kind: Kind) -> Run:
    if not isinstance(run, Scalars) or run.typing in (Typing.TYPED, Typing.JSON_OTHER) or run.values is None:
        return run
    # Every check gets the same run, and so shares its readings.
    if (key := ("lax", kind)) not in run.readings:
        run.readings[key] = _respelled(run, run.values, kind)
    return run.readings[key] or run


def _respelled(run: Scalars, text: pa.Array, kind: Kind) -> Scalars | None:
    is_number = run.typing is Typing.JSON_NUMBER
    standard = _instants(text, is_number=is_number) if kind in CALENDAR else _switches(text)
    if standard is text:
        return None
    typing = Typing.JSON_STRING if is_number and kind in CALENDAR else run.typing
    return replace(run, values=standard, typing=typing, readings={})


def _switches(text: pa.Array) -> pa.Array:
    if not ((text_bytes(text) | 0x20) == ord("o")).any():
        return text
    words = pa.array(["on", "On", "ON", "off", "Off", "OFF"])
    found = pc.index_in(text, words)
    if found.null_count == len(text):
        return text
    return pc.coalesce(pa.array(["true"] * 3 + ["false"] * 3).take(found), text)


def _instants(text: pa.Array, *, is_number: bool) -> pa.Array:
    ends = offsets(text) - offsets(text)[0]
    starts, lengths = ends[:-1], np.diff(ends)
    # Most columns are ISO throughout, which the hyphen after each year shows sooner than a pattern.
    if np.count_nonzero(text_bytes(text)[starts[lengths > 4] + 4] == ord("-")) == np.count_nonzero(lengths):
        return text
    is_epoch = pc.match_substring_regex(text, _EPOCH).fill_null(False)
    if not is_number and is_epoch.true_count:
        is_epoch = pc.and_not(is_epoch, pc.match_substring_regex(text, _NO_EPOCH).fill_null(False))
    if not is_epoch.true_count:
        return text
    numbers = text.filter(is_epoch)
    sign, whole, fraction = pc.extract_regex(numbers, _EPOCH).flatten()
    whole, fraction = (part.cast(pa.int64()).to_numpy() for part in (whole, pc.ascii_rpad(fraction, 6, "0")))
    in_seconds = whole <= _MOST_SECONDS
    microseconds = whole * np.where(in_seconds, 10**6, 1000) + np.where(
        in_seconds, fraction, fraction // 1000
    )
    microseconds *= 1 - 2 * pc.binary_length(sign).to_numpy()
    instants = pa.array(microseconds, pa.timestamp("us"), mask=~in_seconds & (fraction % 1000 > 0))
    spelled = pc.binary_join_element_wise(instants.cast(pa.string()), "Z", "")
    return pc.replace_with_mask(text, is_epoch, pc.coalesce(spelled, numbers))


def shaped(cells: Cells, field: Field) -> Cells:
    """See cells as the container that is expected: text may hold JSON, and a JSON object may be a map."""
    if field.type.kind not in CONTAINERS:
        return in_standard_spelling(cells, field)
    if len(cells.runs) == 1 and isinstance(text := cells.runs[0], Scalars):
        holds_text = text.type.kind in TEXTS | FREEFORM and text.typing not in JSON_TYPINGS
        decoded = embedded_lists if field.type.kind is Kind.LIST else embedded_json
        cells = decoded(text) if holds_text and text.values is not None else cells
    if names := own_names(field.type.fields):
        runs = [with_own_names(run, names) if isinstance(run, Structs) else run for run in cells.runs]
        cells = replace(cells, runs=runs)
    if field.type.kind is Kind.MAP:
        runs = [run.as_maps if isinstance(run, JsonObjects) else run for run in cells.runs]
        return Cells(cells.size, cells.rows, runs, cells.nulls, cells.absent, cells.nullable)
    return cells


REJECT_COLUMNS = ("_file", "_row", "_column", "_reason", "_batch")


def member(run: Structs, field: Field) -> Cells | None:
    cells = run.member(field.name, nested=field.type.kind is Kind.STRUCT)
    return cells and shaped(cells, field)


def described(run: Run) -> str:
    """Name the type of a run as its format would."""
    if run.typing not in JSON_TYPINGS:
        return run.type.kind.value if run.type.kind in CONTAINERS else str(run.type)
    names = {Kind.STRUCT: "an object", Kind.LIST: "an array", Kind.BOOLEAN: "a boolean"}
    return "a number" if run.typing is Typing.JSON_NUMBER else names.get(run.type.kind, "text")


def rows_of(run: Run | Cells, positions: Positions | None = None) -> Positions:
    return pick(run.rows, np.arange(run.size) if positions is None else positions)


class Walk:
    """The part that all walks share: fields that are missing, and fields that are extra."""

    # Whether a required key that some JSON records lack is a null in those rows.
    reports_rows = False
    demands_some_field = True

    def __init__(self, inspection: Inspection, check: str, contract: Contract | None) -> None:
        self.inspection, self.check, self.contract = inspection, check, contract

    def finding_key(self, kind: IssueKind, path: str | None) -> FindingKey:
        return FindingKey(self.check, kind, path)

    def absence(self, field: Field, path: str, is_json: bool) -> Severity | None:
        """How bad it is that a whole file lacks the field. None: it is not worth a word."""
        return severity.of_absent_field(is_needed=field.must_exist)

    def minds_rename(self, path: str) -> bool:
        """Whether it matters that an absent field may have come under another name."""
        return self.contract is not None

    def members(
        self, run: Structs, fields: Sequence[Field], path: str
    ) -> Iterator[tuple[Field, str, Cells | None]]:
        self.inspection.note_aliases(run, path)
        # Without a contract nearly every column is undeclared, so a place says nothing.
        duck = self.inspection.duck if self.contract else None
        renamed = cache(lambda: suspected_renames(run, fields, undeclared(run.names, fields), duck))
        is_foreign = cache(lambda: self._is_foreign(run, fields))
        for field in fields:
            here, cells = child_path(path, Kind.STRUCT, field.name), member(run, field)
            if cells is not None:
                self.inspection.seen.add(here)
            if cells is None or len(cells.absent):
                self._missing(run, field, here, cells, renamed().get(field.name), is_foreign())
            yield field, here, cells

    def _is_foreign(self, run: Structs, fields: Sequence[Field]) -> bool:
        """Records with none of the contract's fields are other data, however optional each field is."""
        is_top = self.demands_some_field and self.contract is not None and fields is self.contract.fields
        return is_top and bool(run.names) and not any(member(run, field) for field in fields)

    def _missing(
        self,
        run: Structs,
        field: Field,
        path: str,
        cells: Cells | None,
        renamed: str | None,
        is_foreign: bool,
    ) -> None:
        is_json = run.typing in JSON_TYPINGS
        absent = np.arange(run.size) if cells is None else cells.absent
        if is_json and not len(absent):
            return
        whole = Difference.absent(field.type)._replace(
            renamed_to=renamed and path.removesuffix(field.name) + renamed
        )
        weight = whole.severity if is_foreign else self.absence(field, path, is_json)
        if renamed and weight is not CRITICAL and self.minds_rename(path):
            holders = run.holders([renamed])[renamed]
            suspected = whole._replace(
                severity=severity.of_absent_field(is_needed=False, may_be_renamed=True),
                in_some_rows=cells is not None,
            )
            self.inspection.schema_faults.append(
                SchemaFault(
                    self.finding_key(IssueKind.MISSING_FIELD, path),
                    suspected,
                    None if holders is None else rows_of(run, holders),
                )
            )
        if weight is None:
            return
        whole = whole._replace(severity=weight)
        finding_key, faults = self.finding_key(IssueKind.MISSING_FIELD, path), self.inspection.schema_faults
        if not is_json:
            faults.append(SchemaFault(finding_key, whole))
            return
        block, rows = self.inspection.block, rows_of(run, absent)
        has_it = np.isin(block.owners(rows), block.owners(np.delete(rows_of(run), absent)))
        as_null = self.reports_rows and field.required and field.must_exist
        partly = whole._replace(in_some_rows=True) if field.must_exist and not as_null else None
        if not has_it.all():
            faults.append(
                SchemaFault(finding_key, whole, rows[~has_it], unless_seen=not block.whole, then=partly)
            )
        if partly and has_it.any():
            faults.append(SchemaFault(finding_key, partly, rows[has_it]))
        if as_null and (has_it.any() or not block.whole):
            nulls, finding_key = (
                rows[has_it] if block.whole else rows,
                self.finding_key(IssueKind.NULL_VALUE, path),
            )
            self.inspection.row_faults.append(
                RowFault(finding_key, nulls, ["absent"], if_seen=not has_it.any())
            )

    def extras(
        self, run: Structs, fields: Sequence[Field], path: str, *, only_forbidden: bool = False
    ) -> None:
        names = undeclared(run.names, fields)
        is_forbidden = bool(
            names and self.contract and self.contract.forbids_extra(child_path(path, Kind.STRUCT, "*"))
        )
        if not names or (only_forbidden and not is_forbidden):
            return
        for name, holders in run.holders(names).items():
            self.inspection.schema_faults.append(
                SchemaFault(
                    self.finding_key(IssueKind.EXTRA_FIELD, child_path(path, Kind.STRUCT, name)),
                    Difference(severity.of_new_field(is_forbidden=is_forbidden), found=run.stated_type(name)),
                    None if holders is None else rows_of(run, holders),
                )
            )

    def changed(
        self, run: Run, path: str, difference: Difference, positions: Positions | None = None
    ) -> None:
        """Note a change of type. JSON shows it in some records, a schema in whole files."""
        finding_key = self.finding_key(IssueKind.TYPE_CHANGED, path)
        if run.typing not in JSON_TYPINGS:
            self.inspection.schema_faults.append(SchemaFault(finding_key, difference))
            return
        shown = Shown(run, np.arange(run.size) if positions is None else positions)
        self.inspection.schema_faults.append(
            SchemaFault(finding_key, difference, rows_of(run, positions), shown)
        )


def undeclared(names: Collection[str], fields: Sequence[Field]) -> list[str]:
    """The names that no field claims, itself or as the flat spelling of its members."""
    # Rejects that are loaded later say where they came from.
    origin = REJECT_COLUMNS if "_reason" in names and "_row" in names else ()
    declared = {*origin, *(field.name for field in fields)}
    flat = tuple(f"{f.name}." for f in fields if f.type.kind is Kind.STRUCT and f.name not in names)
    return [name for name in names if name not in declared and not name.startswith(flat)]
