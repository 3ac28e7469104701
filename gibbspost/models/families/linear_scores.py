"""Scores that are linear in a feature map, under an isotropic Gaussian prior on the weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbspost.data import Schema
from gibbspost.models.base import (
    Conditions,
    Draws,
    Fitted,
    LinearForm,
    Predictor,
    RowMap,
    Shapes,
    StandardNormal,
    TargetParts,
    View,
    as_batches_of_one,
    times_rows,
)
from gibbspost.models.factored import Factored, dotted, rotated
from gibbspost.models.scaling import Scaling

# A sparse product takes about twice as long for an entry as a dense one does.
_MAX_DENSITY = 0.35
_AT_ONCE = 2048
# A sparse row is its difference from the usual row. If that is so many times longer, float32 loses the score.
_MAX_CANCELLATION = 1e3


class FeatureMap(Fitted, ABC):
    """Features in NumPy float64. A map is part of the prior, so it is fitted on the prior's rows alone."""

    names: tuple[str, ...] | None = None

    @abstractmethod
    def transform(self, X: np.ndarray) -> np.ndarray: ...

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def unit(self, X: np.ndarray) -> np.ndarray:
        """The features divided by their whole length, the residual included. An all-zero row stays zero."""
        values = self.transform(X)
        size = np.abs(values).max(axis=1, keepdims=True)
        values = values / np.where(size > 0, size, 1)
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1)
        return values

    def factored(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(S, T) for which S T is `transform(X)`, and S may be sparse. T is the same for any rows."""
        values = self.transform(X)
        return values, np.eye(values.shape[1])

    def residual(self, values: np.ndarray) -> np.ndarray:
        """For each row of `values = transform(X)`, the squared length that the features leave out."""
        return np.zeros(len(values))

    def for_prior(self, X: np.ndarray) -> "FeatureMap":
        """Features of the same kernel that depend on no rows but the prior's rows `X`."""
        return self

    def dual_weights(self, w: np.ndarray) -> np.ndarray:
        """For a map that keeps rows x_j: the a_j for which the score of `w` is Σ a_j k(x_j, ·)."""
        raise NotImplementedError

    def length(self, w: np.ndarray) -> np.ndarray:
        """The length of weights (... × features), without that of a constant feature."""
        return np.linalg.norm(w, axis=-1, keepdims=True)

    def aliased(self, schema: Schema) -> list[int]:
        """The features that are dummies in a full set, or the constant that such a set adds up to."""
        return []

    def linear_form(self, w: np.ndarray) -> LinearForm | None:
        """Weights (features × scores) as a formula in the encoded columns, if they have one."""
        return None

    def in_user_units(self, w: np.ndarray, target: Scaling) -> np.ndarray:
        """Regression weights (... × features) as coefficients of the unscaled columns, if there are any."""
        return w


class MeanFunction(Fitted, ABC):
    """The mean of a prior's scores, as a function that depends on the prior's rows alone."""

    @abstractmethod
    def scores(self, X: np.ndarray) -> np.ndarray:
        """rows × outputs."""

    @property
    def notes(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class KernelMean(MeanFunction):
    """Weights on unit features: a vector, or features × classes."""

    features: FeatureMap
    weights: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.features.transform(X) @ self.weights.reshape(len(self.weights), -1)

    def with_rows_mapped(self, change: RowMap) -> "KernelMean":
        return replace(self, features=self.features.with_rows_mapped(change))


@dataclass(frozen=True)
class LinearScorer:
    outputs: int

    def __call__(self, z: Any, rows: dict[str, Any]) -> Any:
        if self.outputs > 1:
            scores = times_rows(z.reshape(len(z), -1, self.outputs), rows["X"]).swapaxes(1, 2)
        elif len(z) == 1:  # XLA's product with a vector is several times as fast as with a matrix of one row.
            scores = (z[0] @ rows["X"])[None, :, None]
        else:
            scores = (z @ rows["X"])[:, :, None]
        return as_batches_of_one(scores + rows["offset"].T if "offset" in rows else scores)


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """Scores linear in a feature map, with w = mean + scale · (basis z + prior noise outside the basis).

    Attributes:
        basis: Orthonormal columns that span the training rows, the most informative first. None for an exact
            kernel, whose features are such coordinates already.
        mean: features × outputs.
        target: For regression, the scaling of the target. None for classification, where each row is divided
            by its length instead.
        kernel_mean: A learned mean that is not a weighting of these features. It is added to the scores.
        keeps_lengths: A ranking compares the scores of different rows, so it does not divide them.
        prior_risks: If the mean was learned, the error rates that `Conditions` describes.
    """

    features: FeatureMap
    basis: np.ndarray | None
    mean: np.ndarray
    scale: float
    target: Scaling | None = None
    kernel_mean: MeanFunction | None = None
    prior_risks: tuple[float, ...] = ()
    keeps_lengths: bool = False
    is_linear = True

    @property
    def site(self) -> str:
        return "z" if self.basis is None else "w"

    @property
    def outputs(self) -> int:
        return self.mean.shape[1]

    @property
    def spans_everything(self) -> bool:
        return self.basis is None or self.basis.shape[0] == self.basis.shape[1]

    @property
    def site_shapes(self) -> Shapes:
        return {self.site: self.mean.shape[:1] if self.outputs == 1 else self.mean.shape}

    @property
    def has_fixed_draws(self) -> bool:
        return self.features.kept_rows is None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.features.names

    @property
    def notes(self) -> tuple[str, ...]:
        return (*(self.kernel_mean.notes if self.kernel_mean else ()), *self.features.notes)

    @property
    def kept_rows(self) -> np.ndarray | None:
        return self.features.kept_rows

    def with_rows_mapped(self, change: RowMap) -> "LinearPredictor":
        """A basis of fewer directions than features shows the rows' span."""
        return replace(
            self,
            features=self.features.with_rows_mapped(change),
            basis=self.basis if self.spans_everything else change(self.basis),
            kernel_mean=self.kernel_mean and self.kernel_mean.with_rows_mapped(change),
        )

    def without_span(self) -> "LinearPredictor":
        return self if self.spans_everything else replace(self, basis=np.empty((len(self.mean), 0)))

    def conditions(self, X: np.ndarray) -> Conditions:
        return self.features.conditions(X)._replace(prior_risks=self.prior_risks)

    def rows(self, X: np.ndarray) -> np.ndarray:
        is_unit = self.target is None and not self.keeps_lengths
        return self.features.unit(X) if is_unit else self.features.transform(X)

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        w = z.reshape(len(z), -1, self.outputs).transpose(0, 2, 1).reshape(len(z) * self.outputs, -1)
        if self.basis is not None and self.spans_everything:
            w = w @ self.basis.T
        elif self.basis is not None:
            noise = rng.standard_normal((len(w), len(self.basis)))
            w = noise + (w - noise @ self.basis) @ self.basis.T
        w = self.mean + self.scale * w.reshape(len(z), self.outputs, -1).transpose(0, 2, 1)
        return {self.site: w[..., 0] if self.outputs == 1 else w}

    def log_priors(self, draws: Draws) -> Draws:
        w = draws[self.site]
        return super().log_priors({self.site: (w.reshape(len(w), *self.mean.shape) - self.mean) / self.scale})

    def coordinates(self, xp: Any, w: Any) -> Any:
        """The inverse of `draws`: n × dim."""
        centred = (w.reshape(len(w), -1, self.outputs) - self.mean) / self.scale
        if self.basis is not None:
            centred = xp.moveaxis(xp.tensordot(centred, self.basis, axes=(1, 0)), -1, 1)
        return centred.reshape(len(w), -1)

    def at(self, X: np.ndarray) -> View:
        values = self.rows(X)
        matrix, offset, noise = self._in_target_units(X, values, 0.0, self.features.residual(values))
        affine = (matrix, offset[:, 0]) if self.outputs == 1 else None
        return View(lambda draws: _affine(draws[self.site], matrix, offset), noise, affine)

    def at_coordinates(self, X: np.ndarray) -> Callable[[np.random.Generator], View]:
        if self.outputs > 1:
            return super().at_coordinates(X)
        matrix, offset, noise = self.design(X)
        return lambda rng: View(lambda z: _affine(z, matrix, offset), noise, (matrix, offset[:, 0]))

    def target_parts(self, X: np.ndarray) -> TargetParts:
        matrix, offset, _ = self.design(X)
        rows = {"X": matrix, "offset": offset} if offset.any() else {"X": matrix}
        return TargetParts(StandardNormal(matrix.shape[1] * self.outputs), LinearScorer(self.outputs), rows)

    def design(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """(matrix, offset, noise): scores are matrix·z + offset, plus noise from outside the basis."""
        values = self.rows(X)
        matrix = values if self.basis is None else rotated(values, self.basis)
        outside = self.features.residual(values)
        if not self.spans_everything:
            squares = (values**2).sum(axis=1)
            outside = squares - (matrix**2).sum(axis=1)
            outside[outside < 1e-13 * squares] = 0  # Rounding error, for a row that lies in the span.
        return self._in_target_units(X, self.scale * matrix, values @ self.mean, self.scale**2 * outside)

    def sparse_design(self, X: np.ndarray) -> Factored | None:
        """A classifier's `design` matrix, if these dense rows differ from the usual one in few features."""
        from scipy import sparse

        if self.basis is None:
            return None
        some, table = self.features.factored(X[:: len(X) // _AT_ONCE + 1])
        usual = np.median(some, axis=0)
        if np.count_nonzero(some - usual) + len(some) > _MAX_DENSITY * len(some) * self.basis.shape[1]:
            return None
        blocks = []
        shortest = np.hypot.reduce(usual @ table) / _MAX_CANCELLATION
        for start in range(0, len(X), _AT_ONCE):
            rows = X[start : start + _AT_ONCE]
            entries = np.column_stack([self.features.factored(rows)[0] - usual, np.ones(len(rows))])
            lengths = np.hypot.reduce(self.features.transform(rows), axis=1, keepdims=True)
            if ((lengths > 0) & (lengths < shortest)).any():
                return None
            blocks.append(sparse.csr_array(entries / np.where(lengths > 0, lengths, np.inf)))
        table = self.scale * np.vstack([table, usual @ table]) @ self.basis
        return Factored(sparse.vstack(blocks, format="csr"), table)

    def _in_target_units(
        self, X: np.ndarray, matrix: np.ndarray, offset: np.ndarray | float, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        shift = np.zeros((len(X), self.outputs)) + offset
        if self.kernel_mean is not None:
            shift += self.kernel_mean.scores(X)
        if self.target is not None:
            unit = self.target.scale
            matrix = unit * matrix
            shift = self.target.center + unit * shift
            variance = unit**2 * variance
        return matrix, shift, np.sqrt(variance) if variance.any() else None

    def reported(self, draws: Draws) -> Draws:
        if self.target is None:
            return draws
        return {name: self.features.in_user_units(w, self.target) for name, w in draws.items()}

    def linear_form(self, draw: Draws) -> LinearForm | None:
        form = self.features.linear_form(draw[self.site].reshape(self.mean.shape))
        if form is None or self.kernel_mean is not None:
            return None
        if self.target is None:
            return form
        unit = self.target.scale
        return form._replace(slopes=unit * form.slopes, intercept=self.target.center + unit * form.intercept)

    def direction(self, draws: Draws) -> Draws:
        if self.feature_names is None:
            return {}
        return {"direction": draws[self.site] / self.features.length(draws[self.site])}

    def aliased_features(self, schema: Schema) -> list[int]:
        return self.features.aliased(schema)

    def sampled_part(self, parameters: np.ndarray) -> np.ndarray:
        if self.spans_everything:
            return parameters
        flat = self.coordinates(np, parameters.reshape(-1, parameters.shape[2]))
        return flat.reshape(*parameters.shape[:2], -1)

    def sample_sites(self) -> Any:
        import jax.numpy as jnp
        import numpyro

        mean = jnp.asarray(self.mean.reshape(self.site_shapes[self.site]), float)
        w = numpyro.sample(self.site, numpyro.distributions.Normal(mean, self.scale).to_event())
        return self.coordinates(jnp, jnp.asarray(w)[None])[0]

    def site_covariance(self, covariance: np.ndarray) -> np.ndarray:
        if self.basis is None:
            return covariance
        basis = np.kron(self.basis, np.eye(self.outputs))
        return self.scale**2 * (np.eye(len(basis)) + basis @ (covariance - np.eye(len(covariance))) @ basis.T)


def _affine(w: np.ndarray, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    if w.ndim == 3:
        by_class = dotted(w.swapaxes(1, 2), matrix)  # Rows stay innermost, which reductions need.
        if offset.any():
            by_class += offset.T
        return by_class.swapaxes(1, 2)[:, :, None]
    scores = dotted(w, matrix)
    if offset.any():
        scores += offset[:, 0]
    return scores[:, :, None]
