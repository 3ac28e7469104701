"""Columns that number the rows, whatever they are called. In a sorted table they give the label away."""

import math

import numpy as np

_MIN_ROWS = 10
_FALSE_ALARM = 1e-6
_GLANCE_ROWS = 100  # Most columns show a fraction or a repeat within so many rows, which saves a sort.


def are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def is_counter(values: np.ndarray, *, regression: bool) -> bool:
    """Whether these are whole numbers that independent draws would hardly give.

    Such numbers go up or down by 1 in every row, or fill their range too densely to have no repeat. A
    regression's design, such as one row a year, does so too, so there a counter must start at 0 or 1.
    """
    glance = values[:_GLANCE_ROWS]
    if len(values) < _MIN_ROWS or not are_whole(glance) or len(np.unique(glance)) < len(glance):
        return False
    if not are_whole(values) or len(np.unique(values)) < len(values):
        return False
    if regression and values.min() not in (0, 1):
        return False
    expected_ties = math.comb(len(values), 2) / (np.ptp(values) + 1)
    return bool((np.abs(np.diff(values)) == 1).all() or expected_ties > -math.log(_FALSE_ALARM))


def counter_fault(column: str, remedy: str) -> str:
    return (
        f"{column} numbers the rows, which independent draws would not do. In sorted data it gives the "
        f"target away. {remedy}, or pass groups=False if the rows are independent."
    )


def array_faults(X: np.ndarray, *, regression: bool) -> tuple[str, ...]:
    """An array's columns go by position, so none can be left out."""
    glance = np.asarray(X[:_GLANCE_ROWS])
    whole = np.flatnonzero(
        (glance == np.round(glance)).all(axis=0) & (np.diff(glance, axis=0) != 0).all(axis=0)
    )
    found = (column for column in whole if is_counter(X[:, column], regression=regression))
    return tuple(counter_fault(f"Column {column} of X", "Remove it") for column in found)
