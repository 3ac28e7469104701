"""Features of sparse rows. Centring or rotating would fill them, so a table does that to the weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbspost._support.limits import require_features
from gibbspost.data.sparse import Matrix


@dataclass(frozen=True, eq=False)
class Factored:
    """The matrix `entries` × `table`. Its rows are indexed as an array's are, and NumPy makes it dense.

    Attributes:
        entries: A CSR array of SciPy's, with one row for each of the matrix.
        table: An array, dense or sparse.
    """

    entries: Any
    table: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.shape[1]

    @property
    def arrays(self) -> list[np.ndarray]:
        """The numbers that a float32 sampler reads."""
        own = self.astype(np.float32)
        places = own.entries.indices.astype(np.int64), own.entries.indptr.astype(np.int64)
        return [own.entries.data, *places, _dense(own.table)]

    def __len__(self) -> int:
        return self.entries.shape[0]

    def __getitem__(self, rows: Any) -> "Factored":
        return replace(self, entries=self.entries[rows])

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        return self.entries @ (self.table @ right)

    def __rmul__(self, factor: float) -> "Factored":
        return replace(self, table=factor * self.table)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_features(*self.shape)
        return np.asarray(self.entries @ _dense(self.table), dtype)

    def astype(self, dtype: Any, *, copy: bool = True) -> "Factored":
        return Factored(self.entries.astype(dtype, copy=copy), self.table.astype(dtype, copy=copy))


def _dense(table: Any) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.toarray()


def rotated(X: Matrix, basis: np.ndarray) -> Matrix:
    return replace(X, table=X.table @ basis) if isinstance(X, Factored) else X @ basis


def dotted(weights: np.ndarray, X: Matrix) -> np.ndarray:
    """... × rows, from weights that are ... × features."""
    flat = weights.reshape(-1, weights.shape[-1])
    products = (X @ flat.T).T if isinstance(X, Factored) else flat @ X.T
    return products.reshape(*weights.shape[:-1], len(X))


def weighted(X: Matrix, weights: np.ndarray) -> Matrix:
    """Each row times its weight."""
    if not isinstance(X, Factored):
        return X * weights[:, None]
    entries = X.entries.copy()
    entries.data *= np.repeat(weights, np.diff(entries.indptr))
    return replace(X, entries=entries)


def row_sum(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Σ weight × row."""
    return weights @ X.entries @ X.table if isinstance(X, Factored) else weights @ X


def gram(X: Matrix, weights: np.ndarray | None = None) -> np.ndarray:
    """Σ weight × row rowᵀ."""
    left = X if weights is None else weighted(X, weights)
    if not isinstance(X, Factored):
        return left.T @ X
    return X.table.T @ (left.entries.T @ X.entries).toarray() @ X.table


def nonzero_rows(X: Matrix) -> np.ndarray:
    return abs(X.entries).sum(axis=1) > 0 if isinstance(X, Factored) else X.any(axis=1)


def largest(X: Matrix) -> float:
    """The size of the largest element. Of a factored matrix, within a few orders of magnitude."""
    if isinstance(X, Factored):
        return largest(X.entries.data) * largest(_dense(X.table))
    return max(float(X.max(initial=0)), -float(X.min(initial=0)))
