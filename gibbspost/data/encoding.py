"""Apply a fitted encoding. Each row's features depend on that row and the encoding alone."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gibbspost._support.limits import MAX_LEVELS, require_memory, require_size
from gibbspost._support.messages import Locate, listing, locator, warn
from gibbspost.tables import names
from gibbspost.tables.cells import Cells
from gibbspost.tables.spellings import respell

from .arrays import as_matrix, is_path, is_table
from .columns import Column
from .frames import Notations, as_frame
from .sparse import Matrix, held, scattered

_FEW_ROWS = 10


def by_name(X: Any, columns: Sequence[Column], trained: Notations, *, sparse: bool) -> Matrix:
    """New rows, for a model that was fitted on a table."""
    if is_table(X):
        needed = [column.name for column in columns if column.kind != "dropped"]
        text = [column.name for column in columns if column.kind == "text"]
        frame = as_frame(X, expected=needed, only=needed, text=text, every_row=True, trained=trained)
    elif all(column.kind == "number" for column in columns):
        return held(as_matrix(X, len(columns)), sparse=sparse)
    else:
        frame = name_rows(X, columns)
    return encode_frame(frame, columns, new=True, sparse=sparse)[0]


def whole_table(
    X: Any, columns: Sequence[Column], features: Sequence[str], trained: Notations
) -> pd.DataFrame:
    """New rows as a frame, unencoded."""
    if is_table(X):
        text = [column.name for column in columns if column.holds_text]
        return as_frame(X, text=text, every_row=True, trained=trained)
    return name_rows(X, columns or [Column(name, "number") for name in features]).infer_objects()


def as_marks(series: pd.Series) -> np.ndarray:
    """A finite number for each cell, which depends on that cell alone: its value, or a hash of its text."""
    if series.dtype.kind in "biuf":
        return np.nan_to_num(series.to_numpy(float, na_value=0.0))
    return np.array([_hash(str(cell)) for cell in series.tolist()], float)


def encode_frame(
    frame: pd.DataFrame, columns: Sequence[Column], *, new: bool = False, sparse: bool = False
) -> tuple[Matrix, list[str], tuple[Column, ...]]:
    """The features, sentences on the values that were missing or unseen, and the columns with `missed` set.

    Nobody prints those sentences for `new` rows, so where such rows differ there is a warning.
    """
    used = [column for column in columns if column.kind != "dropped"]
    found = names.require([column.name for column in used], list(frame.columns), "the model needs it")
    n = len(frame)
    width = sum(len(column.features) for column in used)
    require_size(n, width)
    require_memory(12 * n * len(used), f"Encoding {n:,} rows of {len(used):,} columns", "Pass fewer rows")
    # Each column gives a row one entry. That of a text column stands in its level's place.
    entries = np.zeros((n, len(used)), order="F")
    places = np.zeros(entries.shape, np.int32, order="F")
    places += np.cumsum([0, *(len(column.features) for column in used)], dtype=np.int32)[:-1]
    locate = locator(frame.index)
    unseen = np.zeros(n, dtype=bool)
    imputed = np.zeros(n, dtype=bool)
    void = np.full(n, new and any("" not in column.levels for column in used))
    with_unseen = []
    with_imputed = []
    notes = []
    missed: dict[str, tuple[int, ...]] = {}
    for j, column in enumerate(used):
        if column.kind == "given":
            entries[:, j] = as_marks(frame[found[column.name]])
            void[:] = False
            continue
        cells = Cells(frame[found[column.name]])
        if new:
            void &= _check_holes(column, cells)
        if column.kind == "text":
            level, missed[column.name] = _level_of_each_row(column, cells, new)
            entries[:, j] = level >= 0
            places[:, j] += np.maximum(level, 0)
            unseen |= level < 0
            with_unseen += [column.name] * bool((level < 0).any())
        else:
            values = cells.days if column.kind == "date" else cells.numbers
            gaps = np.isnan(values)
            notes += _check_values(column, cells, values, locate)
            entries[:, j] = np.where(gaps, column.fill, values)
            imputed |= gaps
            with_imputed += [column.name] * bool(gaps.any())
    if void.any() and not void.all():
        warn(f"Every value is missing in {locate(np.flatnonzero(void))}. Such a row still gets an answer.")
    if with_imputed:
        notes.append(
            f"{_share(imputed)} have a missing value, replaced by the reserve's median, in "
            f"{listing(with_imputed)}."
        )
    if with_unseen:
        notes.append(
            f"{_share(unseen)} have a level unseen in the reserve, encoded as zeros, in "
            f"{listing(with_unseen)}."
        )
    X = scattered(entries, places, width, sparse=sparse)
    return X, notes, tuple(replace(c, missed=missed.get(c.name, ())) for c in columns)


def _share(rows: np.ndarray) -> str:
    return f"{rows.mean():.1%} of rows ({rows.sum():,})"


def _level_of_each_row(column: Column, cells: Cells, new: bool) -> tuple[np.ndarray, tuple[int, ...]]:
    """Each row's position among the column's levels, or -1, and the hashes of the first levels with none."""
    codes, levels = cells.levels(column.exact)
    position = {level: j for j, level in enumerate(column.levels)}
    where = f"column {column.name!r}"
    strange = [level for level in dict.fromkeys(levels) if level and level not in position]
    position |= {text: position[level] for text, level in respell(strange, column.levels, where).items()}
    unseen = [level for level in strange if level not in position]
    missed = set(column.missed)
    if new and (novel := dict.fromkeys(level for level in unseen if _hash(level) not in missed)):
        rows = np.array([level in novel for level in levels])[codes]
        warn(
            f"In {where}, {_share(rows)} have a level that the model does not know, so it is encoded "
            f"as zeros: {listing(list(novel), 5)}. The known levels are {listing(column.levels)}."
        )
    elif not new and not column.exact:
        names.warn_of_twins([*column.levels, *unseen], where)
    positions = np.array([position.get(level, -1) for level in levels], dtype=np.int64)[codes]
    return positions, tuple(sorted(map(_hash, unseen[:MAX_LEVELS])))


def _hash(level: str) -> int:
    """A saved result keeps this in place of a rare level, which could be somebody's name."""
    return zlib.crc32(level.encode(errors="surrogatepass"))


