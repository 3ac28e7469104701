"""The levels through which the draws of a cold posterior are tempered, taken from the pilot's rungs."""

import math
from collections.abc import Sequence

import numpy as np

from gibbspost.sampling.kernels.base import Sampler
from gibbspost.sampling.kernels.registry import Temperable
from gibbspost.sampling.pilot.moving import Rung
from gibbspost.sampling.plan import Tuning

# The warmest level is the coldest rung whose autocorrelation time is below this many moves.
_WARM_TIME = 12.0
# A ladder longer than this would make an excursion cost more than any cap allows.
_MAX_LEVELS = 24
# A level's mean energy is used once it has had this many flights.
_MIN_VISITS = 50


def _warm(rungs: Sequence[Rung]) -> int:
    """One rung's time is noisy, so it counts together with its neighbours'."""
    times = [np.median([rung.time for rung in rungs[max(i - 2, 0) : i + 3]]) for i in range(len(rungs) - 1)]
    return max([min(1, len(times) - 1), *(index for index, time in enumerate(times) if time <= _WARM_TIME)])


def ladder(sampler: Sampler, rungs: Sequence[Rung], rng: np.random.Generator) -> tuple[Tuning, np.ndarray]:
    """(the sampler's tuning, the levels as rows of lam and log Z from the coldest).

    The levels lie a standard deviation of the log weight apart, so about 60% of steps are accepted.
    """
    used = rungs[_warm(rungs) :]
    lengths = np.cumsum([0, *(math.sqrt(max(-math.log(rung.ess), 1e-12)) for rung in used[1:])])
    places = np.linspace(lengths[-1], 0, int(np.clip(math.ceil(lengths[-1]) + 1, 2, _MAX_LEVELS)))
    lams = np.interp(places, lengths, [rung.lam for rung in used])
    log_z = np.interp(lams, [rung.lam for rung in used], [rung.log_z for rung in used])
    tuning = sampler.init_tuning(used[0].points.z, rng).at(float(np.sqrt(lams[0] * lams[-1])))
    return tuning, np.column_stack([lams, log_z])


def rebalanced(sampler: Sampler) -> Sampler:
    """Correct the levels' log Z by integrating the mean energies seen there, so that all get as many visits.

    The pilot's own log Z runs low at cold rungs. A step to or from a level with few visits keeps its guess.
    """
    if not (isinstance(sampler, Temperable) and sampler.visits):
        return sampler
    # The threads append in any order, so the order of the sum is fixed here.
    lams, log_z = sampler.levels.T
    counts, totals = np.sort(sampler.visits, axis=0).sum(axis=0)
    means = np.where(counts >= _MIN_VISITS, totals / np.maximum(counts, 1), np.nan)
    steps = -np.diff(lams) * (means[1:] + means[:-1]) / 2
    return sampler.tempered(
        np.column_stack([lams, np.cumsum([0, *np.where(np.isnan(steps), np.diff(log_z), steps)])])
    )
