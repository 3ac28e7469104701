"""What `Linear`, `Stumps` and `Kernel` share as specs: a Gaussian prior on the weights of a feature map."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from gibbspost._support.limits import require_features
from gibbspost.data import Prepared
from gibbspost.models.base import ModelSpec, score_count
from gibbspost.models.factored import gram
from gibbspost.models.families.linear_scores import FeatureMap, LinearPredictor
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scaling import Scaling, fit_target_scaling


class FeatureModel(ModelSpec):
    """A model whose scores are linear in a feature map. The learners take these too."""

    @abstractmethod
    def feature_map(self, data: Prepared, basis_rows: int | None = None) -> FeatureMap:
        """The features, fitted on `data.prior_rows`.

        An exact kernel also holds every training row, or only the prior's and the split's first
        `basis_rows`. They give a basis only: the prior over functions does not depend on them.
        """

    def weight_prior(self, width: int, outputs: int = 1) -> tuple[np.ndarray, float]:
        """The prior's mean, as features × outputs, and its standard deviation."""
        return np.zeros((width, outputs)), 1.0

    def fit(self, data: Prepared, loss: Loss) -> LinearPredictor:
        outputs = score_count(data, loss)
        features = self.feature_map(data)
        width = features.transform(data.X[:1]).shape[1]
        require_features(width if data.schema.sparse else len(data.X), width)
        target = self._target_scaling(data) if data.schema.classes is None else None
        predictor = LinearPredictor(
            features, None, *self.weight_prior(width, outputs), target, keeps_lengths=loss.kind.ranks
        )
        if features.kept_rows is not None:  # They are coordinates in the span of the rows already.
            return predictor
        return replace(predictor, basis=self._basis(predictor.rows(data.X)))

    def _target_scaling(self, data: Prepared) -> Scaling:
        return fit_target_scaling(data, standardize=True, center=True)

    def _basis(self, rows: np.ndarray) -> np.ndarray:
        """Orthonormal directions that span the rows, by falling singular value.

        An isotropic prior is the same in any orthonormal basis, so this choice does not tie it to the rows.
        """
        if rows.shape[1] > len(rows):
            return np.linalg.svd(rows, full_matrices=False)[2].T
        return np.linalg.eigh(gram(rows))[1][:, ::-1].copy()
