"""Columns of text become a typed frame.

A column's own values settle its notation. Failing that the training file does, or the file's other columns.
If nothing does, the column is refused.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gibbspost._support.messages import Locate, locator, warn

from . import dates
from .cells import ISO_DATE, NUMBER, TRUTH, is_missing, mask, matches, parse_numbers, trimmed
from .grid import Grid
from .names import match, warn_of_twins
from .notation import Convention, Notation
from .numerals import WRITTEN_NUMBER, Numerals

_MIN_SHARE_OF_CELLS = 0.8
_PROBE_CELLS = 200
# A bare number with no leading zero: nothing is lost when such a label becomes a number.
_SIMPLE_NUMBER = r"(?i)^[+−-]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?$"
_FULL_WIDTH_NUMBER = "^[-＋－]?[０-９][０-９.,．，]*$"
# Unless semicolons separate the columns, the point is the decimal mark of 1.234 and of $1,234.
_POINT_BY_DEFAULT = r"^[^,]*$|(^|[^R])[$£¥₹]|USD|GBP"
_ROUNDED_CODE = r"(?i)^\d(\.\d+)?e\+(1[5-9]|[2-9]\d)$|^\d{16}\.0e0$"
_KINDS = {
    "numbers": (WRITTEN_NUMBER, "decimal marks", "a decimal mark or a thousands mark", "1234.0 or 1.2340"),
    "dates": (dates.WRITTEN_DATE, "day-first and month-first dates", "the day or month first", "2024-01-31"),
}


@dataclass
class _TextColumn:
    """One column's distinct texts, and what they show about its notation."""

    name: str
    cells: pa.ChunkedArray
    locate: Locate

    @cached_property
    def plain(self) -> np.ndarray | None:
        return _plain_numbers(self.cells)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return pc.dictionary_encode(self.cells.combine_chunks())

    @cached_property
    def texts(self) -> pa.Array:
        texts = trimmed(self._encoded.dictionary)
        wide = matches(texts, _FULL_WIDTH_NUMBER)
        return pc.if_else(wide, pc.utf8_normalize(texts, "NFKC"), texts) if wide.any() else texts

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals.of(self.texts)

    @cached_property
    def decorated(self) -> bool:
        """Whether some number is written in a way that Python would not read."""
        if self.plain is not None:
            return False
        return bool((matches(self.texts, WRITTEN_NUMBER) & ~matches(self.texts, NUMBER)).any())

    @cached_property
    def marks(self) -> dict[str, Any]:
        """For each decimal mark that the column shows, or "either", the first text that shows it."""
        if self.plain is not None and self.plain.dtype.kind == "i":
            return {}
        if (
            self.plain is not None
            and Numerals.of(self.cells[:_PROBE_CELLS].combine_chunks()).shown(".").any()
        ):
            return {".": 0}
        return {mark: at.argmax() for mark in (".", ",", "either") if (at := self.numerals.shown(mark)).any()}

    @cached_property
    def dates(self) -> dict[int, str]:
        """The dates that are not in ISO 8601, by their position in `texts`."""
        if self.plain is not None:
            return {}
        found = np.flatnonzero(matches(self.texts, dates.WRITTEN_DATE) & ~matches(self.texts, ISO_DATE))
        return dict(zip(found.tolist(), self.texts.take(found).to_pylist(), strict=True))

    @cached_property
    def orders(self) -> dict[str, int]:
        """The same as `marks`, for the order of day and month."""
        return {order: j for j, text in reversed(self.dates.items()) if (order := dates.shown_order(text))}

    def by_row(self, values: Any) -> Any:
        """A value for each distinct text becomes one for each row."""
        if isinstance(values, np.ndarray):
            return values[np.asarray(self._encoded.indices)]
        return pc.if_else(pc.equal(values, ""), None, values).take(self._encoded.indices).to_pandas().array

    def is_mostly(self, chosen: np.ndarray) -> bool:
        return bool(
            self.by_row(chosen).sum() >= _MIN_SHARE_OF_CELLS * self.by_row(~is_missing(self.texts)).sum()
        )

    def holds_values(self, labels: bool) -> bool:
        """Whether to rewrite the column's numbers and dates. Among levels or labels they stay as written."""
        if self.plain is not None and not labels:
            return True
        truths = mask(pc.is_in(pc.utf8_lower(self.texts), pa.array(list(TRUTH))))
        if not labels:
            written = matches(self.texts, f"{WRITTEN_NUMBER}|{NUMBER}")
            return self.is_mostly(written | matches(self.texts, dates.WRITTEN_DATE) | truths)
        simple = matches(self.texts, _SIMPLE_NUMBER)
        if not (simple | is_missing(self.texts)).all():
            return bool(truths.all())
        if (whole := _plain_numbers(self.texts)) is not None and whole.dtype.kind == "i":
            return True
        # 1 and 1.0 are one class, but 250.1 and 250.10 are two codes, and a float would round a long one.
        numbers = parse_numbers(pc.replace_substring(pc.unique(self.texts.filter(simple)), ",", "."))
        fractions = numbers[numbers % 1 > 0]
        return len(np.unique(fractions)) == len(fractions) and not (np.abs(numbers) >= 2**53).any()

    def quote(self, position: Any) -> str:
        where = self.locate(np.flatnonzero(np.asarray(self._encoded.indices) == position)[:1])
        return f"{self.texts[int(position)].as_py()!r} in {where}"

    def refusal(self, problem: str, remedy: str) -> ValueError:
        return ValueError(f"Column {self.name!r} {problem}. {remedy}, or fit with drop=[{self.name!r}].")

    def settle(self, kind: str, shown: dict[str, Any], otherwise: str | None) -> str | None:
        """The option that is `shown`, "" if none is needed, or None for text that is best left alone."""
        own = sorted(shown.keys() - {"either"}, key=shown.__getitem__)
        if len(own) == 1 or (not own and (otherwise or not shown)):
            return min(own, default=otherwise if shown else "")
        pattern, options, doubt, example = _KINDS[kind]
        if not self.is_mostly(matches(self.texts, pattern)):
            return None
        quoted = " and ".join(self.quote(shown[option]) for option in own or shown)
        problem = f"mixes {options}: it has {quoted}" if own else f"is ambiguous: {quoted} may have {doubt}"
        raise self.refusal(problem, f"Write its {kind} like {example}")


