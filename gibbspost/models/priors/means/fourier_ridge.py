"""Ridge regression of the classes' signs on random Fourier features of an RBF kernel.

A sum of kernels would fit as well, but its centres are training rows, which a saved result must not hold.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from gibbspost.data import Rows
from gibbspost.models.families.kernel import KernelFunction, median_gamma
from gibbspost.models.families.linear_scores import MeanFunction
from gibbspost.models.priors.means.held_out import folds_of, misfit, signed_targets
from gibbspost.models.scaling import Scaling

# Multiples of the median's gamma, from a nearly linear fit to one that is nearly the nearest neighbour's.
_GAMMA_FACTORS = (0.1, 0.3, 1.0, 3.0, 9.0)
RIDGES = 10.0 ** np.arange(-3, 2.1, 0.5)
# Each width costs an eigendecomposition, whose time is cubic in the rows. So widths are tried on this many.
TUNING_ROWS = 1000
# Each frequency gives a sine and a cosine. The kernel is then right to about 0.015.
_FREQUENCIES = 2048
_MAX_GROUP_FOLDS = 10  # Each fold costs a linear solve.
_BLOCK_ROWS = 1024  # The features of this many rows take 32 MB.


class Ridge(MeanFunction):
    @abstractmethod
    def times(self, factor: float) -> "Ridge": ...


@dataclass(frozen=True)
class FourierRidge(Ridge):
    """The weights of the cosines, the sines and a constant. With no frequencies, the constant is alone."""

    kernel: KernelFunction
    seed: int
    weights: np.ndarray  # features × outputs

    @cached_property
    def _frequencies(self) -> np.ndarray:
        """A file keeps only the seed. The old generator's stream is the same under every NumPy."""
        shape = (len(self.kernel.scaling.center), len(self.weights) // 2)
        return np.sqrt(2 * self.kernel.gamma) * np.random.RandomState(self.seed).standard_normal(shape)

    def features(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """In blocks of rows. Their products are the kernel plus 1."""
        count = self._frequencies.shape[1]
        for start in range(0, max(len(X), 1), _BLOCK_ROWS):
            angles = self.kernel.scaling.transform(X[start : start + _BLOCK_ROWS]) @ self._frequencies
            values = np.ones((len(angles), 2 * count + 1))
            np.cos(angles, out=values[:, :count])
            np.sin(angles, out=values[:, count:-1])
            values[:, :-1] /= np.sqrt(max(count, 1))
            yield values

    def scores(self, X: np.ndarray) -> np.ndarray:
        return np.vstack([values @ self.weights for values in self.features(X)])

    def times(self, factor: float) -> "FourierRidge":
        """At a factor of 0 it keeps no frequencies."""
        return replace(self, weights=factor * self.weights[0 if factor else -1 :])


def fit_ridge(
    rows: Rows, outputs: int, scaling: Scaling, held: np.ndarray, seed: int
) -> tuple[Ridge, np.ndarray]:
    """(the best fit to all rows; the scores of the `held` rows, each from a fit without its example).

    Above `TUNING_ROWS` those rows are left out all at once.
    """
    kernel = tuned_kernel(rows, outputs, scaling)
    basis = FourierRidge(kernel, seed, np.zeros((2 * _FREQUENCIES + 1, outputs)))
    if len(rows.y) > TUNING_ROWS:
        return _fit_to_many(basis, rows, held)
    features = np.vstack(list(basis.features(rows.X)))
    dual, scores = best_ridge(features @ features.T, rows, outputs)
    return replace(basis, weights=features.T @ dual), scores[held]


def tuned_kernel(rows: Rows, outputs: int, scaling: Scaling) -> KernelFunction:
    """The width at which the exact kernel scores best the rows that it was not fitted on."""
    kernel = KernelFunction("rbf", median_gamma(scaling, rows.X), 0.0, scaling)
    some = rows.take(np.linspace(0, len(rows.y) - 1, min(TUNING_ROWS, len(rows.y))).astype(int))
    gram = kernel.gram(some.X, some.X)
    best = min(_GAMMA_FACTORS, key=lambda power: misfit(best_ridge(gram**power + 1, some, outputs)[1], some))
    return replace(kernel, gamma=best * kernel.gamma)


def best_ridge(gram: np.ndarray, rows: Rows, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    folds = None if rows.groups is None else folds_of(rows, _MAX_GROUP_FOLDS)
    return min(ridge_path(gram, signed_targets(rows.y, outputs), folds), key=lambda fit: misfit(fit[1], rows))


def ridge_path(
    gram: np.ndarray, targets: np.ndarray, folds: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each ridge: (the dual weights; each row's score when its fold, or else itself, is left out).

    With H the inverse of gram + ridge I, the rows f that are left out have the residuals H_ff⁻¹ weights_f.
    """
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values, 0)
    rotated = vectors.T @ targets
    squares = vectors**2
    for ridge in RIDGES:
        inverse = 1 / (values + ridge)
        weights = vectors @ (inverse[:, None] * rotated)
        residuals = weights / (squares @ inverse)[:, None]
        for fold in () if folds is None else np.unique(folds):
            own = vectors[folds == fold]
            residuals[folds == fold] = np.linalg.solve((own * inverse) @ own.T, weights[folds == fold])
        yield weights, targets - residuals


def _fit_to_many(basis: FourierRidge, rows: Rows, held: np.ndarray) -> tuple[Ridge, np.ndarray]:
    """A fit to the rows that are not `held` picks the ridge, and then all rows are fitted."""
    tested = rows.take(held)
    path = replace(basis, weights=np.hstack(_solutions(basis, rows.take(~held), RIDGES[::2])))
    tried = zip(RIDGES[::2], np.hsplit(path.scores(tested.X), len(RIDGES[::2])), strict=True)
    ridge, scores = min(tried, key=lambda pair: misfit(pair[1], tested))
    return replace(basis, weights=_solutions(basis, rows, [ridge])[0]), scores


def _solutions(basis: FourierRidge, rows: Rows, ridges: Iterable[float]) -> list[np.ndarray]:
    """The weights at each ridge, from the smaller of the two Gram matrices."""
    width, outputs = basis.weights.shape
    targets = signed_targets(rows.y, outputs)
    if len(rows.y) < width:
        features = np.vstack(list(basis.features(rows.X)))
        gram = features @ features.T
        return [features.T @ _solve(gram, targets, ridge) for ridge in ridges]
    left = np.zeros((width, width))
    right = np.zeros((width, outputs))
    for index, values in enumerate(basis.features(rows.X)):
        left += values.T @ values
        right += values.T @ targets[index * _BLOCK_ROWS :][: len(values)]
    return [_solve(left, right, ridge) for ridge in ridges]


def _solve(matrix: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(matrix + ridge * np.eye(len(matrix)), overwrite_a=True), right)
