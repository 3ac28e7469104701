"""An adaptive SMC run from the prior, which picks the ladder and tunes each of its rungs.

The pilot needs no exactness, so it climbs on a few of many rows while they give nearly the same posterior.
n rows at lam·m/n serve until lam·m is about a tenth of n. The best lam·m grows only as the root of m, and so
does the pilot's cost.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Sampler
from gibbspost.sampling.kernels.registry import Samplers, find
from gibbspost.sampling.options import Settings
from gibbspost.sampling.pilot.moving import MAX_MOVES, Rung, Tuner
from gibbspost.sampling.pilot.search import Estimate, Goal, best_estimate
from gibbspost.sampling.pilot.statistics import finite_mean, has_modes, next_rise
from gibbspost.sampling.plan import DENSE, Tuning, unit_tuning
from gibbspost.sampling.weights import relative_ess, resample, reweight

MAX_RUNGS = 1000
# The first subsample has at least this many rows.
MIN_SUBSAMPLE = 2100
# With this many rows for each parameter, a posterior is nearly normal.
MIN_ROWS_PER_PARAMETER = 25
_SUBSAMPLE_GROWTH = 4
# A subsample serves while the log weights that lead to the next have this variance for each parameter. The
# two posteriors' means then differ by about a third of a standard deviation.
_SUBSAMPLE_VARIANCE = 0.12


class Climb(NamedTuple):
    """Unless the ladder is a fine one, the last of the `rungs` has all rows.

    Attributes:
        bound: The certificate that a search expects at the last rung.
        saw_modes: Whether the particles lay in separate clusters while they had only some of the rows.
    """

    rungs: list[Rung]
    bound: float
    saw_modes: bool


def adopted(sampler: Sampler, tuning: Tuning, rng: np.random.Generator) -> Tuning:
    """A tuning that was found on fewer rows, with a width for each of the sampler's own."""
    tuning = tuning._replace(width=unit_tuning(sampler.target, widths=sampler.on_jax).width)
    if not (sampler.follows_force and sampler.target.is_smoothed):
        return tuning
    z = tuning.center + tuning.colour(np, rng.standard_normal((costs.BATCH, sampler.target.dim)))
    adapted = sampler.adapt(tuning, z, 1.0, rng)
    return tuning._replace(width=adapted.width * (tuning.step / adapted.step))


def reweighted(last: Rung, end: float, ess: float, rng: np.random.Generator) -> Rung:
    """The next rung, no colder than `end`, with its particles resampled but not yet moved."""
    energy = last.points.energy
    rise = next_rise(energy, end - last.lam, ess)
    lam = end if rise == end - last.lam else last.lam + rise
    log_weights, gain = reweight(np.full(len(energy), -math.log(len(energy))), energy, lam - last.lam)
    points = last.points.take(resample(log_weights, rng, len(energy)))
    ess = float(relative_ess(log_weights))
    return last._replace(lam=lam, points=points, log_z=last.log_z + float(gain), ess=ess)


