"""Decide how each column is encoded. Nothing here ever sees a row outside the reserve."""

import numpy as np
import pandas as pd

from gibbspost._support.limits import MAX_LEVELS
from gibbspost._support.messages import Locate, listing, warn
from gibbspost.tables.cells import Cells
from gibbspost.tables.dates import WRITTEN_DATE
from gibbspost.tables.numerals import WRITTEN_NUMBER
from gibbspost.tables.spellings import by_value

from .columns import Column

_MOSTLY = 0.8
_FEW_VALUES = 10


def shows_text_or_constants(frame: pd.DataFrame) -> bool:
    for _, series in frame.items():
        cells = Cells(series)
        typed = _numbers_or_dates(cells)
        if typed is None or len(np.unique(typed[1])) < 2:
            return True
    return False


def fit_columns(
    frame: pd.DataFrame, locate: Locate, left_out: tuple[str, ...]
) -> tuple[tuple[Column, ...], list[str]]:
    """The encoding of each column, and sentences that describe it. Those `left_out` are identifiers."""
    columns = []
    empty = []
    identifiers = []
    for name, series in frame.items():
        cells = Cells(series)
        if series.dtype.kind == "c":
            raise ValueError(f"Column {name!r} holds complex numbers. Split it, or pass drop=[{name!r}].")
        if name in left_out:
            column = Column(name, "dropped")
        elif (series.isna() if _declared(cells) else cells.missing).all():
            empty.append(name)
            column = Column(name, "dropped")
        elif typed := _numbers_or_dates(cells):
            column = _fit_numbers(name, *typed)
        else:
            column = _fit_text(name, cells, locate)
            if column.kind == "dropped":
                identifiers.append(name)
        columns.append(column)

    notes = []
    if empty:
        notes.append(f"Dropped, as empty in the reserve rows: {listing(empty)}.")
    if identifiers:
        notes.append(f"Dropped, as text that hardly repeats in the reserve rows: {listing(identifiers)}.")
        warn(
            f"Column {listing(identifiers)} looks like a row identifier or free text, and is ignored. Pass "
            f"drop={identifiers!r} to say so, or a larger reserve= if it is a category with many levels."
        )
    for kind, how in (("text", "One-hot encoded"), ("date", "Read as dates, in days since 1970")):
        if names := [column.name for column in columns if column.kind == kind]:
            notes.append(f"{how}: {listing(names)}.")
    return tuple(columns), notes


def _declared(cells: Cells) -> bool:
    return isinstance(cells.series.dtype, pd.CategoricalDtype)


def _numbers_or_dates(cells: Cells) -> tuple[str, np.ndarray] | None:
    """The column's kind and the values present, unless it is text."""
    if _declared(cells):
        return None
    if not np.isnan(numbers := cells.numbers[~cells.missing]).any():
        return "number", numbers
    if not np.isnan(days := cells.days[~cells.missing]).any():
        return "date", days
    return None


def _are_codes(numbers: np.ndarray) -> bool:
    distinct = np.unique(numbers)
    repeat = len(distinct) <= min(_FEW_VALUES, len(numbers) / 2)
    return repeat and bool((distinct == np.round(distinct)).all())


def _fit_numbers(name: str, kind: str, values: np.ndarray) -> Column:
    finite = values[np.isfinite(values)]  # infinities are refused, with their place, when rows are encoded
    fill = 2 * float(np.median(finite / 2)) if len(finite) else 0.0
    return Column(name, kind, fill=fill, coded=kind == "number" and _are_codes(finite))


def _fit_text(name: str, cells: Cells, locate: Locate) -> Column:
    exact = _declared(cells)
    codes, keys = cells.levels(exact)
    spelled = sorted(set(keys))
    levels = tuple(level for _, level in sorted(zip(by_value(spelled), spelled, strict=True)))
    if not exact:
        _refuse_misread(name, cells, locate)
        distinct = len(set(levels) - {""})
        present = int((~cells.missing).sum())
        if present >= _FEW_VALUES and distinct > 0.9 * present:
            return Column(name, "dropped")
        _warn_of_merged_spellings(name, cells)
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels):,} levels in {len(codes):,} reserve rows; the limit is "
            f"{MAX_LEVELS:,}. Merge its rare levels, or pass drop=[{name!r}]."
        )
    return Column(name, "text", levels=levels, exact=exact)


def _refuse_misread(name: str, cells: Cells, locate: Locate) -> None:
    """Refuse to take for categories what are really numbers or dates, badly written."""
    present = ~cells.missing
    numeric = ~np.isnan(cells.numbers)
    dated = ~np.isnan(cells.days)
    stray = present & ~numeric & ~dated
    enough = _MOSTLY * present.sum()
    if (numeric | cells.matching(WRITTEN_NUMBER)).sum() >= enough:
        kind = "numbers"
        example = "1234.5"
        stray |= dated
        if not (stray & cells.matching(WRITTEN_NUMBER)).any() and _are_codes(cells.numbers[numeric]):
            return
    elif (dated | cells.matching(WRITTEN_DATE)).sum() >= enough:
        kind = "dates"
        example = "2024-01-31"
        stray |= numeric
    else:
        return
    rows = np.flatnonzero(stray)[:1]
    raise ValueError(
        f"Column {name!r} seems to hold {kind}, but has {str(cells.series.iloc[rows[0]])[:40]!r} in "
        f"{locate(rows)}. Write its values like {example} or leave them empty, pass drop=[{name!r}], or, if "
        "they are categories, pass a DataFrame in which the column has the dtype 'category'."
    )


def _warn_of_merged_spellings(name: str, cells: Cells) -> None:
    spellings: dict[str, set[str]] = {}
    for level, spelling in zip(cells.levels(False)[1], cells.texts()[1], strict=True):
        spellings.setdefault(level, set()).add(spelling)
    for level, group in spellings.items():
        if level and len(group) > 1:
            warn(
                f"In column {name!r}, {listing(sorted(group))} are read as one level. To keep letter case, "
                "pass a DataFrame in which the column has the dtype 'category'."
            )
            return
