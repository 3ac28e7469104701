"""`Kernel`: a Gaussian-process prior, through its Gram matrix or through random Fourier features."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from gibbspost._support.checks import check_count, check_number, check_option
from gibbspost._support.limits import require_features
from gibbspost.data import Prepared, require_memory
from gibbspost.models.base import Conditions, RowMap, RowsNeeded, score_count
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear import Linear
from gibbspost.models.families.linear_scores import FeatureMap, LinearPredictor
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scaling import Scaling, fit_scaling, fit_target_scaling

BROKEN_KERNEL = (
    "Rounding spoiled the kernel's Gram matrix, so the prior depends on the certified rows. Look for extreme "
    "values, such as a code for missing data, and fit again."
)
# The Gram matrix's eigendecomposition takes cubic time, so more rows than this get Fourier features.
EXACT_KERNEL_ROWS = 2000
FOURIER_FEATURES = 512
# Keeps the frequencies' random stream apart from the split's, which has the same seed.
_FOURIER_KEY = 0x464F5552
# Below this share of the largest eigenvalue, a direction of the Gram matrix is mostly rounding error.
_EIGENVALUE_FLOOR = 1e-9
# Up to this gamma |x|², expanding |x - x'|² into products costs the kernel less than 1e-11.
_NEAR_ZERO = 1e4
# Sound features reproduce the kernel far better than this, the dropped directions aside.
KERNEL_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Kernel(FeatureModel):
    """Scores drawn from a Gaussian-process prior with this kernel.

    Args:
        kernel: `"rbf"` is exp(-gamma |x - x'|²) and `"linear"` is x·x'. `"sigmoid"` is
            tanh(gamma x·x' + offset); it is not positive semi-definite, so it serves for voters only.
        gamma: For RBF the default is one over the reserve rows' median squared distance. For the sigmoid it
            is one over the number of columns.
        standardize: Scale the columns as `Linear` does.
        features: `"exact"` works with the Gram matrix, and a number asks for that many random Fourier
            features. `"auto"` is exact up to 2,000 rows and takes 512 features above that. It always takes
            them with `groups`, and for more than two classes, each of which has a process of its own.
        offset: The sigmoid's constant.

    Raises:
        ValueError: If an option is unknown or out of range.

    Examples:
        >>> gp.sample((X, y), 1.0, model=gp.Kernel(features=8), draws=10).draws["w"].shape
        (4, 10, 8)
    """

    kernel: str = "rbf"
    gamma: float | None = None
    standardize: bool = True
    _: KW_ONLY
    features: int | str = "auto"
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_option("kernel", self.kernel, ("rbf", "linear", "sigmoid"))
        if self.gamma is not None:
            name = "gamma, for the kernel to be positive semi-definite,"
            self._set(gamma=check_number(name, self.gamma, positive=True))
        if isinstance(self.features, str):
            check_option("features", self.features, ("auto", "exact"))
        else:
            self._set(features=check_count("features", self.features, 2))
        self._set(offset=check_number("offset", self.offset, signed=True))

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(reserve=self.standardize or (self.kernel == "rbf" and self.gamma is None))

    def fit(self, data: Prepared, loss: Loss) -> LinearPredictor:
        """An exact kernel adds noise to a new row's score, which is averaged over for one score alone."""
        if self.kernel != "rbf" or isinstance(self.features, int) or score_count(data, loss) == 1:
            return super().fit(data, loss)
        if self.features == "exact":
            raise ValueError(
                "an exact kernel gives one score a row, and this task needs one for each class. Use random "
                "Fourier features: Kernel(features=512), or leave features out"
            )
        return replace(self, features=FOURIER_FEATURES).fit(data, loss)

    def feature_map(self, data: Prepared, basis_rows: int | None = None) -> FeatureMap:
        self._require_columns(data)
        if self.kernel == "linear":
            return Linear(standardize=self.standardize, intercept=False).feature_map(data)
        if self.kernel == "sigmoid":
            raise ValueError(
                "the sigmoid kernel is not positive semi-definite, so it is not the covariance of any prior; "
                'use Kernel("rbf"), or use the sigmoid for voters in PBSC or MinCq'
            )
        kernel = fit_kernel(self, data.prior_rows.X)
        split = data.split
        # With groups the number of rows is data, and the certified groups' sizes must not choose the prior.
        few_rows = data.groups is None and len(data.X) <= EXACT_KERNEL_ROWS
        if self.features == "exact" or (self.features == "auto" and few_rows):
            if basis_rows is None:
                return gram_features(kernel, data.X)
            further = split.order[len(split.fit_rows) : basis_rows]
            return gram_features(kernel, np.vstack([data.prior_rows.X, data.X[further]]))
        count = FOURIER_FEATURES if isinstance(self.features, str) else self.features
        require_features(max(data.X.shape), count)  # The frequencies have a row for each column.
        rng = np.random.default_rng([_FOURIER_KEY, split.seed])
        frequencies = np.sqrt(2 * kernel.gamma) * rng.standard_normal((data.X.shape[1], count // 2))
        return FourierFeatures(kernel.scaling, frequencies)

    def _target_scaling(self, data: Prepared) -> Scaling:
        return fit_target_scaling(data, standardize=self.standardize, center=self.kernel != "linear")


@dataclass(frozen=True)
class KernelFunction:
    """A kernel with its scaling and width settled."""

    kind: str
    gamma: float
    offset: float
    scaling: Scaling

    def gram(self, X: np.ndarray, others: np.ndarray) -> np.ndarray:
        """k(x, x') for the unscaled rows x of `X` and x' of `others`."""
        require_memory(
            4 * 8 * len(X) * len(others),
            f"a Gram matrix of {len(X):,} × {len(others):,} rows",
            "use Kernel(features=512), which takes random Fourier features, or use Stumps or Linear",
        )
        left = self.scaling.transform(X)
        right = self.scaling.transform(others)
        if self.kind == "rbf":
            return np.exp(-self.gamma * _squared_distances(left, right, _NEAR_ZERO / self.gamma))
        products = left @ right.T
        return products if self.kind == "linear" else np.tanh(self.gamma * products + self.offset)


def fit_kernel(model: Kernel, rows: np.ndarray) -> KernelFunction:
    """The kernel that the reserve `rows` give."""
    scaling = fit_scaling(rows, standardize=model.standardize, center=model.kernel != "linear")
    gamma = model.gamma
    if gamma is None:
        gamma = median_gamma(scaling, rows) if model.kernel == "rbf" else 1 / max(rows.shape[1], 1)
    return KernelFunction(model.kernel, gamma, model.offset, scaling)


def median_gamma(scaling: Scaling, rows: np.ndarray) -> float:
    """One over the median squared distance of the scaled `rows`, or over the columns if all are equal."""
    from scipy.spatial.distance import pdist

    distances = pdist(scaling.transform(rows[:1000]), "sqeuclidean")
    apart = distances[(distances > 0) & np.isfinite(distances)]
    return 1 / float(np.median(apart) if apart.size else max(rows.shape[1], 1))


def _squared_distances(left: np.ndarray, right: np.ndarray, limit: float) -> np.ndarray:
    """Each entry depends on its own two rows alone, rounding included: the kernel is part of the prior.

    A matrix product is fast, but it cancels for a row whose squared length is above `limit`. Such a row is
    subtracted instead.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        own = (left**2).sum(axis=1)
        other = (right**2).sum(axis=1)
        distances = np.maximum(own[:, None] + other - 2 * left @ right.T, 0)
    far = own > limit
    far_other = other > limit
    if far.any() or far_other.any():
        from scipy.spatial.distance import cdist

        distances[far] = cdist(left[far], right, "sqeuclidean")
        distances[np.ix_(~far, far_other)] = cdist(left[~far], right[far_other], "sqeuclidean")
    return distances


@dataclass(frozen=True)
class GramFeatures(FeatureMap):
    """Coordinates of k(x, ·) in an orthonormal basis of the span of `rows`, for an RBF kernel.

    The rest of k(x, ·), of squared length `residual`, lies outside the span. A draw says nothing about that
    part, so a predictor draws it from the prior.
    """

    kernel: KernelFunction
    rows: np.ndarray
    projection: np.ndarray  # rows × rows; the columns of dropped directions are 0

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.kernel.gram(X, self.rows) @ self.projection

    def unit(self, X: np.ndarray) -> np.ndarray:
        return self.transform(X)  # k(x, x) = 1.

    def residual(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(1 - (values**2).sum(axis=1), 0)

    def for_prior(self, X: np.ndarray) -> FeatureMap:
        return self if np.array_equal(X, self.rows) else gram_features(self.kernel, X)

    def dual_weights(self, w: np.ndarray) -> np.ndarray:
        return self.projection @ w

    @property
    def kept_rows(self) -> np.ndarray:
        return self.rows

    def with_rows_mapped(self, change: RowMap) -> "GramFeatures":
        """The projection gives the distance between any two rows."""
        return replace(self, rows=change(self.rows), projection=change(self.projection))

    def conditions(self, X: np.ndarray) -> Conditions:
        return Conditions(faults=() if self.reproduces_kernel() else (BROKEN_KERNEL,))

    def reproduces_kernel(self) -> bool:
        """Whether the rows' features have length 1, and the kernel's products within each block of rows.

        They do not if the basis came from another matrix, or from one that was not positive semi-definite.
        """
        tolerance = KERNEL_TOLERANCE + _EIGENVALUE_FLOOR * len(self.rows)
        for start in range(0, len(self.rows), 512):
            block = slice(start, start + 512)
            gram = self.kernel.gram(self.rows[block], self.rows)
            values = gram @ self.projection
            if not np.abs(values @ values.T - gram[:, block]).max() <= tolerance:
                return False
        return True


def gram_features(kernel: KernelFunction, rows: np.ndarray) -> GramFeatures:
    values, vectors = np.linalg.eigh(kernel.gram(rows, rows))
    values = values[::-1]
    vectors = vectors[:, ::-1]
    kept = values > _EIGENVALUE_FLOOR * values[0]
    lengths = np.where(kept, 1 / np.sqrt(np.where(kept, values, 1)), 0)
    return GramFeatures(kernel, rows, vectors * lengths)


@dataclass(frozen=True)
class FourierFeatures(FeatureMap):
    """Random Fourier features of an RBF kernel. The frequencies come from `split_seed`, not from the rows."""

    scaling: Scaling
    frequencies: np.ndarray  # columns × half the features

    def transform(self, X: np.ndarray) -> np.ndarray:
        angles = self.scaling.transform(X) @ self.frequencies
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(angles.shape[1])

    @property
    def notes(self) -> tuple[str, ...]:
        count = 2 * self.frequencies.shape[1]
        return (f"The kernel is approximated by {count} random Fourier features, fixed by split_seed.",)
