"""The pilot's last job: run short chains from its particles, and preset the draws' sampler and thinning."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gibbspost.sampling import costs, mixing
from gibbspost.sampling.kernels.base import Draws, Sampler
from gibbspost.sampling.kernels.bridge import AroundFit
from gibbspost.sampling.kernels.registry import TEMPERED, Samplers, Temperable
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot import tempering
from gibbspost.sampling.pilot.routes import Route
from gibbspost.sampling.pilot.state import FitRefusedError, Path
from gibbspost.sampling.pilot.statistics import directions
from gibbspost.sampling.plan import Plan, Tuning
from gibbspost.sampling.seeds import Stage

# The trial chains and their length, which together cost under a tenth of the default draws.
_TRIAL_CHAINS = 8
_TRIAL_DRAWS = 40
# They can measure an autocorrelation time of up to this share of their length, and more chains a longer one.
_MAX_RESOLVED_SHARE = 0.15
# How correlated successive draws may be. The limit on the coordinates is looser, since nearly the worst of
# many noisy estimates runs high. Walks in lock-step have far more trial chains, and get the stricter one.
_MAX_ENERGY_CORRELATION = 0.4
_MAX_COORDINATE_CORRELATION = 0.5
# Among more parameters than this, R-hat's own noise passes 1.01 somewhere unless the ESS is higher still.
_MANY_PARAMETERS = 64
# More thinning than this is slow. Other candidates then enter the race, and a sampler on JAX gets no more.
_SLOW_THINNING = 24
# A wider walk is a sign of wells that the fit does not cover. Where tempering can serve, the fit is then
# refused. Sound fits spilled by up to 1.4 in our benchmarks.
_MAX_SPILL = 1.5
# A slower walk is a sign of the same.
_MAX_WALK_THINNING = 11
# How far a short trial may be off. Draws get up to this many times the thinning that it suggests if they are
# cheap, or if they are tempered and stick in wells that it missed. A sampler that needs this many times the
# cap on thinning cannot mix.
_SAFETY_FACTOR = 3
# On a cold posterior a chain's particles lag, so a few long walks leave less of that bias.
_TEMPERED_WALKERS = 2
# Two shortenings leave a sixth of the step. A posterior that still diverges needs another form.
_MAX_SHORTENINGS = 2


class _Entrant(NamedTuple):
    """`thinning` is a guess from below unless it is `resolved`. `work` is that of one transition.

    `spill` is the trial draws' mean variance over that of the fit around which they walked.
    """

    name: str
    sampler: Sampler
    tuning: Tuning
    work: float = 0.0
    thinning: int = 1
    resolved: bool = False
    spill: float = 1.0

    @property
    def is_tempered(self) -> bool:
        return self.name.startswith(TEMPERED)

    @property
    def needed(self) -> int:
        """Beyond the fit a walk is slower than a short trial shows."""
        factor = _SAFETY_FACTOR if self.is_tempered else np.clip(self.spill, 1, _SAFETY_FACTOR)
        return round(self.thinning * factor)


def race(
    route: Route, path: Path, samplers: Samplers, run: Run, group: int, spread: Callable[..., Iterable[Any]]
) -> Plan:
    """The path's plan with the draws' settings. The route's first entrant makes them unless it is slow.

    `group` is the number of chains that move in one call, and `spread` a `map` over threads.
    """
    trials = _Trials(path, samplers, run, group, spread)
    names = route.entrants(path.plan.sampler)
    first = trials.of(names[0])
    for winner in first:
        if winner.sampler.lanes > 1 and route.can_fall_back:
            _require_good_fit(winner)
        if winner.thinning > _SLOW_THINNING and (winner.sampler.on_jax or not winner.resolved):
            others = [trials.of(name) for name in names[1:] if len(path.rungs) > 1]
            winner = _cheapest([winner, *map(next, others)], [first, *others])
            break
    plan = path.plan
    name = winner.name.removeprefix(TEMPERED)
    if path.rungs:
        plan = plan.drawing_with(name, winner.tuning, winner.work)
    winner.sampler.check_precision(winner.tuning.at(plan.lams[-1]), path.points.energy)
    climbed = sum(len(rung.points.z) * rung.moves * rung.work + costs.CALL_OVERHEAD for rung in path.rungs)
    spent = run.particles_under(plan) * plan.annealing_work + (
        climbed / 2 if path.rungs else costs.MOMENT / (1 if winner.sampler.on_jax else 4)
    )
    cheap = min(int(0.7 * spent / run.draws / winner.work), _SAFETY_FACTOR * winner.thinning)
    minimum = 1 + (samplers.target.dim > _MANY_PARAMETERS)
    cap = trials.max_thinning(winner)
    # Where even the most thinning would fall far short, it would only delay the same verdict.
    thinning = max(winner.needed, minimum, cheap) if winner.thinning <= _SAFETY_FACTOR * cap else minimum
    levels = winner.sampler.levels if winner.is_tempered and isinstance(winner.sampler, Temperable) else None
    walkers = winner.sampler.walkers if levels is None else _TEMPERED_WALKERS
    return replace(plan, thinning=min(thinning, cap), walkers=walkers, levels=levels)


@dataclass(frozen=True)
class _Trials:
    """The pilot's particles may all lie in one well, where any move looks quick. So once tempered chains have
    left it, later trials start from their ends, which `dispersed` keeps.
    """

    path: Path
    samplers: Samplers
    run: Run
    group: int
    spread: Callable[..., Iterable[Any]]
    dispersed: list[np.ndarray] = field(default_factory=list)

    @property
    def _length(self) -> int:
        """A short run gets shorter trials."""
        return int(np.clip(self.run.draws // 2, _TRIAL_DRAWS // 4, _TRIAL_DRAWS))

    def max_thinning(self, entrant: _Entrant) -> int:
        sampler = entrant.sampler
        if not sampler.on_jax:
            budget = min(costs.DRAW_BUDGET_PER_ROW * sampler.target.count, costs.DRAW_BUDGET)
            # Slow walks in lock-step are kept only where no other move could serve, so they may take more.
            return max(int(budget * (1 if sampler.lanes == 1 else _SAFETY_FACTOR) / entrant.work), 1)
        if not isinstance(sampler, AroundFit):
            return _SLOW_THINNING
        affordable = costs.CHAIN_BUDGET / max(self.run.draws, 100) / sampler.cost(entrant.tuning)
        return int(np.clip(affordable, 1, _SLOW_THINNING))

    def of(self, name: str) -> Iterator[_Entrant]:
        """The entrant untried, and then as trials with more and more thinning show it."""
        entrant = self._entered(name)
        yield entrant
        if entrant.sampler.on_jax and self.max_thinning(entrant) == 1:
            return
        entrant, trial = self._without_divergences(entrant)
        stride = 1
        while True:
            energy, coordinates = _autocorrelation_times(trial, self.samplers.target.scale_free)
            allowed = _MAX_COORDINATE_CORRELATION if entrant.sampler.lanes == 1 else _MAX_ENERGY_CORRELATION
            needed = stride * max(_lag(energy, _MAX_ENERGY_CORRELATION), _lag(coordinates, allowed))
            entrant = entrant._replace(
                work=_work(entrant, None if trial.steps is None else float(trial.steps.mean()) / stride),
                thinning=max(math.ceil(needed), 1),
                spill=_spill(entrant, trial),
                resolved=max(energy, coordinates)
                <= _MAX_RESOLVED_SHARE * trial.energy.shape[1] * (len(trial.energy) / _TRIAL_CHAINS) ** 0.5,
            )
            yield entrant
            cap = self.max_thinning(entrant)
            limit = min(cap, self.run.draws * 8) / 2
            # Tempering may yet improve, since each trial corrects its levels.
            if (
                entrant.resolved
                or (entrant.sampler.on_jax and self._length < _TRIAL_DRAWS)  # More would outlast the draws.
                or stride >= int(limit)
                or (needed > _SAFETY_FACTOR * cap and not entrant.is_tempered)
            ):
                return
            stride = int(min(np.clip(needed / 2, 2 * stride, 8 * stride), limit))
            entrant = entrant._replace(sampler=tempering.rebalanced(entrant.sampler))
            trial = self._trial(entrant, self._length, stride)

    def _entered(self, name: str) -> _Entrant:
        plan = self.path.plan
        sampler = self.samplers[name.removeprefix(TEMPERED)]
        rng = self.run.seed.rng(Stage.PILOT, 1)
        z = self.path.points.z
        if name == plan.sampler:
            tuning = plan.tuning(-1)
        elif name.startswith(TEMPERED) and isinstance(sampler, Temperable):
            tuning, levels = tempering.ladder(sampler, self.path.rungs, rng)
            sampler = sampler.tempered(levels)
        else:
            tuning = sampler.adapt(sampler.init_tuning(z, rng).at(plan.lams[-1]), z, 1.0, rng)
        entrant = _Entrant(name, sampler, tuning)
        steps = None if name == plan.sampler else sampler.move(z[:4], tuning, [rng]).mean_steps
        return entrant._replace(work=_work(entrant, steps))

    def _trial(self, entrant: _Entrant, length: int, stride: int) -> Draws:
        z = self.dispersed[-1] if self.dispersed else self.path.points.z
        lanes = entrant.sampler.lanes
        size = self.group if lanes == 1 else lanes
        count = max(_TRIAL_CHAINS, 2 * lanes)
        if lanes > 1:  # More chains need less length. Where it is cheap, more shows a slow tail.
            length = int(np.clip(costs.MOMENT / 12 / (lanes * stride * entrant.work), length / 2, 5 * length))

        def run_group(first: int) -> Draws:
            members = range(first, first + size)
            rngs = [self.run.seed.rng(Stage.PILOT, Stage.DRAW, member, stride) for member in members[::lanes]]
            starts = z[[member * len(z) // count % len(z) for member in members]]
            return entrant.sampler.draw(starts, entrant.tuning, rngs, length, stride).draws

        parts = zip(*self.spread(run_group, range(0, count, size)), strict=True)
        draws = Draws(*(np.concatenate(values) for values in parts if values[0] is not None))
        if entrant.is_tempered:
            self.dispersed.append(draws.z[:, -1])
        return draws

    def _without_divergences(self, entrant: _Entrant) -> tuple[_Entrant, Draws]:
        """The entrant with a step that is shortened as need be, and its first trial."""
        sampler = entrant.sampler
        length = self._length
        if sampler.can_diverge and sampler.target.has_users_prior:
            # Trials this long nearly always meet a divergence where the chains would fail their check.
            length = int(np.clip(self.run.draws // 4, length, 5 * _TRIAL_DRAWS))
        tried = []
        for times in range(_MAX_SHORTENINGS + 1):
            shortened = entrant._replace(tuning=entrant.tuning.shortened(times))
            tried.append((shortened, self._trial(shortened, length, 1)))
            if not (sampler.can_diverge and np.any(tried[-1][1].diverging)):
                return tried[-1]
        return tried[0]  # Where no step stops the divergences, a short one would only delay the same verdict.


def _spill(entrant: _Entrant, trial: Draws) -> float:
    if entrant.sampler.on_jax or entrant.sampler.lanes == 1 or not isinstance(entrant.sampler, AroundFit):
        return 1.0
    white, _ = entrant.sampler.fit_of(entrant.tuning).whiten(np.concatenate(trial.z[:, ::4]))
    return float(np.mean(white**2))


def _require_good_fit(entrant: _Entrant) -> None:
    if entrant.spill > _MAX_SPILL:
        raise FitRefusedError("walks went far beyond it")
    if entrant.thinning > _MAX_WALK_THINNING:
        raise FitRefusedError("walks around it were slow")


def _work(entrant: _Entrant, steps: float | None) -> float:
    is_alone = entrant.sampler.on_jax and entrant.sampler.lanes == 1
    return entrant.sampler.cost(entrant.tuning, steps) * (costs.LONE_CHAIN_PENALTY if is_alone else 1)


def _cheapest(latest: list[_Entrant], trials: list[Iterator[_Entrant]]) -> _Entrant:
    """Go on with the trials of whichever entrant looks cheapest for a draw, until that one is resolved.

    If all reach their limits first, the last is taken.
    """
    racing = list(range(len(latest)))
    while racing:
        best = min(racing, key=lambda index: latest[index].needed * latest[index].work)
        if latest[best].resolved:
            return latest[best]
        if (entrant := next(trials[best], None)) is None:
            racing.remove(best)
        else:
            latest[best] = entrant
    return latest[-1]


def _autocorrelation_times(trial: Draws, scale_free: bool) -> tuple[float, float]:
    """The autocorrelation time of the energy, and nearly the longest among the coordinates."""
    z = directions(trial.z) if scale_free else trial.z
    values = np.concatenate([z, trial.energy[..., None]], axis=-1)
    times = mixing.autocorrelation_time(mixing.rank_normalized(np.moveaxis(values, 2, 0))[0])
    usual_size = _TRIAL_CHAINS * _TRIAL_DRAWS
    trust = 1 - 0.4 * math.sqrt(usual_size / max(trial.energy.size, usual_size))
    return float(times[-1]), float(max(np.quantile(times[:-1], 0.9), trust * times[:-1].max()))


def _lag(time: float, limit: float) -> float:
    """The lag at which a geometric autocorrelation with this integrated time falls to `limit`."""
    return math.log(limit) / math.log((time - 1) / (time + 1)) if time > 1 else 0.0
