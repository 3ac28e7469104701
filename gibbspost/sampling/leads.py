"""The 0-1 loss on linear scores, as leads: how far each row's own class is ahead of each rival.

A row is an error unless all of its leads are above 0. Each lead is linear in z, so under a normal
distribution it is normal too. Two classes have one lead a row. More have one for each class, and that over
the row's own class is infinite.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gibbspost.data.sparse import Matrix
from gibbspost.models.factored import gram, nonzero_rows, row_sum, weighted
from gibbspost.models.target import Target

# No lead counts as steadier than this, so that nothing is divided by 0.
_MIN_VARIANCE = 1e-36
# Few enough that a part's arrays stay in cache.
_LEADS_PER_PART = 1 << 14


class Leads(NamedTuple):
    """Rows along the first axis, in an order that has nothing to do with their labels.

    Attributes:
        X: rows × features, as an array or `Factored`. With two classes, each row is signed by its label.
        offsets: rows × leads: the leads at z = 0.
        stakes: What an error on each row adds to the energy.
        places: Each row's position among the target's.
        constant: The energy that no z changes.
    """

    X: Matrix
    labels: np.ndarray
    offsets: np.ndarray
    stakes: np.ndarray
    places: np.ndarray
    constant: float

    def take(self, chosen: np.ndarray | slice) -> "Leads":
        return self._replace(**{name: getattr(self, name)[chosen] for name in self._fields[:-1]})

    @property
    def parts(self) -> list[slice]:
        size = _LEADS_PER_PART // self.offsets.shape[1]
        return [slice(start, start + size) for start in range(0, max(len(self.X), 1), size)]

    def _by_class(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for label in np.unique(self.labels):
            rows = np.flatnonzero(self.labels == label)
            yield label, rows, np.asarray(self.X[rows], np.float64)

    def moments(self, center: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(the leads' means, their variances) where z is `center` + `factor` times a standard normal."""
        features = self.X.shape[1]
        classes = self.offsets.shape[1]
        if classes == 1:
            whitened = self.X @ factor.astype(np.float32)
            variances = np.einsum("ij,ij->i", whitened, whitened)[:, None]
            means = self.X @ center.astype(np.float32)[:, None]
            return means + self.offsets, np.maximum(variances, _MIN_VARIANCE)
        scores = self.X @ center.reshape(features, classes)
        means = np.take_along_axis(scores, self.labels[:, None], 1) - scores + self.offsets
        covariance = (factor @ factor.T).reshape(features, classes, features, classes)
        own = np.einsum("fkgk->fgk", covariance)
        variances = np.empty_like(means)
        for label, rows, X in self._by_class():
            across = covariance[:, label]
            of_leads = own + own[:, :, [label]] - across - across.swapaxes(0, 1)
            products = (X @ of_leads.reshape(features, -1)).reshape(len(X), features, classes)
            variances[rows] = np.einsum("if,ifk->ik", X, products)
        return means, np.maximum(variances, _MIN_VARIANCE)

    def all_moments(self, center: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, a part at a time."""
        means, variances = zip(*(self.take(part).moments(center, factor) for part in self.parts), strict=True)
        return np.concatenate(means), np.concatenate(variances)

    def energies(self, z: np.ndarray) -> np.ndarray:
        total = np.full(len(z), self.constant)
        by_feature = z.reshape(len(z), self.X.shape[1], -1).swapaxes(0, 1)
        weights = by_feature.reshape(self.X.shape[1], -1).astype(np.float32)
        for rows in map(self.take, self.parts):
            scores = (rows.X @ weights).reshape(len(rows.X), len(z), self.offsets.shape[1])
            if scores.shape[2] > 1:
                scores = np.take_along_axis(scores, rows.labels[:, None, None], 2) - scores
            total += rows.stakes @ ((scores + rows.offsets[:, None]).min(axis=2) <= 0)
        return total

    def gradients(self, rows: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """In z, of these rows' leads over these rivals."""
        X = np.asarray(self.X[rows])
        classes = self.offsets.shape[1]
        if classes == 1:
            return X
        units = np.eye(classes, dtype=np.float32)
        contrasts = units[self.labels[rows]] - units[rivals]
        return (X[:, :, None] * contrasts[:, None]).reshape(len(rows), self.X.shape[1] * classes)

    def sums(self, slopes: np.ndarray, curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(Σ slope × a, Σ curvature × a aᵀ) over the leads, where a is a lead's gradient in z."""
        features = self.X.shape[1]
        classes = self.offsets.shape[1]
        if classes == 1:
            vector = row_sum(self.X, slopes[:, 0].astype(np.float32))
            return vector, gram(self.X, curvatures[:, 0].astype(np.float32))
        vector = np.zeros((features, classes))
        matrix = np.zeros((features, classes, features, classes))
        every = np.arange(classes)
        for label, rows, X in self._by_class():
            pulls = X.T @ slopes[rows]
            vector -= pulls
            vector[:, label] += pulls.sum(axis=1)
            curved = (X[:, :, None] * curvatures[rows, None]).reshape(len(X), -1)
            blocks = (X.T @ curved).reshape(features, features, classes)
            matrix[:, every, :, every] += np.moveaxis(blocks, 2, 0)
            matrix[:, label, :, label] += blocks.sum(axis=2)
            matrix[:, label] -= blocks
            matrix[:, :, :, label] -= blocks.swapaxes(1, 2)
        return vector.ravel(), matrix.reshape(vector.size, -1)


def leads_of(target: Target) -> Leads:
    """The order is fixed, since it only decides which rows a rough fit reads."""
    order = np.random.default_rng(0).permutation(target.count)
    rows, weights = target.flat_rows(sparse=True)
    X = rows["X"].astype(np.float32, copy=False)
    labels = target.codes(rows["y"])
    offsets = rows.get("offset", np.zeros((len(X), target.outputs))).astype(np.float32)
    stakes = weights.astype(np.float64)
    constant = 0.0
    if target.stakes is not None:
        right, added = (values[labels] for values in target.stakes)
        constant = float(stakes @ right)
        stakes = stakes * added
    if target.outputs == 1:
        X = weighted(X, rows["y"].astype(np.float32))
        offsets *= rows["y"][:, None]
    else:
        offsets = np.take_along_axis(offsets, labels[:, None], 1) - offsets
        np.put_along_axis(offsets, labels[:, None], np.inf, 1)
    varies = nonzero_rows(X)
    constant += float(stakes[~varies & (offsets <= 0).any(axis=1)].sum())
    places = np.flatnonzero(target.weights)
    return Leads(X, labels, offsets, stakes.astype(np.float32), places, constant).take(order[varies[order]])
