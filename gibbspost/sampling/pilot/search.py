"""Where the ladder ends: at a given lam, or where the certificate is estimated to be best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gibbspost import bounds
from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.pilot.statistics import finite_mean

Found = TypeVar("Found")
# Among lams whose bounds are within this factor of the best, the warmest is taken, since it mixes best.
_TIE_FACTOR = 1.01
# The bound is least near the lam that suits Catoni's form. The search goes this much further, for noise.
_CATONI_OVERSHOOT = 1.3
# Catoni's lam does not fit a surrogate energy, so there lam must also have grown this much to no avail.
_PATIENCE = 3.0
# The factor between two lams that are tried, where an estimate is cheap.
FINE_FACTOR = 1.1
# The same where an estimate is costly.
COARSE_FACTOR = 2.0


class Estimate(NamedTuple, Generic[Found]):
    """The certificate at `lam`, for the loss scaled to [0, 1], and what else the caller `found` there."""

    lam: float
    risk: float
    kl: float
    bound: float
    found: Found


@dataclass(frozen=True)
class Search:
    """What the pilot needs to estimate the certificate at each rung, for `lam="auto"`.

    Attributes:
        risk: The mean certified risk of some points, scaled to [0, 1]. None if that is their mean energy.
        m: The examples that the certificate counts.
        delta: The share of delta that it will get.
        beyond: The ladder goes on to this multiple of the best lam.
        surrogate: The energy is another loss than the certified one, so it says nothing of that risk.
        lam_unit: The lam at which an example weighs 1 in the exponent, as the theorems' lam of 1 does.
    """

    risk: Callable[[np.ndarray], float] | None
    m: int
    delta: float
    beyond: float | None = None
    surrogate: bool = False
    lam_unit: float = 1.0

    def unit(self, target: Target) -> float:
        """`lam_unit` for the loss as it is, not scaled to [0, 1]."""
        low, high = target.loss.value_range or (0.0, 1.0)
        return self.lam_unit / (high - low)

    def first_lam(self, target: Target) -> float:
        """Catoni's lam is about the root of KL / m, and KL a few times the dimension."""
        return self.unit(target) * min(math.sqrt(target.dim / self.m), 0.5)

    def estimate(
        self, target: Target, lam: float, points: Points, kl: float, found: Found, energy: float | None = None
    ) -> Estimate[Found]:
        """The risk is the mean `energy`, by default the points', corrected by the certified risk of a few."""
        low, high = target.loss.value_range or (0.0, 1.0)
        mass = float(target.weights.sum(dtype=float))
        risks = (points.energy / mass - low) / (high - low)
        risk = finite_mean(risks) if energy is None else (energy / mass - low) / (high - low)
        if self.risk is not None:
            some = slice(None, None, max(len(risks) // costs.min_batch(self.surrogate), 1))
            certified = self.risk(points.z[some].astype(np.float64))
            risk = certified if self.surrogate else risk + certified - finite_mean(risks[some])
        risk = min(max(risk, 0.0), 1.0)
        return Estimate(lam, risk, max(kl, 0.0), bounds.seeger(risk, max(kl, 0.0), self.m, self.delta), found)


@dataclass(frozen=True)
class Goal:
    """Where the ladder ends: at `lam`, or where the `search` finds the best certificate.

    A `fine` ladder has closer rungs, for log Z's sake, and never grows by more than half in one of them, as
    thermodynamic integration needs. It is read at the lams that are `reported` for its end. One that is
    `from_prior` must give a tuning that serves points which another run found.
    """

    lam: float | None
    search: Search | None = None
    fine: bool = False
    from_prior: bool = False
    reported: Callable[[float], np.ndarray] | None = None


def best_estimate(
    search: Search,
    target: Target,
    estimate: Callable[[float], Estimate[Found]],
    first: float = 0.0,
    factor: float = FINE_FACTOR,
) -> Estimate[Found]:
    """Raise lam from `first` until a colder one cannot give a better bound, and lower it while that helps.

    `estimate(lam)` may answer for a higher lam than it was asked for.
    """
    unit = search.unit(target)
    tried = [estimate(first)]
    while not _is_past_best(search, tried, unit):
        tried.append(estimate(factor * tried[-1].lam or math.ulp(0)))
    while _best(tried) is tried[0] and tried[0].lam > unit / math.sqrt(search.m):
        tried.insert(0, estimate(tried[0].lam / factor))
    return _best(tried)


def _best(tried: list[Estimate[Found]]) -> Estimate[Found]:
    least = min(each.bound for each in tried)
    return next(each for each in tried if each.bound <= _TIE_FACTOR * least)


def _is_past_best(search: Search, tried: list[Estimate[Found]], unit: float) -> bool:
    lam, risk, kl, bound, _ = tried[-1]
    # KL only grows with lam, so one whose KL alone costs as much as the best bound ends the search.
    best = min(each.bound for each in tried)
    if not risk > 0 or _TIE_FACTOR * bounds.seeger(0.0, kl, search.m, search.delta) >= best:
        return True
    odds = min(bound, 1 - 1e-9) * (1 - risk) / (risk * max(1 - bound, 1e-9))
    if lam / unit <= _CATONI_OVERSHOOT * math.log(max(odds, 1.0)) + 1e-9 * (odds <= 1):
        return False
    return not search.surrogate or lam >= _PATIENCE * _best(tried).lam
