"""A workbook's sheets, read in slices.

Calamine holds the whole rectangle of a sheet, however few cells are filled. So it is given a copy of the
workbook in which every few thousand rows are a sheet of their own.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase, digits
from tempfile import TemporaryDirectory
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import ZipFile

from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES, MAX_SHEET_CELLS

try:
    from python_calamine import CalamineWorkbook
    from python_calamine import CellError as CellError
except ImportError:
    raise missing_extra("Excel", "xlsx") from None

SLICE_BYTES = 2 << 20
SLICE_CELLS = 1 << 18
# The most that a slice may take once each of its cells has a copy of its shared text.
_TEXT_BYTES = 32 << 20
_LEAST_CELL_BYTES = len('<c t="s"><v>1</v></c>')
_SPACE = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_SPACE}/officeDocument/2006/relationships"
_DATA = re.compile(rb"<(\w+:)?sheetData(?:\s[^<>]*?)?(/)?>")
_ADDRESS = re.compile(rb"""r=["']([A-Za-z]*\d+)["'][^<>]*+(?<!/)>""")
_FORMULA = rb"<(?:\w+:)?f\b[^<>]*(?:/>|>[^<>]*</(?:\w+:)?f>)"
_CALCULATED = re.compile(
    rb"(<((?:\w+:)?)c\b[^<>]*(?<!/)>)\s*%s\s*(?:(<\2v\b[^<>]*/>)|<\2v\b[^<>]*>([^<>]*)</\2v>|(<\2is>))?"
    % _FORMULA
)
_LONG_NUMBER = re.compile(rb"(<(?:\w+:)?c\b[^<>]*)>(\s*(?:%s\s*)?<(?:\w+:)?v>-?\d{16,}<)" % _FORMULA)
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_PLACE = re.compile(rb"""\sr=["'](\w+)""")


@dataclass
class Sheet:
    """:param uncalculated: the place of its first formula that has no result."""

    name: str
    slices: list[int] = field(default_factory=list)
    area: int = 0
    uncalculated: str | None = None
    # The place of its first formula, and whether any has a result other than 0.
    first_formula: str | None = None
    has_result: bool = False


@dataclass(frozen=True)
class Workbook:
    sheets: list[Sheet]
    copy: CalamineWorkbook

    def slices(self, sheet: Sheet) -> Iterator[list[list[Any]]]:
        """Rows of one length that start at column A. A blank row stands for those between two slices."""
        end = 0
        for number in sheet.slices:
            cells = self.copy.get_sheet_by_index(number, load_merged_cells=False)
            if cells.start is not None:
                (top, left), rows = cells.start, cells.to_python(preserve_errors=True)
                gap, end = [[""] * cells.width] * (top > end), top + len(rows)
                yield [[""] * left + row for row in gap + rows] if left else gap + rows


@contextmanager
def open_workbook(stream: IO[bytes], chosen: str | int | None) -> Iterator[Workbook]:
    """:param chosen: the only sheet whose cells are wanted."""
    with TemporaryDirectory(prefix="drift") as folder:
        path = Path(folder) / "sliced.xlsx"
        with ZipFile(stream) as packed, ZipFile(path, "w") as copy:
            if sum(member.file_size for member in packed.infolist()) > MAX_DOCUMENT_BYTES:
                raise UnreadableError(f"it unpacks to more than {MAX_DOCUMENT_BYTES >> 20} MiB, the limit")
            sheets = _Slicer(packed, copy).sheets(chosen)
        with CalamineWorkbook.from_path(path) as workbook:
            yield Workbook(sheets, workbook)


class _Slicer:
    def __init__(self, packed: ZipFile, copy: ZipFile) -> None:
        self._packed, self._copy = packed, copy
        self._members = {name.replace("\\", "/").lower(): name for name in packed.namelist()}
        self._count, self._slice_bytes = 0, 2 * SLICE_BYTES

    def sheets(self, chosen: str | int | None) -> list[Sheet]:
        main = next(path for kind, path in self._related("").values() if kind == "officeDocument")
        book, related = self._parsed(main), self._related(main)
        for kind in ("styles", "sharedStrings"):
            usual = f"xl/{kind}.xml"
            self._take_over(next((path for own, path in related.values() if own == kind), usual), usual)
        sheets = []
        for place, entry in enumerate(book.iterfind("{*}sheets/{*}sheet")):
            sheets.append(sheet := Sheet(entry.attrib["name"]))
            kind, path = related.get(next((v for k, v in entry.items() if k.endswith("}id")), ""), ("", ""))
            if kind == "worksheet" and chosen in (None, place, sheet.name):
                with self._open(path) as stream:
                    self._slice(stream, sheet)
            # XlsxWriter gives each formula the result 0, and asks the spreadsheet for the true ones.
            if _is_set(book, "calcPr", "fullCalcOnLoad") and not sheet.has_result:
                sheet.uncalculated = sheet.uncalculated or sheet.first_formula
        self._write_index(_is_set(book, "workbookPr", "date1904"))
        return sheets

    def _open(self, path: str) -> IO[bytes]:
        return self._packed.open(self._members[path.lower()])

    def _parsed(self, path: str) -> ElementTree.Element:
        with self._open(path) as stream:
            return ElementTree.fromstring(stream.read(MAX_RECORD_BYTES))

    def _related(self, path: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and path of each member that this one refers to."""
        folder, name = posixpath.split(path)
        return {
            entry.attrib["Id"]: (
                posixpath.basename(entry.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, entry.attrib["Target"])).lstrip("/"),
            )
            for entry in self._parsed(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def _take_over(self, path: str, name: str) -> None:
        if path.lower() not in self._members:
            return
        longest = 1
        with self._open(path) as stream, self._copy.open(name, "w") as copy:
            while text := stream.read(SLICE_BYTES):
                copy.write(text)
                longest = max(longest, *map(len, text.split(b"si>"))) if "Strings" in name else longest
        self._slice_bytes = max(1024, min(self._slice_bytes, _TEXT_BYTES * _LEAST_CELL_BYTES // longest))

    def _slice(self, stream: IO[bytes], sheet: Sheet) -> None:
        text = stream.read(SLICE_BYTES)
        while not (start := _DATA.search(text)):
            text = text[-100:] + _more(stream, SLICE_BYTES)
        if start[2]:
            return
        prefix, text = start[1] or b"", text[start.end() :]
        row_tag = b"<%srow" % prefix
        while (end := text.find(b"</%ssheetData>" % prefix)) < 0:
            if (cut := text.rfind(row_tag)) > 0:
                self._add(text[:cut], row_tag, sheet)
                text = text[cut:]
            if len(text) > MAX_RECORD_BYTES:
                raise UnreadableError(f"a row is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")
            text += _more(stream, max(SLICE_BYTES, len(text)))
        self._add(text[:end], row_tag, sheet)
        # The checksum is verified at the end.
        while stream.read(SLICE_BYTES):
            pass

    def _add(self, rows: bytes, row_tag: bytes, sheet: Sheet) -> None:
        """Halve the rows until each part is small and dense enough for a slice."""
        is_long = len(rows) > self._slice_bytes
        area = 0 if is_long else _area(rows)
        if is_long or area > SLICE_CELLS:
            half = len(rows) // 2
            if (cut := max(rows.find(row_tag, half), rows.rfind(row_tag, 0, half + len(row_tag)))) > 0:
                self._add(rows[:cut], row_tag, sheet)
                self._add(rows[cut:], row_tag, sheet)
                return
            area = _area(rows)
        sheet.area += area
        if sheet.area > MAX_SHEET_CELLS or area > 8 * SLICE_CELLS:
            raise UnreadableError(f"a sheet spans more than {MAX_SHEET_CELLS:,} cells, the limit")
        if b"c>" not in rows:
            return
        content = b"<worksheet><sheetData>%s</sheetData></worksheet>" % _with_all_values(rows, sheet)
        self._copy.writestr(f"xl/worksheets/{self._count}.xml", content)
        sheet.slices.append(self._count)
        self._count += 1

    def _write_index(self, from_1904: bool) -> None:
        def relations(name: str, kind: str, targets: list[str]) -> None:
            entries = (
                f'<Relationship Id="r{n}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
                for n, target in enumerate(targets)
            )
            self._copy.writestr(name, f"<Relationships>{''.join(entries)}</Relationships>")

        numbers = range(self._count)
        relations("_rels/.rels", "officeDocument", ["xl/workbook.xml"])
        relations("xl/_rels/workbook.xml.rels", "worksheet", [f"worksheets/{n}.xml" for n in numbers])
        sheets = "".join(f'<sheet name="{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in numbers)
        self._copy.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{_RELATIONS}"><workbookPr date1904="{from_1904:d}"/>'
            f"<sheets>{sheets}</sheets></workbook>",
        )


def _more(stream: IO[bytes], size: int) -> bytes:
    if not (text := stream.read(size)):
        raise EOFError
    return text


def _is_set(book: ElementTree.Element, tag: str, name: str) -> bool:
    return any(entry.get(name) in ("1", "true") for entry in book.iterfind(f"{{*}}{tag}"))


def _area(rows: bytes) -> int:
    """The area of the rectangle around these rows. A row or cell without an address follows the last."""
    places = b" ".join(_ADDRESS.findall(rows)).upper()
    columns = set(places.translate(None, digits.encode()).split())
    numbers = list(map(int, set(places.translate(None, ascii_uppercase.encode()).split()))) or [1]
    width = max((sum((c - 64) * 26**at for at, c in enumerate(name[::-1])) for name in columns), default=0)
    return (width or rows.count(b"c>") // len(numbers) + 1) * (max(numbers) - min(numbers) + 1)


def _with_all_values(rows: bytes, sheet: Sheet) -> bytes:
    """Note the formulas that calamine would give as empty, and make text of integers that it would round."""

    def as_text(cell: re.Match[bytes]) -> bytes:
        is_number = _TYPE.findall(cell[1]) in ([], [b"n"])
        return _TYPE.sub(b"", cell[1]) + b' t="str">' + cell[2] if is_number else cell[0]

    def with_result(cell: re.Match[bytes]) -> bytes:
        opening, prefix, empty, value, inline = cell.groups()
        place = b"".join(_PLACE.findall(opening)).decode() or "a cell"
        sheet.first_formula = sheet.first_formula or place
        is_empty_text = _TYPE.findall(opening) == [b"str"] and (empty or value is not None)
        if inline or is_empty_text or (value and value.strip()):
            sheet.has_result |= value != b"0"
            return cell[0]
        sheet.uncalculated = sheet.uncalculated or place
        # It stands for any value, where a sheet that is not read is searched for data.
        return _TYPE.sub(b"", opening)[:-1] + b' t="str"><%sv>=</%sv>' % (prefix, prefix)

    rows = _CALCULATED.sub(with_result, rows) if b"<f" in rows or b":f" in rows else rows
    return _LONG_NUMBER.sub(as_text, rows) if re.search(rb"v>-?\d{16}\d*<", rows) else rows
