"""Read the one sheet of an xlsx workbook that holds the table."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from gibbspost._support.limits import require_memory, require_unpacked
from gibbspost._support.messages import listing

from . import grid
from .header import TITLE_ROWS, Record, filled, find_header, named
from .numerals import EXACT_SUFFIX

# calamine tells neither a sheet's extent before it is allocated, nor which cells are formulas.
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>')
_FORMULA = re.compile(_CELL.pattern + rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?")
_CELL_BYTES = 60


def read_workbook(raw: bytes, expected: Sequence[str], every_row: bool) -> grid.Grid:
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError("it is a zip archive, not an xlsx workbook. Unpack it, or save it as xlsx.")
        size = sum(member.file_size for member in archive.infolist())
        require_unpacked(size)
        require_memory(4 * size, "reading it", "Save the sheet as CSV or Parquet")
        sources = _visible_sheets(archive)
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheets = {title: _rows(book, title, xml) for title, xml in sources.items()}
        title = _choose({title: rows for title, (rows, _) in sheets.items()}, expected)
        _refuse_uncomputed(sources[title], archive.read("xl/workbook.xml"))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"the workbook is truncated or damaged ({error}). Copy it again.") from error
    rows, merged = sheets[title]
    header = find_header(rows, expected)
    for (top, left), (bottom, right) in merged:
        for line, cells in rows[top : bottom + 1]:
            if line > header[0] and len(filled(cells)) > 1:  # Titles and footnotes are merged only for looks.
                cells[left : right + 1] = cells[left : left + 1] * len(cells[left : right + 1])
    return grid.from_records(rows, header, "", every_row)


def _visible_sheets(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """The XML of each, by its title."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.get("Id"): "xl/" + link.attrib["Target"].removeprefix("/xl/") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    return {
        sheet.attrib["name"]: archive.read(parts[link])
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id") and sheet.get("state", "visible") == "visible" and "chart" not in parts[link]
    }


def _rows(book: CalamineWorkbook, title: str, xml: bytes) -> tuple[list[Record], list[Any]]:
    """A sheet's rows and its merged ranges. A merged value is repeated down its first column."""
    last = max((cell[1] for cell in _CELL.finditer(xml)), key=lambda name: (len(name), name), default=b"")
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(last[::-1]))
    height = max((int(cell[2]) for cell in _CELL.finditer(xml)), default=0)
    what = f"the sheet {title!r}, of {height:,} rows and {width:,} columns,"
    require_memory(_CELL_BYTES * width * height, what, "Delete stray cells far from the table")
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    rows = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in (merged := sheet.merged_cell_ranges or []):
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    return list(enumerate(rows, start=1)), merged


def _text(value: Any) -> str:
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        return repr(value) if "e" in repr(value) else repr(value) + EXACT_SUFFIX
    return datetime.fromisoformat(value.isoformat()).isoformat() if isinstance(value, date) else str(value)


def _choose(sheets: dict[str, list[Record]], expected: Sequence[str]) -> str:
    found = {}
    for title, rows in sheets.items():
        wide = [cells for _, cells in rows[:TITLE_ROWS] if len(filled(cells)) > 1]
        if any(filled(cells) for _, cells in rows):
            found[title] = (max((named(cells, expected) for cells in wide), default=0), len(wide) > 1)
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) != 1:
        several = f"several sheets could hold the table: {listing(best)}. Save one as its own file."
        raise ValueError(several if best else "it is empty.")
    return best[0]


def _refuse_uncomputed(xml: bytes, book: bytes) -> None:
    """A library that cannot compute stores no value, or else zeros and a request to recalculate."""
    recalculates = re.search(rb'fullCalcOnLoad="(1|true)"', book)
    formulas = [cell for cell in _FORMULA.finditer(xml) if cell[3] or b't="str"' not in cell[0]]
    computed = {cell[1] for cell in formulas if cell[3] != b"0"}
    for cell in formulas:
        if not cell[3] or (recalculates and cell[1] not in computed):
            raise ValueError(
                f"the formula in cell {(cell[1] + cell[2]).decode()} has never been computed. Open the "
                "workbook in a spreadsheet program, recalculate it and save it again."
            )