def typed_frame(
    grid: Grid, roles: Mapping[str, str], trained: Mapping[str, Notation] | None
) -> tuple[pd.DataFrame, dict[str, Notation]]:
    """The grid as a frame, and the notation of each column of values. `trained` is None for a training file.

    A role is "value" (number or date), "text", "label", "group" or "any". A column with none is not read.
    """
    columns = [_TextColumn(name, cells, locator(grid.index)) for name, cells in grid.columns.items()]
    witnesses = grid.columns if trained is None else roles
    known = {own: trained[name] for name, own in match(trained, [*grid.columns]).items()} if trained else {}
    decimals = {name: notation.decimal for name, notation in known.items()}
    firsts = {name: notation.order for name, notation in known.items()}
    orders = Convention({c.name: c.orders for c in columns}, firsts, witnesses)
    marks = None  # stays None where a point can only be a decimal point
    commas = grid.delimiter == ";" or "," in decimals.values()
    if commas or any(c.decorated and matches(c.texts, r"\d,\d").any() for c in columns):
        numeric = [c for c in columns if c.plain is not None or c.is_mostly(c.numerals.numeric)]
        marks = Convention({c.name: c.marks for c in numeric}, decimals, witnesses)
    data = {}
    notations = {}
    for column in columns:
        role = roles.get(column.name)
        if role is None:
            data[column.name] = column.cells.to_pandas().array
        elif role == "text" or not (role == "value" or column.holds_values(labels=role == "label")):
            data[column.name] = column.by_row(column.texts)
        elif role == "group" and not column.dates:
            data[column.name] = column.by_row(_group_codes(column))
        else:
            before = known.get(column.name, Notation())
            mark = _decimal_mark(column, marks, before, grid.delimiter) if marks and column.marks else "."
            order = column.settle("dates", column.orders, orders.decide(column.name))
            unit = _unit(column, before.unit, bare="" if grid.delimiter else None)
            data[column.name] = _convert(column, mark, order)
            notations[column.name] = Notation(*_marks_used(column, mark, grid.delimiter), order or "", unit)
    return pd.DataFrame(data, index=grid.index, copy=False), notations


