"""Encoded rows with their targets, as they pass between layers."""

from typing import Any, NamedTuple

import numpy as np

from .sparse import Matrix


class Rows(NamedTuple):
    """Encoded, unscaled features, and class codes or real targets.

    An example is the unit that is drawn independently: a group if there are groups, and otherwise a row.

    Attributes:
        weights: What multiplies each row's loss in the energy. No measured risk uses them.
        groups: A whole number for each row, which names its group.
    """

    X: Matrix
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def signs(self) -> np.ndarray:
        """Two classes as ±1."""
        return 2.0 * self.y - 1

    @property
    def examples(self) -> int:
        return len(self.y if self.groups is None else np.unique(self.groups))

    @property
    def shares(self) -> np.ndarray:
        """Each row's part of its example: one over the size of its group."""
        return np.ones(len(self.y)) if self.groups is None else 1 / np.bincount(self.groups)[self.groups]

    @property
    def energy_weights(self) -> np.ndarray:
        """The energy is the sum of the rows' losses times these."""
        return self.shares if self.weights is None else self.shares * self.weights

    def mean(self, losses: np.ndarray) -> Any:
        """The mean loss of an example, from one loss a row along the last axis."""
        if self.groups is None:
            return losses.mean(axis=-1)
        return np.average(losses, axis=-1, weights=self.shares)

    def with_stand_ins(self) -> "Rows":
        """With a weighted row in the place of each row of weight 0, whose own loss need not be finite."""
        if self.weights is None or self.weights.all():
            return self
        source = np.where(self.weights > 0, np.arange(len(self.y)), self.weights.argmax())
        return self._replace(X=self.X[source], y=self.y[source])

    def take(self, chosen: Any) -> "Rows":
        """The rows at these positions, in this mask, or in this slice."""
        return Rows(*(None if values is None else values[chosen] for values in self))  # type: ignore[arg-type]
