"""Rows that occur twice: within the data, where that shows copying, and between training and hold-out rows.

Independent draws repeat only where their distribution has atoms, as discrete data does. So a repeat counts as
a copy only if the other rows show that it could hardly be chance. What is not recognised is let through.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from .rows import Rows
from .sparse import beside

# A few copies may be true atoms, such as a default record, or come with the data: svmguide1 has 2.5%.
MATERIAL_SHARE = 0.05
# A few dozen rounded values can pass for continuous, and show fewer repeats than this.
_MIN_COPIES = 5
# A column of fewer values is taken for categories, whatever the values are.
_MANY_VALUES = 20
# Of this many gaps between continuous values, one tends to be about as many times smaller than those around
# it. On a grid that ratio is about the number of grid points to a value, and from `_UNEVEN` on, fewer than
# `MATERIAL_SHARE` of the rows would meet by chance.
_GAPS = 32
_UNEVEN = 10
# These keep the cost at a few sorts, however wide the data is.
_GLANCE_ROWS = 2000
_SORTED_COLUMNS = 4
_FALSE_ALARM = 1e-6


def row_hashes(X: np.ndarray) -> np.ndarray:
    """64 bits for each row. They are part of the saved format."""
    keys = np.frombuffer(hashlib.shake_256(b"columns").digest(8 * X.shape[1]), "<u8")
    hashes = np.empty(len(X), np.uint64)
    step = max(2**16 // max(X.shape[1], 1), 1)
    for start in range(0, len(X), step):
        words = np.add(X[start : start + step], 0.0, dtype=np.float64).view(np.uint64) ^ keys  # -0.0 is 0.0
        for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's multipliers
            words ^= words >> np.uint64(30)
            words *= np.uint64(odd)
        hashes[start : start + step] = words.sum(axis=1)
    return hashes


def _alone(values: np.ndarray) -> np.ndarray:
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions] == 1


def _off_any_grid(column: np.ndarray) -> np.ndarray:
    """Which values occur once, among neighbours that are spaced as continuous draws are."""
    fraction, exponent = np.frexp(column)
    rounded = np.ldexp(np.round(fraction, 12), exponent)  # 0.1 + 0.2 lies on the same grid as 0.3.
    values, positions, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    if len(values) < _MANY_VALUES:
        return np.zeros(len(column), bool)
    gaps = np.diff(values)
    size = min(_GAPS, len(gaps))
    # A running median follows a grid that was stretched, as by a logarithm or a power.
    around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(gaps, 4, "edge"), 9), axis=1)
    uneven = (around > _UNEVEN * gaps)[: len(gaps) // size * size].reshape(-1, size).sum(axis=1) > 0
    # The least gap bounds a regular grid's step. Where values crowd near that, they meet by chance.
    roomy = around > 3 * _UNEVEN * gaps.min()
    at = np.minimum(positions, len(gaps) - 1)
    return (counts[positions] == 1) & roomy[at] & uneven[np.minimum(at // size, len(uneven) - 1)]


def _value_counts(rows: np.ndarray) -> tuple[np.ndarray, int]:
    """(how many values each column takes on the first rows, how many rows those are)."""
    glance = np.sort(rows[:_GLANCE_ROWS], axis=0)
    return 1 + (glance[1:] != glance[:-1]).sum(axis=0), len(glance)


def _unrepeatable(rows: np.ndarray) -> np.ndarray:
    """Which of these distinct rows a fresh draw would hardly ever equal."""
    counts, glanced = _value_counts(rows)
    varied = np.argsort(-counts, kind="stable")[: (counts >= _MANY_VALUES).sum()]
    found = np.zeros(len(rows), bool)
    for column in varied[:_SORTED_COLUMNS]:
        found |= _off_any_grid(rows[:, column])
    if counts.max(initial=0) < glanced:
        # Rounded values, pixels or many flags: no column tells the rows apart, but either half of the columns
        # does. On a grid that rows share by chance, far more of them would share a half.
        flags = np.flatnonzero(counts > 1) if glanced >= _MANY_VALUES else ()
        for columns, least in ((varied, 4), (flags, 2 * _MANY_VALUES)):
            if len(columns) >= least:
                halves = _alone(row_hashes(rows[:, columns[::2]])) & _alone(
                    row_hashes(rows[:, columns[1::2]])
                )
                found |= halves & (halves.mean() > 1 - MATERIAL_SHARE)
    return found


def _marks(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class SeenRows:
    """Enough to recognise a result's training rows, in any order or subset, without keeping them.

    Attributes:
        marks: The first 32 bits of each row's hash, sorted and distinct.
        chance: An upper estimate of the chance that a fresh row equals one of them.
        total: The sum of the hashes, which names the whole set even where fresh rows would match it.
    """

    marks: np.ndarray
    chance: float
    total: int | None

    def include_some_of(self, X: np.ndarray) -> bool:
        """Whether more of the encoded rows `X` were seen than chance explains."""
        hashes = row_hashes(X)
        if int(hashes.sum()) == self.total:
            return True
        matches = int(np.isin(_marks(np.unique(hashes)), self.marks).sum())
        chance = min(self.chance + len(self.marks) / 2**32, 1.0)
        return bool(matches and bdtrc(matches - 1, len(X), chance) < _FALSE_ALARM)


def find_copies(rows: Rows, *, regression: bool) -> tuple[Rows, np.ndarray]:
    """(the rows, without repeats inside a group; which repeat an earlier one, as chance would hardly do).

    Only groups need be independent. A regression's rows may be replicates, so its target is compared too.
    """
    whole = beside(rows.X, rows.y) if regression else rows.X
    hashes = row_hashes(whole)
    if rows.groups is not None:
        pairs = np.column_stack([hashes, rows.groups.astype(np.uint64)])
        kept = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
        rows = rows.take(kept)
        whole = whole[kept]
        hashes = hashes[kept]
    _, first, original = np.unique(hashes, return_index=True, return_inverse=True)
    repeats = first[original] != np.arange(len(hashes))
    return rows, repeats & _unrepeatable(whole[first])[original] if repeats.any() else repeats


def are_material(copies: np.ndarray) -> bool:
    """Whether this mask marks enough rows to lower a bound. Of a handful of rows, two are enough."""
    least = min(_MIN_COPIES, max(len(copies) / 4, 2))
    return bool(copies.sum() >= max(MATERIAL_SHARE * len(copies), least))


def remember(X: np.ndarray, copies: np.ndarray) -> SeenRows:
    """`copies` is the mask from `find_copies`."""
    hashes = row_hashes(X)
    distinct, first, counts = np.unique(hashes, return_index=True, return_counts=True)
    # Good and Turing: a fresh row is a repeat about as often as one of these is. Copies say nothing of that.
    repeated = len(X) - len(distinct) - (int(copies.sum()) if copies.mean() >= MATERIAL_SHARE else 0)
    pairs = min(repeated, counts[counts > 1].sum() / 2)
    values, glanced = _value_counts(X[first[:_GLANCE_ROWS]])
    is_wide = glanced >= _MANY_VALUES and (values > 0.95 * glanced).sum() >= 3
    if not pairs and (is_wide or _unrepeatable(X[first[:_GLANCE_ROWS]]).mean() > 0.5):
        expected = 0.1  # Continuous rows: five matches are too many among as many fresh rows.
    else:
        expected = 2 * (pairs + 5 * math.sqrt(pairs) + 14)  # A Poisson count's upper limit at `_FALSE_ALARM`.
    total = int(hashes.sum()) if len(distinct) >= _MANY_VALUES else None
    marks, _ = np.unique(_marks(distinct), return_counts=True)  # NumPy then sorts, which beats its hashing.
    return SeenRows(marks, min(expected / len(X), 1.0), total)
