"""The rows and columns below a file's header that hold data.

With `every_row`, the rows are to be predicted: there is no label to tell a row of holes from a gap, and each
row must keep its place.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gibbspost._support.limits import require_size
from gibbspost._support.messages import LINE_INDEX, listing, warn

from .header import Record, filled
from .names import fold, tidy, unique_names

Columns = list[pa.ChunkedArray]
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|average|mean")


@dataclass(frozen=True)
class Grid:
    """Named columns of text, and the rows' index. A workbook has no `delimiter`."""

    columns: dict[str, pa.ChunkedArray]
    index: pd.Index
    delimiter: str


def from_records(records: Sequence[Record], header: Record, delimiter: str, every_row: bool) -> Grid:
    """The grid of rows that may be uneven. A workbook's, which have no `delimiter`, are even."""
    header_line, names = header
    needed = max(filled(names)) + 1
    below = [r for r in records if r[0] > header_line and not _is_comment(r[1], needed, delimiter)]
    written = [record for record in below if "".join(record[1]).strip()]
    body = written[: _before_footnotes(written)] if needed > 1 else written
    width = len(names)
    require_size(len(body), width)
    for line, cells in body:
        if len(cells) < needed or "".join(cells[width:]).strip():
            short = "Complete or remove that line." + " The file may be truncated." * (line == body[-1][0])
            long = f"Put quotes around values that contain {delimiter!r}, and name every column."
            raise ValueError(
                f"line {line} has {len(cells)} fields, but the header in line {header_line}, "
                f"{delimiter.join(names)[:40]!r}, has {needed}. {long if len(cells) > width else short}"
            )
    if every_row:
        last = body[-1][0] if body else 0
        if delimiter and len(body) == len(written):
            last = max((line for line, cells in below if len(cells) >= needed), default=0)
        # A blank line is a row only where a row of holes has no other spelling.
        least = needed if delimiter and needed > 1 else 0
        body = [(line, cells) for line, cells in below if line <= last and len(cells) >= least]
    texts = ([cells[j] if j < len(cells) else "" for _, cells in body] for j in range(width))
    columns = [pa.chunked_array([column], pa.large_string()) for column in texts]
    return assemble(names, columns, np.array([line for line, _ in body], np.int64), delimiter, every_row)


def _is_comment(cells: list[str], width: int, delimiter: str) -> bool:
    too_short = len(cells) < width if delimiter else len(filled(cells)) == 1 < width
    return too_short and bool(cells) and cells[0].startswith("# ")


def is_sentence(cells: Sequence[str]) -> bool:
    """Whether a row is a lone piece of prose."""
    return len(filled(cells)) == 1 and " " in "".join(cells).strip()


def _before_footnotes(body: Sequence[Record]) -> int:
    """How many rows come before any sentences that a blank line separates from the end of the table."""
    end = len(body)
    while end > 1 and is_sentence(body[end - 1][1]):
        end -= 1
    if end == len(body) or body[end][0] == body[end - 1][0] + 1:
        return len(body)
    warn(f"The text from line {body[end][0]} on, {''.join(body[end][1])[:40]!r}, is skipped as a footnote.")
    return end


def assemble(names: list[str], columns: Columns, lines: np.ndarray, delimiter: str, every_row: bool) -> Grid:
    """Name the columns, and leave out empty unnamed ones, repeats of the header and, for fitting, gaps."""
    kept = [j for j, cells in enumerate(columns) if tidy(names[j]) or not _equal(cells, "").all()]
    header = [names[j] for j in kept]
    columns = [columns[j] for j in kept]
    keep = np.ones(len(lines), dtype=bool)
    keep[_repeats(header, columns, lines)] = False
    empty = _rows_equal_to([""] * len(header), columns)
    padding = empty[empty == np.arange(len(lines) - len(empty), len(lines))]  # as a spreadsheet leaves
    if not every_row:
        keep[empty] = False
    elif len(padding) > 1:
        keep[padding] = False
        warn(f"The {len(padding):,} empty rows from line {lines[padding[0]]} to the end are skipped.")
    columns = columns if keep.all() else [cells.filter(keep) for cells in columns]
    lines = lines[keep]
    if not len(lines):
        raise ValueError("it has a header but no rows.")
    first = next((text for cells in columns if (text := cells[-1].as_py().strip())), "")
    if _TOTAL.fullmatch(fold(first)) and sum(_equal(cells, first).sum() for cells in columns) == 1:
        problem = f"{lines[-1]} starts with {first!r}, so it looks like a summary row"
        if not every_row:
            raise ValueError(f"line {problem}. Remove it or, if it is data, move it up.")
        warn(f"Line {problem}. It is predicted like any other.")
    index = pd.Index(lines, name=LINE_INDEX)
    return Grid(dict(zip(unique_names(header), columns, strict=True)), index, delimiter)


def _repeats(header: list[str], columns: Columns, lines: np.ndarray) -> np.ndarray:
    """The rows that repeat the header. They are data if each name is a value in other rows too."""
    rows = _rows_equal_to(header, columns)
    pairs = zip(header, columns, strict=True)
    if not len(rows) or all(_equal(cells, name).sum() > len(rows) for name, cells in pairs):
        return rows[:0]
    warn(f"The header is repeated in these lines, which are skipped: {listing(lines[rows])}.")
    return rows


def _equal(cells: pa.ChunkedArray, text: str) -> np.ndarray:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), text.strip()), dtype=bool)


def _rows_equal_to(row: list[str], columns: Columns) -> np.ndarray:
    rows = np.flatnonzero(_equal(columns[-1], row[-1]))
    for text, cells in zip(row, columns, strict=True):
        if len(rows):
            rows = rows[_equal(cells.take(rows), text)]
    return rows
