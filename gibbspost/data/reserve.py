"""How many examples are set aside for the prior. Only those set aside so far decide whether more are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbspost.tables.libraries import is_pandas

from .dataset import Dataset
from .sparse import Matrix


def default_reserve(m: int) -> int:
    return min(max(math.ceil(math.sqrt(m)), 10), 200, m // 2)


def extended_reserve(m: int) -> int:
    """The reserve for data whose default reserve shows text or constant columns."""
    return max(default_reserve(m), min(m // 20, 2000))


def usual_reserve(m: int, first: Callable[[int], Dataset]) -> int:
    """`first(k)` gives the rows of the first k of the `m` examples."""
    return (
        extended_reserve(m)
        if _may_have_missed_values(first(default_reserve(m)).table)
        else default_reserve(m)
    )


def grown_reserve(m: int, first: Callable[[int], Dataset]) -> int:
    """The usual reserve, doubled until its rows can set the scales, up to half of the examples."""
    size = wanted = usual_reserve(m, first)
    while size < m // 2 and not _sets_scales(first(size), wanted):
        size = min(2 * size, m // 2)
    return size


def _sets_scales(rows: Dataset, wanted: int) -> bool:
    """Whether at least half of the `wanted` examples count, and they show some spread."""
    if 2 * rows.examples < wanted:
        return False
    if rows.classes is None and (rows.y == rows.y[0]).all(axis=0).any():
        return False
    table = rows.table
    if not is_pandas(table):
        return not table.shape[1] or _varying_columns(table).any()
    return not table.shape[1] or len(table.astype(str).drop_duplicates()) > 1


def _may_have_missed_values(reserved: Any) -> bool:
    """Whether the reserved rows show text or constant columns, whose rare values they may have missed."""
    if not len(reserved):
        return True
    if not is_pandas(reserved):
        return not _varying_columns(reserved).all()
    from .fitting import shows_text_or_constants

    return shows_text_or_constants(reserved)


def _varying_columns(X: Matrix) -> Any:
    rows = np.asarray(X)
    return (rows != rows[0]).any(axis=0)
