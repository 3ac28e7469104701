"""Targets of any kind become class codes or real numbers."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gibbspost._support.limits import MAX_CLASSES
from gibbspost._support.messages import Locate, listing, locate_rows
from gibbspost.tables.names import warn_of_twins

from .arrays import as_array

SEVERAL_COLUMNS = 'Only a loss of your own, Loss(fn, task="regression"), takes a target of several columns.'


def refuse_unlabelled(missing: np.ndarray, locate: Locate) -> None:
    if missing.any():
        where = locate(np.flatnonzero(missing))
        raise ValueError(
            f"There is no label (it is empty, NaN or marked as missing) in {where}. "
            "Fill in the labels or remove those rows."
        )


def as_vector(y: Any, locate: Locate = locate_rows, *, real: bool = False) -> np.ndarray:
    """The targets as a vector of booleans, numbers or strings, none of them missing.

    Only `real` targets may be rounded. A class that no array of numbers holds exactly becomes its text.
    """
    if y is None:
        raise ValueError("y is None: every row needs a label.")
    values = as_array(y, "y")
    if values.dtype.kind == "T" or (values.dtype.kind in "Uf" and isinstance(y, list | tuple)):
        # NumPy would spell a NaN among strings "nan", and round whole numbers that no one dtype holds.
        values = values if values.dtype.kind == "f" and not _are_long(values) else np.asarray(y, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"y must hold one label per row; got shape {values.shape}. "
            f"For one-hot labels, pass y.argmax(axis=1). {SEVERAL_COLUMNS}"
        )
    if values.dtype.kind == "O":
        refuse_unlabelled(np.array([is_missing(value) for value in values], dtype=bool), locate)
        values = _from_objects(values, real)
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8")
    elif values.dtype.kind == "V" and not values.dtype.names:  # bfloat16 and its relatives
        values = values.astype(np.float64)
    if values.dtype.kind not in "biufU":
        raise ValueError(f"Labels must be real numbers, booleans or strings, not {values.dtype}.")
    if values.dtype.kind == "U":
        refuse_unlabelled(np.char.strip(values) == "", locate)
    elif values.dtype.kind == "f":
        refuse_unlabelled(np.isnan(values), locate)
        if np.isinf(values).any():
            raise ValueError(f"The target is infinite in {locate(np.flatnonzero(np.isinf(values)))}.")
    return values


def _are_long(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers.astype(np.float64)) >= 2**53).any())


def _from_objects(values: np.ndarray, real: bool) -> np.ndarray:
    kinds = (Real, np.bool_, Decimal) if real else (Real, np.bool_)
    if all(isinstance(value, kinds) for value in values):
        numbers = np.array(values.tolist())
        if numbers.dtype.kind in "biu":
            return numbers
        if real or not _are_long(values[[isinstance(value, Integral) for value in values]]):
            return numbers.astype(np.float64) if numbers.dtype.kind == "O" else numbers
    return np.array([_text(value) for value in values])


def as_columns(y: Any) -> np.ndarray:
    """As `as_vector`, but a table, a matrix or a structured array gives rows × columns of numbers."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        columns = [y[name] for name in fields]
    elif y is not None and (values := as_array(y, "y")).ndim == 2 and values.shape[1] > 1:
        columns = list(values.T)
    else:
        return as_vector(y, real=True)
    numbers = [real_targets(as_vector(column, real=True), locate_rows) for column in columns]
    return numbers[0] if len(numbers) == 1 else np.column_stack(numbers)


def width(y: np.ndarray) -> int:
    return 1 if y.ndim == 1 else y.shape[1]


def real_targets(values: np.ndarray, locate: Locate) -> np.ndarray:
    if values.dtype.kind == "U" and len(values):
        raise ValueError(
            f"A regression target must be numeric, but it is the text {str(values[0])!r} in "
            f"{locate(np.array([0]))}. For classes, use a classification loss."
        )
    return values.astype(np.float64)


def find_classes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's code."""
    classes = np.unique(values)
    if len(classes) < 2:
        raise ValueError(
            f"The target has only one class, {listing(classes)}; classification needs at least two."
        )
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            f"The target looks continuous: it has {len(classes):,} values, such as {listing(classes, 3)}. "
            "Use a regression loss, or give the classes as integers or strings."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The target has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Check that it is the right column, merge rare classes, or use a regression loss."
        )
    if len(classes) > max(20, len(values) / 2):
        raise ValueError(
            f"The target has {len(classes):,} classes in {len(values):,} rows, so it looks continuous or "
            "like an identifier. Check that it is the right column, or use a regression loss."
        )
    if classes.dtype.kind == "U":
        warn_of_twins(classes.tolist(), "the target")
    return classes, np.searchsorted(classes, values).astype(np.int64, copy=False)


def match_classes(values: np.ndarray, classes: np.ndarray, locate: Locate) -> np.ndarray:
    """Each row's code among classes that are already known."""
    known = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.array([known.get(label, -1) for label in values.tolist()], dtype=np.int64)
    if (codes < 0).any():
        unknown = np.flatnonzero(codes < 0)
        raise ValueError(
            f"Unknown label {listing(list(dict.fromkeys(values[unknown].tolist())), 5)} in "
            f"{locate(unknown)}: the model was fitted on the classes {listing(classes)}."
        )
    return codes


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
