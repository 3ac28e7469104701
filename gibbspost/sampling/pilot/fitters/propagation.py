"""Expectation propagation (Minka, 2001) for the 0-1 loss on linear scores, damped and in parallel.

A row multiplies the prior by 1 + gain × [all of its leads are above 0], where gain = exp(lam × stake) - 1.
Each lead gets a normal *site* that stands in for that factor. With several classes, a row's leads share
its own score, so they are taken to have a correlation of one half. Nothing here is random, and nothing here
need be exact.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.leads import Leads

# A round takes this share of its step.
_DAMPING = 0.7
# It takes less if a variance would grow by more than this factor.
_MAX_WIDENING = 2.0
# On the way to a colder posterior, each round multiplies lam by this.
_LAM_GROWTH = 1.5
# Rounds end when one moves the fit by less than this KL for each parameter.
_KL_TOLERANCE = 1e-3
_MAX_ROUNDS = 12
# A lead that is more standard deviations from 0 than this has no site.
_MAX_SITE_DISTANCE = 5.0
# A fit on the sphere sees one hemisphere, so no direction's deviation may be a wider angle than this.
_MAX_TANGENT = 0.3
# Gauss-Hermite nodes, for the part that a row's leads have in common.
_QUADRATURE_NODES = 7


class Normal(NamedTuple):
    """The fit at `lam`, with its estimates of the posterior's mean energy and of its KL from the prior."""

    lam: float
    precision: np.ndarray
    center: np.ndarray
    factor: np.ndarray
    energy: float = math.nan
    kl: float = 0.0

    @property
    def log_z(self) -> float:
        return -self.kl - self.lam * self.energy

    def as_fit(self, *, scale_free: bool) -> Fit:
        """On the sphere where most directions are narrow, since their spread then grows with the radius."""
        squared = self.center @ self.center
        if scale_free and 2 * squared > len(self.center) > 1:
            across = self.factor - np.outer(self.center, self.center @ self.factor / squared)
            axes = Fit.along_axes(self.center, across).factor
            if axes[:, 0] @ axes[:, 0] < _MAX_TANGENT**2 * squared:
                return Fit(self.center, axes[:, :-1])
        return Fit.along_axes(self.center, self.factor)


class Propagation:
    """`normal` is the present fit, and `visited` has the earlier ones. `spread` is a `map` over threads."""

    def __init__(
        self, leads: Leads, dim: int, scale_free: bool, spread: Callable[..., Iterable[Any]]
    ) -> None:
        self.leads = leads
        self._scale_free = scale_free
        self._spread = spread
        self._mass = float(leads.stakes.sum(dtype=float))
        self._sites = np.zeros((2, *leads.offsets.shape), np.float32)
        self.normal = Normal(0.0, np.eye(dim), np.zeros(dim), np.eye(dim))
        self.visited: list[Normal] = []

    def at(self, lam: float, *, rough: bool = False) -> Normal:
        """The fit at `lam`, reached from the last one. A `rough` one is good enough to compare lams."""
        self._approach(lam)
        last = math.inf
        pace = _DAMPING
        for _ in range(_MAX_ROUNDS):
            if (change := self._round(lam, pace, rough=rough)) < _KL_TOLERANCE * (5 if rough else 1):
                break
            pace = pace if change < last else max(pace / 2, _DAMPING / 4)  # It overshoots.
            last = change
        self.visited.append(self.normal)
        return self.normal

    def _approach(self, lam: float) -> None:
        while (level := max(_LAM_GROWTH * self.normal.lam, 10 / self._mass)) < lam:
            self._round(level)
            self.visited.append(self.normal)

    def restarted(self, like: Normal, direction: np.ndarray) -> "Propagation":
        """From a round fit at the lam of `like`, whose centre lies as far out in this `direction`."""
        dim = len(direction)
        other = Propagation(self.leads, dim, self._scale_free, self._spread)
        variance = max(float((like.factor**2).sum()) / dim, 0.1)
        center = direction * np.linalg.norm(like.center) / np.linalg.norm(direction)
        other.normal = Normal(like.lam, np.eye(dim) / variance, center, math.sqrt(variance) * np.eye(dim))
        return other

    def meets(self, other: Normal) -> bool:
        """Whether rounds at the lam of `other` bring the centre to where its own draws lie."""
        self._approach(other.lam)
        for _ in range(2 * _MAX_ROUNDS):
            gap = self.normal.center - other.center
            if gap @ other.precision @ gap < len(gap) + 2:
                return True
            if self._round(other.lam) < _KL_TOLERANCE:
                break
        return False

    def round_cost(self, lam: float) -> float:
        count, features = self._rows(lam, rough=True).X.shape
        return costs.propagation_round(count, features, self.leads.offsets.shape[1])

    def _rows(self, lam: float, *, rough: bool) -> Leads:
        """A warm posterior is wide, so a part of the rows places it well enough.

        The best lam × mass grows as the root of the rows, and so does the part on which lams are compared.
        """
        needed = min((lam * self._mass) ** 1.7 / 2, 150 * math.sqrt(len(self.leads.X)) if rough else math.inf)
        return self.leads.take(
            slice(int(min(4000 + 25 * len(self.normal.center) + needed, len(self.leads.X))))
        )

    def _round(self, lam: float, pace: float = _DAMPING, *, rough: bool = True) -> float:
        """Update every site. Returns about the KL, for each parameter, by which a whole step would move."""
        old = self.normal
        rows = self._rows(lam, rough=rough)
        dim = len(old.center)
        weight = self._mass / float(rows.stakes.sum(dtype=float))
        sites = self._sites[:, : len(rows.X)]
        parts = rows.parts
        found = (self._spread if len(parts) > 1 else map)(
            lambda part: _matched(rows.take(part), sites[:, part], old, lam), parts
        )
        slope, curvature, energy, kl = (
            weight * np.sum(values, axis=0, dtype=float) for values in zip(*found, strict=True)
        )
        change = np.eye(dim) + curvature - old.precision
        while not _is_definite((1 - 1 / _MAX_WIDENING) * old.precision + pace * change) and pace > 1e-3:
            pace /= 2
        precision = old.precision + pace * change
        factor = linalg.lapack.dtrtri(linalg.cholesky(precision, check_finite=False))[0]
        pull = (slope - old.center) @ factor
        center = old.center + pace * factor @ pull
        if self._scale_free:  # The prior alone sets the length, whose mean square is the dimension.
            stretch = math.sqrt(dim / (center @ center + (factor**2).sum()))
            center = stretch * center
            factor = stretch * factor
            precision = precision / stretch**2
        from_prior = ((factor**2).sum() + center @ center - dim) / 2 - np.log(np.diag(factor)).sum()
        self.normal = Normal(lam, precision, center, factor, energy + rows.constant, from_prior + kl)
        shift = center - old.center
        reshaping = 1 - np.diag(old.precision) / np.diag(precision)
        return float(shift @ precision @ shift / 2 + reshaping @ reshaping / 4) / dim / pace**2


