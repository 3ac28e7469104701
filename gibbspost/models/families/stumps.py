"""`Stumps`: a linear model on decision stumps."""

import math
from dataclasses import dataclass

import numpy as np

from gibbspost._support.checks import check_count
from gibbspost._support.limits import require_features
from gibbspost.data import Prepared
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear_scores import FeatureMap


@dataclass(frozen=True)
class Stumps(FeatureModel):
    """A linear model under the prior N(0, I) on decision stumps, with no intercept.

    Each column gets `per_feature` thresholds, evenly spaced inside the reserve rows' range. A stump gives +1
    above its threshold and -1 otherwise.

    Raises:
        ValueError: If `per_feature` is not a positive whole number.

    Examples:
        >>> gp.sample((X, y), 1.0, model=gp.Stumps(3), draws=10).draws["w"].shape
        (4, 10, 6)
    """

    per_feature: int = 10

    def __post_init__(self) -> None:
        self._set(per_feature=check_count("per_feature", self.per_feature, 1))

    def feature_map(self, data: Prepared, basis_rows: int | None = None) -> "StumpFeatures":
        self._require_columns(data)
        require_features(len(data.X), data.X.shape[1] * self.per_feature)
        rows = data.prior_rows.X
        low = rows.min(axis=0)
        high = rows.max(axis=0)
        steps = np.arange(1, self.per_feature + 1) / (self.per_feature + 1)
        thresholds = low[:, None] + steps * (high - low)[:, None]
        labels = (
            f"{name}>{cut:.6g} [{j + 1}]"
            for name, cuts in zip(data.schema.names, thresholds, strict=True)
            for j, cut in enumerate(cuts)
        )
        return StumpFeatures(thresholds, high > low, tuple(labels))

    def _basis(self, rows: np.ndarray) -> np.ndarray:
        """Without the null directions of the votes. Stumps on a column of few values have many.

        Votes are all of one size, so a singular value this small is rounding error, which need not be so for
        real features. The rank is rounded up, so that similar data share compiled code.
        """
        basis = super()._basis(rows)
        squares = ((rows @ basis) ** 2).sum(axis=0)
        rank = int((squares >= 1e-12 * squares[0]).sum())
        return basis[:, : 16 * math.ceil(rank / 16)].copy()


@dataclass(frozen=True)
class StumpFeatures(FeatureMap):
    """±1 stumps. Those of a constant column are masked to 0, so that the width never depends on the rows."""

    thresholds: np.ndarray  # columns × per_feature
    active: np.ndarray  # one flag a column
    names: tuple[str, ...]

    def transform(self, X: np.ndarray) -> np.ndarray:
        signs = np.where(X[:, :, None] > self.thresholds, 1.0, -1.0) * self.active[:, None]
        return signs.reshape(len(X), self.thresholds.size)

    def factored(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's value lies in one bin, whose score is a prefix sum of the stumps' weights."""
        each = self.thresholds.shape[1]
        bins = (X[:, :, None] > self.thresholds).sum(axis=2, keepdims=True) == np.arange(each + 1)
        signs = np.where(np.arange(each + 1)[:, None] > np.arange(each), 1.0, -1.0)
        return bins.reshape(len(X), -1).astype(float), np.kron(np.diag(self.active), signs)