def _convert(column: _TextColumn, mark: str | None, order: str | None) -> Any:
    if column.plain is not None and mark != ",":
        return column.plain
    texts = column.numerals.plain(mark) if mark and (mark == "," or column.decorated) else column.texts
    if column.dates and order is not None:
        if short := [j for j, text in column.dates.items() if dates.has_short_year(text)]:
            warn(
                f"Column {column.name!r} has two-digit years, such as {column.quote(short[0])}. They are "
                "read as 1969 to 2068; write the years in full if that is wrong."
            )
        iso = {j: dates.to_iso(text, order == "day") for j, text in column.dates.items()}
        texts = pa.array([iso.get(j, text) for j, text in enumerate(texts.to_pylist())], texts.type)
    if (plain := _plain_numbers(texts)) is not None:
        return column.by_row(plain)
    if (is_missing(texts) | ~np.isnan(numbers := parse_numbers(texts))).all():
        return column.by_row(numbers)
    if mask(pc.is_in(lower := pc.utf8_lower(texts), pa.array(list(TRUTH)))).all():
        return column.by_row(mask(pc.equal(lower, "true")))
    return column.by_row(texts)


def _group_codes(column: _TextColumn) -> pa.Array:
    """Numbers as written, but for the ".0" that pandas adds to whole numbers beside a hole."""
    if (rounded := matches(column.texts, _ROUNDED_CODE)).any():
        raise ValueError(f"The group {column.quote(rounded.argmax())} has been rounded. Save codes as text.")
    codes = pc.if_else(is_missing(column.texts), "", pc.replace_substring_regex(column.texts, r"\.0$", ""))
    warn_of_twins(pc.unique(codes).to_pylist(), f"column {column.name!r}")
    return pc.utf8_lower(codes)


def _plain_numbers(cells: Any) -> np.ndarray | None:
    """The column as int64 or float64, if every cell is a plainly written number."""
    try:
        pc.cast(cells[:_PROBE_CELLS], pa.float64())  # a cast that fails is slow, so try a few cells first
        numbers = np.asarray(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None
    # 1.000 may yet prove to be a thousand, so only cells without a point make integers.
    if (numbers == np.round(numbers)).all() and not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            return np.asarray(pc.cast(numbers if np.abs(numbers).max() < 2**53 else cells, pa.int64()))
    return numbers


def _decimal_mark(column: _TextColumn, marks: Convention, trained: Notation, delimiter: str) -> str | None:
    if column.marks.keys() != {"either"}:
        return column.settle("numbers", column.marks, None)
    doubtful = column.texts.filter(column.numerals.shown("either"))
    as_trained = trained.decimal and matches(doubtful, f"[{trained.decimal}{trained.thousands}]").all()
    default = "." if delimiter != ";" and matches(doubtful, _POINT_BY_DEFAULT).all() else ""
    return column.settle("numbers", column.marks, marks.decide(column.name, bool(as_trained), default))


def _marks_used(column: _TextColumn, mark: str | None, delimiter: str) -> tuple[str, str]:
    """The decimal and thousands marks, where the column has any. A workbook's own numbers have none."""
    texts = column.texts if column.plain is None else column.cells[:_PROBE_CELLS].combine_chunks()
    used = "".join(sign for sign in ".," if matches(texts, rf"^[^:]*[{sign}]\d").any())
    if not (mark and used and (delimiter or column.decorated)) or column.dates:
        return "", ""
    return mark, used.strip(mark)


def _unit(column: _TextColumn, trained: str | None, bare: str | None) -> str | None:
    """The one unit of the column's numbers, or `bare`. It must agree with the training file's."""
    if not (trained or column.decorated):
        return bare if column.plain is None or column.plain.any() else None
    units = column.numerals.units()
    counted = column.numerals.numeric & matches(column.numerals.bare, "[1-9]")
    shown = {str(u) or bare: np.argmax(counted & (units == u)) for u in np.unique(units[counted])}
    if "%" not in shown and len(shown) > 1:  # Among prices 5 is a price. Among percentages, is it 5% or 500%?
        shown.pop(bare, None)
    if len(shown) > 1:
        both = " and ".join(map(column.quote, shown.values()))
        raise column.refusal(f"mixes units: it has {both}", "Use one unit throughout")
    unit = next(iter(shown), None)
    if None not in (unit, trained) and unit != trained and ("%" in (unit, trained) or (unit and trained)):
        problem = f"has {column.quote(shown[unit])}, but the training file had {trained or 'no unit'} there"
        raise column.refusal(problem, "Write its values as that file did")
    return unit
