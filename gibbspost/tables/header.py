"""Which of a file's first rows holds the column names. A row of data is never taken for it in silence."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from gibbspost._support.messages import warn

from .names import fold

Record = tuple[int, list[str]]
"""A row's line number and its cells."""

HEAD_ROWS = 200
TITLE_ROWS = 30
NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
# This many cells tell names from data as well as all of a very wide row would.
_MAX_JUDGED_CELLS = 50
# Data hardly ever counts 0, 1, 2, ... over this many columns, as the names that pandas makes up do.
_MIN_COUNTING_COLUMNS = 6


def filled(cells: Sequence[str]) -> set[int]:
    return {j for j, cell in enumerate(cells) if cell.strip()}


def named(cells: Sequence[str], expected: Sequence[str]) -> int:
    """How many of the expected names are among the cells."""
    return len({fold(name) for name in expected} & {fold(cell) for cell in cells}) if expected else 0


@dataclass(frozen=True)
class _Row:
    """A row that might be the header, and how far it resembles the rows below it."""

    line: int
    cells: list[str]
    below: Sequence[Record]
    expected: frozenset[str]

    @cached_property
    def used(self) -> set[int]:
        return filled(self.cells)

    @cached_property
    def numbers(self) -> list[str]:
        return [cell.strip() for cell in self.cells if NUMBER.fullmatch(cell.strip())]

    @cached_property
    def known(self) -> dict[str, int]:
        """The position of each expected name that is here."""
        return {name: j for j, cell in enumerate(self.cells) if (name := fold(cell)) in self.expected}

    @cached_property
    def _others(self) -> list[list[str]]:
        return [cells for _, cells in self.below if cells != self.cells]  # a header may be repeated

    def column(self, j: int) -> set[str]:
        return {cells[j].strip() for cells in self._others if j < len(cells)} - {""}

    def recurs(self, j: int) -> bool:
        return self.cells[j].strip() in self.column(j)

    def _within_reach(self, j: int) -> bool:
        """Whether a cell is a number no further from its column's numbers than their range is wide."""
        own = _values({self.cells[j].strip()})
        others = _values(self.column(j))
        if not (own and others):
            return False
        low = min(others)
        high = max(others)
        return 2 * low - high <= own[0] <= 2 * high - low

    @cached_property
    def resembles_data(self) -> bool:
        judged = sorted(self.used)[:_MAX_JUDGED_CELLS]
        return 2 * sum(self.recurs(j) or self._within_reach(j) for j in judged) > len(judged)

    @property
    def names_a_value(self) -> bool:
        """Whether the one expected name that is here is also a value of its column, as a class would be."""
        return len(self.known) == 1 and self.recurs(*self.known.values())

    @property
    def is_data(self) -> bool:
        return (not self.known or self.names_a_value) and self.resembles_data


def find_header(records: Sequence[Record], expected: Sequence[str]) -> Record:
    """The first row that spans the table, or a better one below it if no row of data is lost that way."""
    head = [record for record in records[:HEAD_ROWS] if "".join(record[1]).strip()]
    if not head:
        raise ValueError("it is empty.")
    blank = {line for line, cells in records[:HEAD_ROWS] if not "".join(cells).strip()}
    wanted = frozenset(map(fold, expected))
    rows = [_Row(line, cells, head[i + 1 :], wanted) for i, (line, cells) in enumerate(head)]
    live = set().union(*(row.used for row in rows[len(rows) // 2 :]))
    widest = max(len(row.used) for row in rows)
    spanning = [row for row in rows if len(row.used) > max(min(len(live), widest) / 2, min(1, widest - 1))]

    def can_lead(row: _Row) -> bool:
        above = [other for other in spanning if other.line < row.line]
        set_apart = row.known and row.line - 1 in blank  # as a table is from the notes above it
        return not above or not ((row.is_data and not set_apart) or any(r.resembles_data for r in above))

    def rank(row: _Row) -> tuple[int, bool]:
        # The first column may go unnamed, as an index often does.
        return len(row.known), not row.numbers and live - row.used <= {min(live)}

    full = next(row for row in rows if len(row.used) == widest)
    best = max((row for row in spanning if row.line <= full.line and can_lead(row)), key=rank)
    if not best.known:  # a full row of group titles may lie above the names
        lower = (row for row in rows[:TITLE_ROWS] if 2 * len(row.used) > widest and row.known)
        best = next(filter(can_lead, lower), best)
    _check(best, promoted=best.line > spanning[0].line)
    return best.line, best.cells


def _check(row: _Row, promoted: bool) -> None:
    """Refuse a header that is plainly data, and announce one that may be."""
    count = len(row.numbers)
    mostly_numbers = 2 * count > len(row.used)
    if mostly_numbers and any(row.numbers == [str(j + first) for j in range(count)] for first in (0, 1)):
        doubtful = count == len(row.used) < _MIN_COUNTING_COLUMNS and all(
            value.is_integer() for j in row.used for value in _values(row.column(j))
        )
    elif (mostly_numbers and not row.known) or (row.expected and len(row.used) > 2 and row.is_data):
        raise ValueError(
            f"line {row.line} holds {'numbers' if mostly_numbers else 'data'}, not column names, so the file "
            "seems to have no header. Add a row that names the columns, or pass "
            "pandas.read_csv(path, header=None)."
        )
    elif promoted:
        doubtful = row.names_a_value or (len(row.known) < 3 and row.resembles_data)
    else:
        weak = len(row.known) < 3 and all(NUMBER.fullmatch(n) or row.recurs(j) for n, j in row.known.items())
        doubtful = weak and row.resembles_data
    if doubtful:
        warn(
            f"Line {row.line} is read as the header{', and the lines above it are skipped' * promoted}, but "
            "it resembles the rows below. If it is data, add a header row that names the columns."
        )


def _values(texts: set[str]) -> list[float]:
    values = []
    for text in filter(NUMBER.fullmatch, texts):
        with suppress(ValueError):  # digit groups
            values.append(float(text.replace(",", ".")))
    return values