def _check_holes(column: Column, cells: Cells) -> np.ndarray:
    """Which new rows have no value here, with a warning if none has one."""
    empty = cells.series.isna().to_numpy() if column.exact else cells.missing
    # Where the training rows had holes too, a few new rows may well all have one.
    if len(empty) > _FEW_ROWS * ("" in column.levels) and empty.all():
        warn(f"Column {column.name!r} is empty in all of the new rows, so the answers make no use of it.")
    return empty


def _check_values(column: Column, cells: Cells, values: np.ndarray, locate: Locate) -> list[str]:
    name = column.name
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise ValueError(
            f"Column {name!r} has an infinite value in {locate(infinite)}. Replace it, or leave it empty."
        )
    stray = np.flatnonzero(np.isnan(values) & ~cells.missing)
    if not len(stray):
        return []
    problem = (
        f"Column {name!r} holds {column.kind}s in the reserve rows, but has other values, such as "
        f"{str(cells.series.iloc[stray[0]])[:40]!r}, in {locate(stray)}."
    )
    if not column.coded:
        raise ValueError(f"{problem} Correct them or leave them empty, or fit with drop=[{name!r}].")
    note = f"{problem} They count as missing."
    warn(f"{note} If they are categories, fit with a larger reserve= or with the dtype 'category'.")
    return [note]


def name_rows(X: Any, columns: Sequence[Column]) -> pd.DataFrame:
    rows = np.asarray(X, dtype=object)
    expected = [column.name for column in columns]
    if rows.ndim != 2 or rows.shape[1] != len(columns):
        got = f"{rows.shape[1]} columns" if rows.ndim == 2 else f"shape {rows.shape}"
        raise ValueError(
            f"X has {got}, but the model was fitted on a table of {len(columns)} columns: "
            f"{listing(expected)}. Pass a DataFrame with those columns."
        )
    return pd.DataFrame(rows, columns=expected, dtype=object)


def by_position(X: Any, features: Sequence[str], trained: Notations) -> np.ndarray:
    """A table's numbers, for a model that was fitted on an array and so knows no names but its own."""
    frame = as_frame(X, every_row=True, trained=trained)
    if is_path(X) and len(frame) > 1 and frame.iloc[-1].isna().all():
        warn("The last row is empty, and is skipped: a model that was fitted on an array fills no holes.")
        frame = frame.iloc[:-1]
    found = names.match(features, list(frame.columns))
    if len(found) == len(features):
        frame = frame[[found[name] for name in features]]
    if frame.shape[1] != len(features):
        raise ValueError(f"X has {frame.shape[1]} columns, but the model was fitted on {len(features)}.")
    return numbers_only(frame, "the model was fitted on plain numbers")


def numbers_only(frame: pd.DataFrame, reason: str) -> np.ndarray:
    """The frame's numbers as they are. `reason` says why there is no encoding for anything else."""
    X = np.empty(frame.shape)
    for j, (name, series) in enumerate(frame.items()):
        X[:, j] = Cells(series).numbers
        if len(gaps := np.flatnonzero(np.isnan(X[:, j]))):
            raise ValueError(
                f"Column {name!r} has text or NaN in {locator(frame.index)(gaps)}, but {reason}. "
                "Pass numbers only."
            )
    return as_matrix(X)
