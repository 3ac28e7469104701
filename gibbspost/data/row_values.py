"""`groups=` and `sample_weight=`: a column's name or one value a row becomes a checked vector."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gibbspost._support.messages import Locate

from .arrays import as_array
from .labels import is_missing


def _one_a_row(given: Any, name: str, rows: int) -> np.ndarray:
    # NumPy would spell a NaN among strings "nan".
    values = np.fromiter(given, object) if isinstance(given, list | tuple) else as_array(given, name)
    if values.shape != (rows,):
        raise ValueError(
            f"{name} must be a column's name, or hold one value for each of the {rows:,} rows; "
            f"got shape {values.shape}."
        )
    return values


def group_codes(given: Any, rows: int, locate: Locate) -> np.ndarray:
    """Each row's group, numbered in order of appearance, so that renaming the groups changes nothing."""
    labels = [v.strip() if isinstance(v, str) else v for v in _one_a_row(given, "groups", rows).tolist()]
    codes: dict[Any, int] = {}
    try:
        found = np.array([codes.setdefault(label, len(codes)) for label in labels], np.int64)
    except TypeError as error:
        raise ValueError("groups must hold one label a row, such as a number or a text.") from error
    if missing := [code for label, code in codes.items() if is_missing(label) or label == ""]:
        raise ValueError(
            f"The group label is missing in {locate(np.flatnonzero(np.isin(found, missing)))}. Fill it in, "
            "or remove those rows: a row that may belong to any group cannot be split or certified."
        )
    return found


def require_groups(codes: np.ndarray | None) -> None:
    if codes is not None and not codes.any():
        raise ValueError(
            "groups puts all the rows in one group, and a group counts as one example. At least two groups "
            "are needed. If the rows are independent, leave groups out."
        )


def row_weights(given: Any, rows: int, locate: Locate) -> np.ndarray | None:
    """A float64 copy, or None if all are 1. As in scikit-learn, one number stands for every row's weight."""
    is_one = isinstance(given, Real | Decimal)
    values = np.full(rows, given) if is_one else _one_a_row(given, "sample_weight", rows)
    if values.dtype.kind == "O":
        plain = (float(value) if isinstance(value, Decimal) else value for value in values)
        values = as_array([np.nan if is_missing(value) else value for value in plain], "sample_weight")
    if values.dtype.kind not in "biuf" or values.ndim != 1:
        raise ValueError("sample_weight must hold one real number for each row.")
    weights = values.astype(np.float64)
    faults = {"NaN or missing": np.isnan(weights), "infinite": np.isinf(weights), "negative": weights < 0}
    for fault, where in faults.items():
        if where.any():
            raise ValueError(
                f"sample_weight is {fault} in {locate(np.flatnonzero(where))}. "
                "Each weight must be a finite number, 0 or more."
            )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    return None if (weights == 1).all() else weights
