"""Exact Gibbs posteriors of small problems, written without the package, to test the sampler against."""

import numpy as np
from scipy.special import logsumexp


def signs(y):
    """±1, with +1 for the larger of two labels."""
    y = np.ravel(y)
    return np.where(y == np.unique(y)[-1], 1.0, -1.0)


class Arcs:
    """The 0-1 posterior of `Linear(standardize=False, intercept=False)` on two columns.

    The errors of w depend on its angle alone, and change only where w is orthogonal to a row. The prior's
    angle is uniform, so every expectation is a sum over the arcs between those angles.
    """

    def __init__(self, X, y):
        self.rows = np.asarray(X, float) * signs(y)[:, None]
        self.m = len(self.rows)
        angles = np.arctan2(self.rows[:, 1], self.rows[:, 0])
        flips = np.concatenate([angles + np.pi / 2, angles - np.pi / 2]) % (2 * np.pi)
        self.edges = np.unique(np.concatenate([[0, 2 * np.pi], flips]))
        self.errors = self.errors_of(on_circle((self.edges[:-1] + self.edges[1:]) / 2))

    def errors_of(self, w):
        """The number of errors of each w (... × 2). A tie is an error."""
        return (np.asarray(w, float) @ self.rows.T <= 0).sum(axis=-1)

    def _log_masses(self, lam):
        return np.log(np.diff(self.edges) / (2 * np.pi)) - lam * self.errors

    def log_z(self, lam):
        return float(logsumexp(self._log_masses(lam)))

    def masses(self, lam):
        """The posterior probability of each arc."""
        return np.exp(self._log_masses(lam) - self.log_z(lam))

    def risk(self, lam):
        return float(self.masses(lam) @ self.errors / self.m)

    def error_variance(self, lam):
        """The variance of the number of errors."""
        return float(self.masses(lam) @ (self.errors - self.m * self.risk(lam)) ** 2)

    def kl(self, lam):
        return -self.log_z(lam) - lam * self.m * self.risk(lam)

    def cdf(self, lam, angle):
        """The posterior probability of an angle between 0 and `angle`."""
        return np.interp(angle, self.edges, np.concatenate([[0], np.cumsum(self.masses(lam))]))

    def quantile(self, lam, level):
        return np.interp(level, self.cdf(lam, self.edges), self.edges)

    def draw(self, lam, rng, n):
        """Independent draws of w."""
        return on_circle(self.quantile(lam, rng.random(n))) * np.sqrt(rng.chisquare(2, (n, 1)))


def on_circle(angle):
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def angle_of(w):
    """In [0, 2π)."""
    return np.arctan2(w[..., 1], w[..., 0]) % (2 * np.pi)


def noisy_halfplane(m=48, flip=0.15, seed=0):
    """Gaussian rows labelled ±1 by the sign of the first column, each label flipped with chance `flip`."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, 2))
    return X, np.where(X[:, 0] > 0, 1, -1) * np.where(rng.random(m) < flip, -1, 1)


def halfplane_risk(w, flip=0.15):
    """The true risk of each w (... × 2) on the source of `noisy_halfplane`."""
    return flip + (1 - 2 * flip) * np.abs(np.arctan2(w[..., 1], w[..., 0])) / np.pi


class ManyArcs(Arcs):
    """`Arcs` for many rows, none of them zero. It counts the rows within a right angle of w."""

    def errors_of(self, w):
        angles = np.sort(angle_of(self.rows))
        angles = np.concatenate([angles - 2 * np.pi, angles, angles + 2 * np.pi])
        own = angle_of(w)
        return self.m - (np.searchsorted(angles, own + np.pi / 2) - np.searchsorted(angles, own - np.pi / 2))