def _is_definite(matrix: np.ndarray) -> bool:
    return linalg.lapack.dpotrf(matrix)[1] == 0


def _chance_of_right(place: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(the chance that unit normal leads with these means are all above 0, its two derivatives in each)."""
    if place.shape[1] == 1:
        density = np.exp(-(place**2) / 2) / math.sqrt(2 * math.pi)
        return special.ndtr(place), density, -place * density
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    given = math.sqrt(2) * place + nodes[:, None, None]
    above = special.ndtr(given)
    right = (weights / weights.sum())[:, None, None] * above.prod(axis=2, keepdims=True)
    first = right * np.exp(-(given**2) / 2) / (math.sqrt(math.pi) * above)
    return right.sum(axis=0), first.sum(axis=0), -math.sqrt(2) * (given * first).sum(axis=0)


def _matched(rows: Leads, sites: np.ndarray, normal: Normal, lam: float) -> tuple[Any, ...]:
    """Match each lead's moments, and update its site in place: a precision, and a slope at the lead's mean.

    Returns the sites' gradient and curvature in z at the centre, the rows' mean energy, and the KL that the
    steps add to the fit's own.
    """
    means, variances = rows.moments(normal.center, normal.factor)
    distances = (means / np.sqrt(variances)).min(axis=1)
    energy = float(rows.stakes[distances <= -_MAX_SITE_DISTANCE].sum(dtype=float))
    near = np.flatnonzero(np.abs(distances) < _MAX_SITE_DISTANCE)
    old_precision, old_shift = sites[:, near].astype(np.float64)
    rows = rows.take(near)
    variances = variances[near].astype(np.float64)
    means = np.minimum(means[near], 2 * _MAX_SITE_DISTANCE * np.sqrt(variances))

    # The cavity is the fit without the lead's own site.
    cavity_variance = variances / np.maximum(1 - old_precision * variances, 0.3)
    cavity_mean = means + cavity_variance * (old_precision * means - old_shift)
    deviation = np.sqrt(cavity_variance)
    place = np.clip(cavity_mean / deviation, -_MAX_SITE_DISTANCE, 2 * _MAX_SITE_DISTANCE)
    right, first, second = _chance_of_right(place)
    rise = np.minimum(lam * rows.stakes[:, None], 30.0).astype(np.float64)
    lifted = np.expm1(rise) * right
    weight = np.expm1(rise) / (1 + lifted)
    slope = weight * first / deviation
    bend = slope**2 - weight * second / cavity_variance
    narrowing = np.maximum(1 - bend * cavity_variance, 0.3)
    precision = bend / narrowing
    shift = (slope + cavity_mean * bend) / narrowing
    sites[:] = 0
    sites[0, near] = old_precision + _DAMPING * (precision - old_precision)
    sites[1, near] = old_shift + _DAMPING * (shift - old_shift)

    chance = ((lifted + right) / (1 + lifted))[:, 0]
    of_steps = rise[:, 0] @ chance - np.log1p(lifted).sum()
    of_sites = (narrowing - 1 - np.log(narrowing) + slope**2 * cavity_variance).sum() / 2
    gradient, curvature = rows.sums(shift - precision * means, precision)
    return gradient, curvature, energy + rows.stakes @ (1 - chance), of_steps - of_sites
