"""The search for lam among fits that are found by optimisation."""

import math
from collections.abc import Callable

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.kernels.fitted_hmc import FittedHMC
from gibbspost.sampling.pilot.search import COARSE_FACTOR, FINE_FACTOR, Estimate, best_estimate
from gibbspost.sampling.pilot.state import Fitted, Pilot
from gibbspost.sampling.pilot.statistics import finite_mean
from gibbspost.sampling.plan import Tuning
from gibbspost.sampling.seeds import Stage


def kernel_of(pilot: Pilot) -> FittedHMC:
    kernel = pilot.samplers["fitted_hmc"]
    assert isinstance(kernel, FittedHMC)
    return kernel


def own_draws(pilot: Pilot, tuning: Tuning) -> tuple[Points, float]:
    """(draws of the fit, its KL from the prior). Every lam gets the same random numbers."""
    kernel = kernel_of(pilot)
    fit = kernel.fit_of(tuning)
    count = int(np.clip(costs.MOMENT / pilot.target.size, 4, costs.BATCH))
    z = fit.draw(pilot.run.seed.rng(Stage.PILOT, Stage.SCREEN), count)
    points, log_ratios = kernel.move_between(fit, 0.0, z, tuning, [], 0)
    return points, finite_mean(log_ratios)


def searched(
    pilot: Pilot,
    fit_at: Callable[[float, Tuning | None], Tuning],
    judge: Callable[[Pilot, Tuning], tuple[Points, float]] = own_draws,
) -> Fitted:
    """The fit at the goal's lam, or the one with the best certificate.

    Args:
        fit_at: From a lam and the fit at a nearby one, if there is any, to the fit at that lam.
        judge: From a fit to points like the posterior's, and their KL from the prior.
    """
    search = pilot.goal.search
    target = pilot.target
    if search is None:
        assert pilot.goal.lam is not None
        return Fitted(pilot.goal.lam, fit_at(pilot.goal.lam, None))
    fits: list[Tuning] = []

    def estimate(lam: float) -> Estimate[Tuning]:
        pilot.report(lam)
        fits.append(fit_at(lam, min(fits, key=lambda fit: abs(math.log(fit.lam / lam)), default=None)))
        return search.estimate(target, lam, *judge(pilot, fits[-1]), fits[-1])

    factor = FINE_FACTOR**2 if target.size * target.dim < costs.HUGE else COARSE_FACTOR
    best = best_estimate(search, target, estimate, search.first_lam(target), factor)
    return Fitted(best.lam, best.found, bound=best.bound)
