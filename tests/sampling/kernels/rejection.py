"""Exact draws of small 0-1 posteriors, by rejection sampling."""

import numpy as np

import gibbspost as gp
from tests.sampling.support import PLAIN, problem_of

COUNT = 30_000


class Case:
    """A posterior with an energy that is written without the package."""

    def __init__(
        self,
        rows=14,
        lam=0.8,
        classes=2,
        mean=None,
        weighted=False,
        degenerate=False,
        columns=3,
        copies=1,
        noise=0.0,
    ):
        rng = np.random.default_rng(rows + classes)
        X = rng.standard_normal((rows, columns if classes == 2 else 2))
        if copies > 1:
            X = np.repeat(X, copies, axis=0) * (1 + noise * rng.standard_normal((rows * copies, X.shape[1])))
        y = np.digitize(X[:, 0] + 0.7 * rng.standard_normal(len(X)), [0] if classes == 2 else [-0.5, 0.5])
        if degenerate:  # Equal rows, parallel rows, opposite rows, a row with both labels, and zero rows.
            X = np.concatenate([X, X[:4], 3 * X[:2], -X[4:7], X[7:8], np.zeros((2, X.shape[1]))])
            y = np.concatenate([y, y[:4], y[:2], y[4:7], (y[7:8] + 1) % classes, [0, 1]])
        self.X = X
        self.y = y
        self.lam = lam
        self.weights = rng.choice([0, 0.5, 1, 2.5], len(y)) if weighted else np.ones(len(y))
        problem = problem_of((X, y), PLAIN if mean is None else gp.Linear(False, False, prior_mean=mean))
        self.predictor, self.target = problem.setup.predictor, problem.target.reweighted(self.weights)
        self.start, self.other = self._exact(rng).reshape(2, COUNT, -1)

    def energy(self, z):
        w = self.predictor.draws(z, None)["w"]
        if w.ndim == 2:
            return (w @ (self.X * (2 * self.y - 1)[:, None]).T <= 0) @ self.weights
        scores = np.einsum("nfk,rf->nrk", w, self.X)
        own = np.eye(w.shape[2], dtype=bool)[self.y]
        return (scores[:, own] <= np.where(own, -np.inf, scores).max(axis=2)) @ self.weights

    def _exact(self, rng):
        found = []
        least = self.energy(rng.standard_normal((100_000, self.target.dim))).min()
        while sum(map(len, found)) < 2 * COUNT:
            z = rng.standard_normal((50_000, self.target.dim))
            found.append(z[np.log(rng.random(len(z))) < self.lam * (least - self.energy(z))])
        return np.concatenate(found)[: 2 * COUNT]

    def misfit(self, z):
        """The worst gap to other exact draws, in standard errors, over the energy and two moments of z."""
        a, b = (np.column_stack([self.energy(x), x, x**2, x * x[:, ::-1]]) for x in (z, self.other))
        return np.max(
            np.abs(a.mean(axis=0) - b.mean(axis=0)) / np.sqrt((a.var(axis=0) + b.var(axis=0)) / COUNT)
        )
