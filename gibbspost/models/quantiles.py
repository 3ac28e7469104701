"""Where each column's values lie, so that `load` can try the user's functions there."""

import numpy as np

_KNOTS = 17
_ROWS = 4096  # Enough for 17 quantiles, and cheap to sort.


def rough_quantiles(X: np.ndarray) -> np.ndarray:
    """knots × columns, from the least value to the greatest. Fractions are rounded to a coarse grid."""
    rows = np.sort(X[:: max(len(X) // _ROWS, 1)], axis=0).astype(np.float64)
    knots = rows[np.linspace(0, len(rows) - 1, _KNOTS).round().astype(int)]
    knots[0] = X.min(axis=0)
    knots[-1] = X.max(axis=0)
    for column in knots.T:
        gaps = np.diff(np.unique(column))
        if gaps.size and (column % 1).any():
            places = 1 - int(np.floor(np.log10(np.median(gaps))))
            column[:] = [round(value, places) for value in column.tolist()]
    return knots


def between(knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The values at these `levels` in [0, 1), which are rows × columns."""
    below, part = np.divmod(levels * (len(knots) - 1), 1)
    low, high = (np.take_along_axis(knots, below.astype(int) + step, axis=0) for step in (0, 1))
    return low + part * (high - low)


def nearest(knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The same, on the knots themselves, for a function that takes only a discrete column's own values."""
    return np.take_along_axis(knots, (levels * len(knots)).astype(int), axis=0)
