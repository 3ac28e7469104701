"""Lists and arrays of any numeric type become finite float64 matrices."""

import itertools
import os
import sys
from typing import Any, NoReturn

import numpy as np

from gibbspost._support.limits import require_memory, require_size
from gibbspost.tables.libraries import is_any_frame

from .sparse import Matrix, SparseRows, is_worth_holding_sparse

_NARROWER = (
    "Narrow it by a map that learns nothing from the rows, and map new rows in the same way: scikit-learn's "
    "SparseRandomProjection(512, density=0.01, random_state=0), or for text "
    "HashingVectorizer(n_features=2048)"
)


def require_same_order(named: dict[str, Any]) -> None:
    """Refuse pandas objects whose indexes hold the same rows in different orders."""
    pandas = sys.modules.get("pandas")
    kinds = () if pandas is None else (pandas.Series, pandas.DataFrame)
    indexes = [(name, value.index) for name, value in named.items() if isinstance(value, kinds)]
    for (first, wanted), (name, index) in itertools.product(indexes[:1], indexes[1:]):
        if len(index) == len(wanted) and not index.equals(wanted) and set(index) == set(wanted):
            raise ValueError(
                f"{name} has the index of {first} in another order, so it is unclear which rows belong "
                "together. To pair them by index, reorder it with .loc[...]. To pair them by position, pass "
                ".to_numpy()."
            )


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_table(value: Any) -> bool:
    """Whether this has named columns: a path, or a frame of any library."""
    return is_path(value) or is_any_frame(value)


def as_array(value: Any, name: str) -> np.ndarray:
    """`np.asarray`, but masked entries and uneven rows are refused by name."""
    if np.ma.is_masked(value):
        row = np.argwhere(np.ma.getmaskarray(value))[0][0]
        raise ValueError(f"{name} has a masked value in row {row}. Fill it in or remove the row.")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"The rows of {name} do not all have the same length.") from error


def as_matrix(X: Any, width: int | None = None) -> Matrix:
    """A finite float64 copy of `X`, with one row per example and, if given, `width` columns.

    A sparse matrix stays sparse where that pays.
    """
    X = X.csr if isinstance(X, SparseRows) else X
    if hasattr(X, "toarray"):
        if hasattr(X, "tocsr") and X.ndim == 2 and is_worth_holding_sparse(X.shape, X.nnz):
            return _by_entries(X, width)
        require_room_when_dense(X.shape, fitted=width is not None)
        X = X.toarray()
    raw = as_array(X, "X")
    if raw.shape == (0,):
        raw = raw.reshape(0, width or 0)
    if raw.ndim != 2:
        remedy = " Use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        if raw.ndim == 1 and isinstance(raw[0], dict):
            remedy = " For a list of records, pass pandas.DataFrame(records)."
        expected = "" if width is None else f" of {width} columns"
        raise ValueError(
            f"X must have two dimensions, one row{expected} per example; got {type(X).__name__} "
            f"of shape {raw.shape}.{remedy if raw.ndim == 1 else ''}"
        )
    _require_shape(len(raw), raw.shape[1], width)
    require_memory(9 * raw.size, f"A {len(raw):,} × {raw.shape[1]:,} matrix", "Pass fewer rows or columns")
    matrix = _to_float(raw)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        _refuse_value(matrix[row, column], row, column)
    return matrix


def _by_entries(X: Any, width: int | None) -> SparseRows:
    """Entries in one place are summed in their stored order, which rounds as SciPy's `toarray` does."""
    _require_shape(X.shape[0], X.shape[1], width)
    given = X.tocoo()
    places, shared = np.unique(given.row.astype(np.int64) * X.shape[1] + given.col, return_inverse=True)
    sums = np.zeros(len(places), given.dtype)
    np.add.at(sums, shared, given.data)
    values = _to_float(sums[sums != 0])
    rows, columns = np.divmod(places[sums != 0], X.shape[1])
    for bad in np.flatnonzero(~np.isfinite(values))[:1]:
        _refuse_value(values[bad], rows[bad], columns[bad])
    return SparseRows(values, columns, np.searchsorted(rows, np.arange(X.shape[0] + 1)), X.shape[1])


def _require_shape(rows: int, columns: int, width: int | None) -> None:
    if width is not None and columns != width:
        raise ValueError(f"X has {columns} columns, but the model was fitted on {width}.")
    require_size(rows, columns)


def _refuse_value(value: float, row: int, column: int) -> NoReturn:
    raise ValueError(
        f"X has {'NaN' if np.isnan(value) else 'an infinite value'} in row {row}, column {column} (counting "
        "from 0). Fix or remove that row. Missing values are imputed only in a DataFrame or a file."
    )


def require_room_when_dense(shape: tuple[int, ...], *, fitted: bool) -> None:
    """A fit also needs room for the model's copies. Refusing it here names the remedy for sparse rows."""
    if len(shape) != 2:
        return
    rows, columns = shape
    what = f"A sparse {rows:,} × {columns:,} matrix, made dense,"
    if fitted:
        require_memory(17 * rows * columns, what, "Pass the rows in batches")
    else:
        require_size(rows, columns, _NARROWER)
        require_memory(32 * rows * columns, what, _NARROWER)


def _to_float(raw: np.ndarray) -> np.ndarray:
    if raw.dtype.kind in "cmM" or raw.dtype.names:
        raise ValueError(f"X must hold real numbers, not {raw.dtype}.")
    try:
        return np.array(raw, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        row, column = next((at for at in np.ndindex(raw.shape) if not _is_number(raw[at])), (0, 0))
        raise ValueError(
            f"X has {str(raw[row, column])[:40]!r}, which is not a number, in row {row}, column {column} "
            "(counting from 0). Pass a DataFrame to have text encoded."
        ) from error


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True
