"""Large matrices that are mostly zeros are held by their entries, whichever way the user gave them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gibbspost._support.limits import require_memory

# A smaller matrix takes under 32 MB dense, and dense products are quicker on a fuller one.
MIN_SIZE = 1 << 22
MAX_DENSITY = 0.15
# A fit holds square matrices of the columns, so a wider matrix would save little.
MAX_COLUMNS = 4096
_FOLDED_COLUMNS = 256
_BLOCK_SIZE = 1 << 17


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A float64 matrix in SciPy's CSR layout. It is indexed as an array is, and NumPy makes it dense."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    width: int

    @classmethod
    def of(cls, csr: Any) -> "SparseRows":
        return cls(csr.data, csr.indices, csr.indptr, csr.shape[1])

    @cached_property
    def csr(self) -> Any:
        from scipy import sparse

        return sparse.csr_array((self.values, self.columns, self.starts), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, chosen: Any) -> Any:
        """Some rows, or some columns of all rows. A single column is dense."""
        if isinstance(chosen, tuple) and np.ndim(chosen[1]) == 0:
            return self.csr[:, [chosen[1]]].toarray()[:, 0]
        return SparseRows.of(self.csr[chosen])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        what = f"A sparse {len(self):,} × {self.width:,} matrix, made dense for this model or loss,"
        require_memory(8 * len(self) * self.width, what, "Pass fewer rows; new ones can go in batches")
        return np.asarray(self.csr.toarray(), dtype)


# An array or `SparseRows`. Only the classifiers of `Linear` are given the second.
Matrix = Any


def is_worth_holding_sparse(shape: tuple[int, ...], entries: int) -> bool:
    """The rows must outnumber the columns, so that a full basis serves them and an intercept."""
    rows, columns = shape
    size = rows * columns
    return size >= MIN_SIZE and entries <= MAX_DENSITY * size and columns <= min(rows - 1, MAX_COLUMNS)


def held(X: Matrix, *, sparse: bool) -> Matrix:
    """`X` by its entries if it may be `sparse` and that pays, and otherwise as an array."""
    if not sparse:
        return np.asarray(X)
    if isinstance(X, np.ndarray) and is_worth_holding_sparse(X.shape, 0):
        entries = X != 0
        if is_worth_holding_sparse(X.shape, int(np.count_nonzero(entries))):
            places = np.flatnonzero(entries)
            starts = np.searchsorted(places, X.shape[1] * np.arange(len(X) + 1))
            return SparseRows(X[entries], places % X.shape[1], starts, X.shape[1])
    return X


def scattered(values: np.ndarray, columns: np.ndarray, width: int, *, sparse: bool) -> Matrix:
    """The matrix whose row i has `values[i]` in its `columns[i]`, which rise."""
    count = len(values)
    if sparse and is_worth_holding_sparse((count, width), values.size):
        entries = values != 0
        return SparseRows(
            values[entries], columns[entries], np.append(0, entries.sum(axis=1).cumsum()), width
        )
    require_memory(
        8 * count * width,
        f"Encoding {count:,} rows as {width:,} features",
        "Pass fewer rows, or leave out columns with many levels by drop=",
    )
    X = np.zeros((count, width))
    np.put_along_axis(X, columns, values, axis=1)
    return held(X, sparse=sparse)


def folded(X: Any) -> SparseRows:
    """A SciPy matrix of any width, with its columns summed into few. Equal rows stay equal."""
    from scipy import sparse

    coo = X.tocoo()
    width = min(X.shape[1], _FOLDED_COLUMNS)
    entries = np.nan_to_num(coo.data.astype(float)), (coo.row, coo.col % width)
    return SparseRows.of(sparse.csr_array(entries, shape=(X.shape[0], width)))


def beside(X: Matrix, columns: np.ndarray) -> Matrix:
    """`X` with more columns on its right."""
    if not isinstance(X, SparseRows):
        return np.column_stack([X, columns])
    from scipy import sparse

    more = sparse.csr_array(np.asarray(columns, float).reshape(len(X), -1))
    return SparseRows.of(sparse.hstack([X.csr, more], format="csr"))


def dense_blocks(X: Matrix) -> Iterator[np.ndarray]:
    """The rows in order, as contiguous arrays of about a megabyte."""
    size = max(_BLOCK_SIZE // max(X.shape[1], 1), 1)
    for start in range(0, len(X), size):
        yield np.ascontiguousarray(X[start : start + size], "<f8")


def dense_columns(X: Matrix) -> Iterator[np.ndarray]:
    if isinstance(X, np.ndarray):
        return iter(X.T)
    by_column = X.csr.T.tocsr()
    return (by_column[[column]].toarray()[0] for column in range(X.width))
