"""The fit by expectation propagation, with the walk that suits it, and the check for a second mode."""

import math

import numpy as np

from gibbspost.models.factored import largest
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.kernels.lockstep import SmoothedWalk, walk_for
from gibbspost.sampling.leads import Leads
from gibbspost.sampling.pilot.fitters.propagation import Normal, Propagation
from gibbspost.sampling.pilot.search import FINE_FACTOR, Estimate, best_estimate
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.plan import Tuning, unit_tuning

# The probes for another mode start in opposite pairs.
_MAX_RESTART_PAIRS = 4
# Another fit is a mode that matters unless its log Z is this much lower.
_NEGLIGIBLE_NATS = 6.0
# A fit does not show how much slower a colder posterior is, or how its particles lag. So each nat that an
# error costs must improve the bound by this share.
_PRICE_OF_COLD = 0.015
# A lead's variance and curvature are held in float32, which the square of a larger feature would leave.
_MAX_FEATURE = 1e15


def fit(pilot: Pilot) -> Fitted:
    propagation = propagation_of(pilot)
    lam = pilot.goal.lam
    bound = math.nan
    if lam is None:
        best = best_lam(pilot, propagation)
        lam = best.lam
        bound = best.bound
    normal = propagation.at(lam)
    require_one_mode(pilot, propagation)
    name, tuning = walk_at(pilot, normal)
    return Fitted(lam, tuning, name, bound, max_squared_length=_longest(normal))


def _longest(normal: Normal) -> float:
    """A bridge from a sound fit is far shorter than the way from the prior."""
    return 3 + 1.5 * normal.kl


def _leads(pilot: Pilot) -> Leads:
    kernel = pilot.samplers["smoothed_walk"]
    assert isinstance(kernel, SmoothedWalk)
    return kernel.leads


def propagation_of(pilot: Pilot) -> Propagation:
    leads = _leads(pilot)
    if not leads.stakes.any():
        raise FitRefusedError("no row's loss depends on the parameters")
    if largest(leads.X) > _MAX_FEATURE:
        raise FitRefusedError("the prior's scale is too large for it")
    return Propagation(leads, pilot.target.dim, pilot.target.scale_free, pilot.samplers.placement.spread)


def walk_at(pilot: Pilot, normal: Normal) -> tuple[str, Tuning]:
    """(the sampler that moves around this fit, its first tuning)."""
    target = pilot.target
    if pilot.samplers.placement.batched:
        return "fitted_hmc", _on_accelerator(pilot, normal)
    name = walk_for(_leads(pilot), normal.lam, normal.center, normal.factor) or "smoothed_walk"
    tuning = pilot.samplers[name].init_tuning(normal.center[None], pilot.rng).at(normal.lam)
    return name, normal.as_fit(scale_free=target.scale_free).into(tuning)


def _on_accelerator(pilot: Pilot, normal: Normal) -> Tuning:
    """JAX moves all walkers by matrix products. Each row's step is smoothed over its own spread."""
    target = pilot.target
    leads = _leads(pilot)
    tuning = unit_tuning(target).at(normal.lam)
    means, variances = leads.all_moments(normal.center, normal.factor)
    spreads = np.sqrt(np.take_along_axis(variances, means.argmin(axis=1)[:, None], 1)[:, 0])
    tuning.width.ravel()[leads.places] = tuning.step * spreads
    center, factor = (part.astype(target.dtype) for part in (normal.center, normal.factor))
    return tuning._replace(center=center, factor=factor, scale=tuning.scale[:0])


def best_lam(pilot: Pilot, propagation: Propagation) -> Estimate[None]:
    search = pilot.goal.search
    target = pilot.target
    assert search is not None
    noise = np.random.default_rng(0).standard_normal((costs.min_batch(False), target.dim))

    def estimate(lam: float) -> Estimate[None]:
        pilot.report(lam)
        normal = propagation.at(lam, rough=True)
        if walk_for(propagation.leads, lam, normal.center, normal.factor) is None:
            return Estimate(lam, 0.0, math.inf, 1.0, None)  # The search then turns back.
        z = normal.center + noise @ normal.factor.T
        energy = np.zeros(len(z)) if search.risk is None else propagation.leads.energies(z)
        points = Points(z, energy, np.ones(len(z)), np.zeros(len(z), int))
        found = search.estimate(target, lam, points, normal.kl, None, normal.energy)
        return found._replace(bound=min(found.bound * (1 + _PRICE_OF_COLD * lam / search.unit(target)), 1.0))

    # From a far warmer start than this, a fit can leave a class unlearned.
    return best_estimate(search, target, estimate, search.first_lam(target), FINE_FACTOR**2)


def require_one_mode(pilot: Pilot, main: Propagation) -> None:
    """Start again from scattered points, at a lam where modes have parted, and see whether the fits meet."""
    dim = pilot.target.dim
    end = main.normal
    level = next((normal for normal in main.visited if normal.kl > dim / 2 + 5), end)
    pairs = min(int(costs.MOMENT / (16 * main.round_cost(level.lam))), _MAX_RESTART_PAIRS)
    directions = np.random.default_rng(0).standard_normal((pairs, dim))
    for direction in (*directions, *-directions):
        other = main.restarted(level, direction)
        if other.meets(level) or other.meets(end):
            continue
        if other.at(end.lam).log_z > end.log_z - _NEGLIGIBLE_NATS:
            raise FitRefusedError("other starts led to another mode")
