"""Coordinates in the span of a matrix's rows, where every l2-regularised optimum lies."""

import numpy as np

# Below this share of the largest eigenvalue, a direction is mostly rounding error.
_FLOOR = 1e-12


class RowSpan:
    """The principal axes of `rows`, found from the smaller of its two Gram matrices.

    Attributes:
        coordinates: The rows in an orthonormal basis of their span. Its columns are orthogonal.
        spectrum: The squared length of each of those columns.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows
        self._wide = rows.shape[1] > len(rows)
        values, vectors = np.linalg.eigh(rows @ rows.T if self._wide else rows.T @ rows)
        kept = values > _FLOOR * values.max(initial=0)
        self.spectrum = values[kept]
        self._vectors = vectors[:, kept]
        self.coordinates = self._vectors * np.sqrt(self.spectrum) if self._wide else rows @ self._vectors

    def lift(self, point: np.ndarray) -> np.ndarray:
        """The vector with these coordinates, in the space of `rows`."""
        if self._wide:
            return self._rows.T @ (self._vectors @ (point / np.sqrt(self.spectrum)))
        return self._vectors @ point
