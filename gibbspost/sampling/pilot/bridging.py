"""Plans the bridge from a fit to the posterior, from the crossing of a few particles.

A few particles cannot show how much the energy varies at a rung. But that variance is the rate at which the
mean energy falls along the bridge, and a fall is easy to see.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Points, Sampler
from gibbspost.sampling.kernels.bridge import Bridge
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted
from gibbspost.sampling.pilot.statistics import autocorrelation, finite_mean
from gibbspost.sampling.plan import DENSE, QUARTER_TURN, Plan, Tuning

# The pilot's own rungs are closest near the fit, where the energy falls fastest.
_MIN_RUNGS = 16
_MAX_RUNGS = 128
# Moves need no force where the log weights of the fit's draws spread less than this: two in three jumps to an
# independent point are then accepted.
_NEARLY_NORMAL = 0.6
# The same limit where a move costs less than Python's overhead. One jump in three will then do.
ROUGHLY_NORMAL = 1.3
# Where the work allows, one rung adds this much to the variance of a particle's log weight.
_RUNG_VARIANCE = 0.08
# More particles stand in for rungs until one's log weight has this variance over the whole bridge.
_MAX_PARTICLE_VARIANCE = 5.0
# The variance of one chain's log Zhat at which a plan aims. It costs half as many nats of Khat.
_LOG_Z_VARIANCE = 0.1
# Above this KL, that variance may grow in proportion to KL.
_LINEAR_GROWTH_KL = 20.0
# Above this KL, it may grow as the square of KL.
_QUADRATIC_GROWTH_KL = 500.0
# From this relative ESS on, a fit's weighted draws reach the posterior in one step.
MIN_IMPORTANCE_ESS = 0.03


def allowed_variance(kl: float) -> float:
    """Of one chain's log Zhat."""
    return _LOG_Z_VARIANCE * max(kl / _LINEAR_GROWTH_KL, 1) * max(kl / _QUADRATIC_GROWTH_KL, 1)


def is_cheap(kernel: Sampler, tuning: Tuning) -> bool:
    """Whether a lone chain's move would take less time than Python needs to call it."""
    return kernel.cost(tuning) < costs.CALL_OVERHEAD / 2


class Crossing(NamedTuple):
    """What the pilot saw on the bridge to `end`, at each of its `tunings`.

    Attributes:
        energies: The particles' mean of ln(fit / posterior), up to a constant, made to fall.
        spreads: For each step between two tunings, the deviation of that energy among the particles, as a sum
            over many moves feels it. So it includes their autocorrelation.
        correlation: What a move leaves of a particle's position or energy, on average.
        points: The particles at the end, with their plain energies.
        work: The counted work of one move there.
    """

    lam: float
    end: Tuning
    tunings: list[Tuning]
    energies: np.ndarray
    spreads: np.ndarray
    correlation: float
    points: Points
    work: float

    @property
    def shares(self) -> np.ndarray:
        return np.array([float(tuning.lam) for tuning in self.tunings]) / float(self.end.lam)

    @property
    def distances(self) -> np.ndarray:
        """From the fit to each rung, in standard deviations of the log weight."""
        return np.append(0, np.cumsum(np.sqrt(np.diff(self.shares) * np.abs(np.diff(self.energies)))))

    @property
    def squared_length(self) -> float:
        """n well-placed rungs, with perfect moves, leave a log weight this variance over n."""
        return float(self.distances[-1] ** 2)

    @property
    def kl(self) -> float:
        """From thermodynamic integration. It runs high where the particles lag."""
        log_z = -float(np.trapezoid(self.energies, self.shares))
        return max(-log_z - self.lam * finite_mean(self.points.energy), 0.0)


def cross(
    kernel: Sampler, fitted: Fitted, rng: np.random.Generator, report: Callable[[float], None]
) -> Crossing:
    """Move unweighted particles from the fit to the posterior, and tune the step on the way."""
    lam = fitted.lam
    end = fitted.tuning
    bridge = Bridge(kernel, end, lam)
    affordable = 2 * costs.MOMENT / kernel.cost(end)
    particles = costs.min_batch(is_cheap(kernel, end) and kernel.on_jax)
    if kernel.target.dim > DENSE:
        particles = 2 ** int(math.log2(np.clip(affordable / _MAX_RUNGS, 4, particles)))
    particles = max(particles, 2 * kernel.lanes)
    tuning = end.at(0).without_fit()
    points = bridge.evaluate(bridge.fit.draw(rng, particles), tuning)
    spread = lam * float(points.energy.std()) if np.isfinite(points.energy).all() else math.inf
    if spread > fitted.max_spread:
        raise FitRefusedError("the posterior is too far from normal")
    rungs = int(max(min(_MIN_RUNGS * spread, affordable / particles, _MAX_RUNGS), _MIN_RUNGS))
    rungs = rungs if kernel.lanes == 1 else _MIN_RUNGS
    adapts = kernel.has_step and spread > (
        ROUGHLY_NORMAL if is_cheap(kernel, end) or kernel.lanes > 1 else _NEARLY_NORMAL
    )
    if kernel.has_step and not adapts:
        tuning = tuning.without_leapfrog()._replace(step=np.asarray(QUARTER_TURN, end.step.dtype))
        rungs = 2
    tunings = [tuning]
    energies = [points.energy]
    correlations = []
    for share in np.linspace(0, 1, 1 + rungs)[1:] ** 2:
        before = points
        tuning = tuning.at(share * lam)
        points = bridge.move(before.z, tuning, [rng])
        if adapts:
            tuning = kernel.adapt(tuning, points.z, float(points.acceptance.mean()), rng)
        tunings.append(tuning)
        energies.append(points.energy)
        correlations.append(autocorrelation(before, points, scale_free=bridge.fit.on_sphere))
        report(lam)
    # On so few rungs the step lags behind the posterior, so it gets a while to settle there.
    for _ in range(math.isqrt(rungs) * (adapts and kernel.lanes > 1)):
        points = bridge.move(points.z, tuning, [rng])
        tuning = kernel.adapt(tuning, points.z, float(points.acceptance.mean()), rng)
    if not np.isfinite(energies).any(axis=1).all():
        raise FitRefusedError("it lies where the posterior has no mass")
    falling = isotonic_regression([lam * finite_mean(values) for values in energies], increasing=False).x
    end = end.with_steps_of(tuning)
    work = kernel.cost(end, points.mean_steps)
    spreads = _long_run_spreads(lam * np.array(energies[1:], float))
    correlation = float(np.mean(correlations))
    return Crossing(lam, end, tunings, falling, spreads, correlation, kernel.evaluate(points.z, end), work)


