"""A mean that names the class of least expected cost."""

from dataclasses import dataclass

import numpy as np

from gibbspost.models.families.linear_scores import MeanFunction


@dataclass(frozen=True)
class PricedMean(MeanFunction):
    """`mean` estimates 2p - 1 for each class's chance p, and `costs` is true × predicted."""

    mean: MeanFunction
    costs: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.priced(self.mean.scores(X))

    def priced(self, scores: np.ndarray) -> np.ndarray:
        """Minus each prediction's expected regret. Under the 0-1 loss, the margins stay as they are."""
        regrets = self.costs - self.costs.min(axis=1, keepdims=True)
        each = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        gains = -(1 + each) @ regrets / (regrets.max(axis=1).mean() or 1.0)
        return np.diff(gains) / 2 if scores.shape[1] == 1 else gains

    @property
    def notes(self) -> tuple[str, ...]:
        return self.mean.notes