class Climber:
    def __init__(
        self, full: Samplers, name: str, rng: np.random.Generator, particles: int, settings: Settings
    ) -> None:
        self._target = target = full.target
        self._rng = rng
        self._settings = settings
        self._tuner = Tuner(rng)
        self._saw_modes = False
        self._next_check = 0.0
        # The sampler on each number of rows that is still to come, from the present one on.
        self._ahead = [full[name]]
        size = target.count
        order = rng.permutation(size) if size > MIN_SUBSAMPLE else np.arange(size)
        while (size := size // _SUBSAMPLE_GROWTH) >= max(MIN_SUBSAMPLE, MIN_ROWS_PER_PARAMETER * target.dim):
            self._ahead.insert(0, find(name)(target.subsampled(np.sort(order[:size])), full.placement))
        z = target.draw_prior(rng, particles)
        tuning = self._ahead[0].init_tuning(z, rng)
        self._rungs = [Rung(0.0, tuning, self._ahead[0].evaluate(z, tuning), share=self._share)]

    @property
    def _share(self) -> float:
        return self._ahead[0].target.count / self._target.count

    def climb(self, goal: Goal, report: Callable[[float], None]) -> Climb:
        rungs = self._rungs
        bound = math.nan
        end = goal.lam or 0.0
        if goal.search is not None:
            best = best_estimate(goal.search, self._target, lambda lam: self._estimate(lam, goal, report))
            if goal.search.beyond is None:
                rungs = rungs[: best.found + 1]
                bound = best.bound
            else:
                end = max(goal.search.beyond * best.lam, self._min_lam)
        while self._rungs[-1].lam < end:
            self._add_rung(end, goal, report)
        if not goal.fine:  # The chains stay at the last rung, and need a better tuning there.
            self._ahead = self._ahead[-1:]
            rungs[-1] = self._settled(rungs[-1])
        return Climb(rungs, bound, self._saw_modes)

    @property
    def _min_lam(self) -> float:
        """The lam at which a rung first moves the posterior by about a standard deviation."""
        return 1 / math.sqrt(float(self._target.weights.sum()))

    def _estimate(self, lam: float, goal: Goal, report: Callable[[float], None]) -> Estimate[int]:
        """At the first rung that reaches `lam`."""
        assert goal.search is not None
        while self._rungs[-1].lam < lam:
            self._add_rung(math.inf, goal, report)
        rung = self._rungs[-1]
        kl = -rung.log_z - rung.lam * finite_mean(rung.points.energy)
        return goal.search.estimate(self._target, rung.lam, rung.points, kl, len(self._rungs) - 1)

    def _add_rung(self, end: float, goal: Goal, report: Callable[[float], None]) -> None:
        last = self._rungs[-1]
        if len(self._rungs) > MAX_RUNGS:
            raise ValueError(
                f"the pilot stopped at its cap of {MAX_RUNGS} rungs, at lam = {last.lam:.3g}: "
                "each rung can raise lam only a little, because the loss varies so much among the "
                "particles. Lower lam, narrow the prior, or clip the loss"
            )
        if goal.fine or goal.search:
            end = min(end, max(self._settings.max_growth * last.lam, self._min_lam))
        ess = self._settings.fine_rung_ess if goal.fine else self._settings.rung_ess
        rung = self._tuner.tune_and_move(self._ahead[0], reweighted(last, end, ess, self._rng))
        self._ahead[0].check_precision(rung.tuning, rung.points.energy)
        if len(self._ahead) > 1:
            # A subsample can weigh modes wrongly, and then lose the heavier one.
            self._saw_modes = has_modes(rung.points.z, scale_free=self._target.scale_free)
            if self._saw_modes or self._needs_more_rows(rung):
                self._ahead = self._ahead[-1 if self._saw_modes else 1 :]
                rung = self._settled(rung)
        if not goal.search and self._target.dim > DENSE:  # No one will return to the earlier particles.
            self._rungs[-1] = last._replace(points=rung.points)
        self._rungs.append(rung)
        report(rung.lam)

    def _needs_more_rows(self, rung: Rung) -> bool:
        if rung.lam < self._next_check:
            return False
        sampler = self._ahead[1]
        points = rung.points.take(slice(None, None, len(rung.points.z) // costs.min_batch(sampler.on_jax)))
        gaps = sampler.evaluate(points.z, adopted(sampler, rung.tuning, self._rng)).energy - points.energy
        gaps = gaps[np.isfinite(gaps)]
        allowed = _SUBSAMPLE_VARIANCE * self._target.dim + 0.5
        excess = rung.lam**2 * gaps.var() / allowed if gaps.size else np.inf
        # The variance grows about as lam does, so there is no need to look at every rung.
        self._next_check = rung.lam * float(np.clip(1 / max(excess, 1e-9), 1.2, 4))
        return bool(excess > 1)

    def _settled(self, old: Rung) -> Rung:
        """The rung after more rounds of tuning on the present rows, with the log Z that keeps its KL."""
        sampler = self._ahead[0]
        rung = old
        if old.share < self._share:
            tuning = adopted(sampler, old.tuning, self._rng)
            points = sampler.evaluate(old.points.z, tuning)
            rung = old._replace(tuning=tuning, points=points, share=self._share)
        for _ in range(MAX_MOVES):
            rung = self._tuner.tune_and_move(sampler, rung, mix=False)
        shift = 0.0
        if old.share < rung.share:
            shift = finite_mean(old.points.energy) - finite_mean(rung.points.energy)
        return rung._replace(log_z=old.log_z + old.lam * shift, moves=old.moves)