def _long_run_spreads(energies: np.ndarray) -> np.ndarray:
    """From rungs × particles, by batch means along the rungs. It is 0 where some energy is infinite."""
    batches = np.array_split(energies, math.isqrt(len(energies)))
    with np.errstate(invalid="ignore"):
        spreads = [batch.sum(axis=0).std(ddof=1) / math.sqrt(len(batch)) for batch in batches]
    return np.repeat(np.nan_to_num(spreads), [len(batch) for batch in batches])


def plan_bridge(kernel: str, lanes: int, crossing: Crossing, run: Run, walkers: int = 1) -> Plan:
    """The variance of log Zhat falls with rungs × particles. Of the two, rungs lose less of Khat.

    Particles that move in lock-step are no fewer than the `walkers` that they must give.
    """
    correlation = min(crossing.correlation, 0.9)
    difficulty = crossing.squared_length * (1 + correlation) / (1 - correlation)
    affordable = run.settings.bridge_budget / crossing.work
    # The particles share each pass over the rows, so a few batches cost little.
    free = min(costs.MOMENT / crossing.work, 4 * costs.BATCH)
    moves = min(max(difficulty / allowed_variance(crossing.kl), free), affordable)
    rungs = max(math.ceil(min(difficulty / _RUNG_VARIANCE, moves / 2)), 2)
    particles = run.particles or int(np.clip(moves / rungs, 2, 2 * costs.BATCH))
    if lanes > 1 and not run.particles:  # Fewer would cost as much.
        particles = lanes * math.ceil(max(particles, walkers) / lanes)
        rungs = max(math.ceil(max(min(rungs, moves / particles), difficulty / _MAX_PARTICLE_VARIANCE)), 2)
    each = 1 if run.moves is None else run.moves
    # The user's particles and moves may stand in for rungs, until a rung's log weights have a variance of 1.
    rungs = min(rungs, math.ceil(max(affordable / particles / max(each, 1), crossing.distances[-1], 2)))
    # The distances are noisy, so a part of the rungs is spaced as the pilot's were.
    places = crossing.distances / max(crossing.distances[-1], 1e-300) + np.sqrt(crossing.shares)
    lams = crossing.lam * np.interp(np.linspace(0, places[-1], rungs + 1), places, crossing.shares)
    tunings = [_tuning_at(crossing, lam) for lam in lams]
    # A fall of the energy misses the slow tails that a posterior has beyond its fit. Its spread shows them.
    shares = lams / crossing.lam
    spreads = np.interp(shares[1:], crossing.shares[1:], crossing.spreads)
    variance = max(difficulty / rungs, float(((np.diff(shares) * spreads) ** 2).sum())) / particles
    # Log Zhat also runs low by up to half that variance. This adds that bias to four chains' squared error.
    variance += variance**2
    return Plan.of(
        kernel, lams, tunings, each, crossing.work, particle_count=particles, log_z_variance=variance
    )


def plan_importance(fitted: Fitted, kernel: Sampler, run: Run) -> Plan:
    """A bridge of one step. Its particles need no moves, so there can be thousands."""
    work = kernel.cost(fitted.tuning.without_leapfrog()) / 2
    needed = max(kernel.walkers / fitted.ess, min(costs.MOMENT / 4 / work, costs.BATCH**2))
    particles = run.particles or kernel.lanes * math.ceil(needed / kernel.lanes)
    tunings = [fitted.tuning.without_fit().at(lam) for lam in (0, fitted.lam)]
    plan = Plan.of(fitted.kernel, [0, fitted.lam], tunings, run.moves or 0, work, particle_count=particles)
    return replace(plan, log_z_variance=(1 / fitted.ess - 1) / particles)


def _tuning_at(crossing: Crossing, lam: float) -> Tuning:
    """Each of the pilot's steps rests on a few particles, so take the middle one of those nearby."""
    index = max(int(np.searchsorted(crossing.shares, lam / crossing.lam)), 1)
    near = sorted(crossing.tunings[max(index - 2, 1) : index + 3], key=lambda tuning: float(tuning.step))
    return near[len(near) // 2].at(lam)
