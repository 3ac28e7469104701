"""The kernel ridge fits of format 2, whose centres are training rows.

A saved `certify` result holds them. Its checkpoint does not, so they are fitted again as they were.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gibbspost.data import Rows
from gibbspost.models.base import RowMap
from gibbspost.models.families.kernel import KernelFunction
from gibbspost.models.priors.means.fourier_ridge import RIDGES, TUNING_ROWS, Ridge, best_ridge, tuned_kernel
from gibbspost.models.priors.means.held_out import misfit, signed_targets
from gibbspost.models.scaling import Scaling

_CENTRES = 2000
_BLOCK_ROWS = 2048
_JITTER = 1e-10  # Times the largest entry, it lets the normal equations be factorised where centres repeat.


@dataclass(frozen=True)
class KernelRidge(Ridge):
    """Σ_j (k(x, centre_j) + 1) weights_j. The constant in the kernel gives an intercept."""

    kernel: KernelFunction
    centres: np.ndarray
    weights: np.ndarray  # centres × outputs

    def scores(self, X: np.ndarray) -> np.ndarray:
        return np.vstack([values @ self.weights for _, values in self.values(X)])

    def values(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, max(len(X), 1), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            yield block, self.kernel.gram(X[block], self.centres) + 1

    def times(self, factor: float) -> "KernelRidge":
        """At a factor of 0 it keeps no rows."""
        kept = slice(None if factor else 0)
        return replace(self, centres=self.centres[kept], weights=factor * self.weights[kept])

    def with_rows_mapped(self, change: RowMap) -> "KernelRidge":
        return replace(self, centres=change(self.centres)) if len(self.centres) else self


def fit_on_rows(
    rows: Rows, outputs: int, scaling: Scaling, held: np.ndarray, seed: int
) -> tuple[Ridge, np.ndarray]:
    """As `fit_ridge`."""
    kernel = tuned_kernel(rows, outputs, scaling)
    if len(rows.y) > TUNING_ROWS:
        return _on_centres(kernel, rows, outputs, held)
    weights, scores = best_ridge(kernel.gram(rows.X, rows.X) + 1, rows, outputs)
    return KernelRidge(kernel, rows.X, weights), scores[held]


def _on_centres(
    kernel: KernelFunction, rows: Rows, outputs: int, held: np.ndarray
) -> tuple[KernelRidge, np.ndarray]:
    """For many rows. A fit to those that are not `held` picks the ridge, and then all rows are fitted."""
    fitting = rows.take(~held)
    tested = rows.take(held)
    chosen = np.argsort(held, kind="stable")[:_CENTRES]
    if len(fitting.y) > _CENTRES:
        chosen = np.flatnonzero(~held)[np.linspace(0, len(fitting.y) - 1, _CENTRES).astype(int)]
    basis = KernelRidge(kernel, rows.X[chosen], np.zeros((len(chosen), outputs)))
    penalty = np.vstack([values for _, values in basis.values(basis.centres)])

    def normal_equations(part: Rows) -> tuple[np.ndarray, np.ndarray]:
        left = np.zeros_like(penalty)
        right = np.zeros_like(basis.weights)
        for block, values in basis.values(part.X):
            left += values.T @ values
            right += values.T @ signed_targets(part.y[block], outputs)
        return left, right

    def solve(left: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
        matrix = left + ridge * penalty
        matrix[np.diag_indices_from(matrix)] += _JITTER * matrix.max()
        return linalg.cho_solve(linalg.cho_factor(matrix, overwrite_a=True), right)

    left, right = normal_equations(fitting)
    more_left, more_right = normal_equations(tested)
    path = replace(basis, weights=np.hstack([solve(left, right, ridge) for ridge in RIDGES[::2]]))
    tried = zip(RIDGES[::2], np.hsplit(path.scores(tested.X), len(RIDGES[::2])), strict=True)
    ridge, scores = min(tried, key=lambda pair: misfit(pair[1], tested))
    return replace(basis, weights=solve(left + more_left, right + more_right, ridge)), scores
