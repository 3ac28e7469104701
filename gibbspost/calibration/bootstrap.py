"""The posteriors of many bootstrap samples, each reached from the posterior of the full data.

A bootstrap sample is a set of row weights, so one pool of draws can be reweighted to most of them. The rest
run on the compiled move that annealing uses.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gibbspost.calibration import pool
from gibbspost.data import Rows
from gibbspost.models.target import Target
from gibbspost.sampling.kernels.base import Placement, Points, Sampler
from gibbspost.sampling.kernels.registry import find
from gibbspost.sampling.pilot.statistics import autocorrelation
from gibbspost.sampling.plan import PilotResult, Tuning
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.runtime.workers import workers
from gibbspost.sampling.seeds import Seed, Stage

Sets = dict[int, tuple[np.ndarray, np.ndarray]]  # The points and the energies of each set, by its index.

# Sets of draws on the full data, enough that the error of their mean is small beside one resample's.
FULL_SETS = 4
# A population makes twice the moves that bring its autocorrelation down to this, so that about 4% of the way
# to its own posterior is left at most.
_TARGET_CORRELATION = 0.2
_MAX_MOVES = 60
# A population has arrived once its mean drifts by less than this, in its own standard errors, in one move.
_MAX_DRIFT = 2.0


@dataclass
class Bootstraps:
    """Resamples of the examples: of whole groups if there are groups. A row keeps its sample weight.

    Attributes:
        pilot: Runs a pilot on the full data, up to a lam.
        energies: The target's energy under many sets of weights at once.
    """

    target: Target
    rows: Rows
    pilot: Callable[[float], PilotResult]
    energies: pool.Energies
    seed: Seed
    progress: Progress
    _pool: pool.Pool | None = field(default=None, init=False)

    def weights(self, index: int) -> np.ndarray:
        """Each row's weight in the energy of one set. An example that has no weight is never drawn."""
        rows = self.rows
        weights = rows.energy_weights
        if index < FULL_SETS:
            return weights
        example = np.arange(len(weights)) if rows.groups is None else rows.groups
        present = np.bincount(example, weights) > 0
        rng = self.seed.rng(Stage.BOOTSTRAP, index)
        drawn = rng.choice(np.flatnonzero(present), present.sum())
        return weights * np.bincount(drawn, minlength=len(present))[example]

    def draw(self, lam: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(points, energies) at `lam`, in `FULL_SETS` sets for the full data and one for each resample."""
        indices = range(FULL_SETS + count)
        with self.progress.stage("bootstraps", len(indices)):
            sets = self._reweighted(lam, indices)
            if rest := [index for index in indices if index not in sets]:
                sets |= self._moved(lam, rest)
        points, energies = zip(*(sets[index] for index in indices), strict=True)
        return np.stack(points), np.stack(energies)

    def _reweighted(self, lam: float, indices: range) -> Sets:
        """Those of the sets that the pool can serve."""
        if not pool.suits(self.target.dim, len(self.rows.y), len(indices)):
            return {}
        if self._pool is None or not self._pool.serves(lam):
            kind, tuning, z = _last_rung(self.pilot(lam / pool.warming(self.target.dim)))
            with workers() as team:
                sampler = kind(self.target, team.placement(shared=True))
                rng = self.seed.rng(Stage.BOOTSTRAP, 1, 2)
                self._pool = pool.Pool.drawn(sampler, tuning, z, rng)
        energies = self._pool.energies(self.energies, np.stack([*map(self.weights, indices)]))
        sets = {}
        for index, energy in zip(indices, energies, strict=True):
            if taken := self._pool.take(lam, energy, self.seed.rng(Stage.BOOTSTRAP, index, 1)):
                sets[index] = taken
                self.progress.advance()
        return sets

    def _moved(self, lam: float, indices: list[int]) -> Sets:
        kind, tuning, z = _last_rung(self.pilot(lam))

        def one(placement: Placement, moves: int, index: int) -> tuple[np.ndarray, np.ndarray]:
            sampler = kind(self.target.reweighted(self.weights(index)), placement)
            points = _settled(sampler, tuning, z, self.seed.rng(Stage.BOOTSTRAP, index, 1), moves)
            self.progress.advance()
            return points.z, points.energy

        with workers() as team:
            placement = team.placement()
            rng = self.seed.rng(Stage.BOOTSTRAP, 0, 2)
            moves = 2 * _moves_to_forget(kind(self.target, placement), tuning, z, rng)
            return dict(zip(indices, team.map(partial(one, placement, moves), indices), strict=True))


def _last_rung(pilot: PilotResult) -> tuple[type[Sampler], Tuning, np.ndarray]:
    return find(pilot.plan.sampler), pilot.plan.tuning(-1), pilot.particles


def _moves_to_forget(sampler: Sampler, tuning: Tuning, z: np.ndarray, rng: np.random.Generator) -> int:
    start = points = sampler.evaluate(z, tuning)
    for moves in range(1, _MAX_MOVES // 2):
        points = sampler.move(points.z, tuning, [rng])
        if autocorrelation(start, points, scale_free=sampler.target.scale_free) <= _TARGET_CORRELATION:
            return moves
    return _MAX_MOVES // 2


def _settled(sampler: Sampler, tuning: Tuning, z: np.ndarray, rng: np.random.Generator, moves: int) -> Points:
    """Move the particles at least `moves` times, and then until they stop drifting."""
    for move in range(1, _MAX_MOVES + 1):
        points = sampler.move(z, tuning, [rng])
        if move >= moves:
            steps = tuning.whiten(np, points.z - z)
            if len(z) * (steps.mean(axis=0) ** 2).sum() <= _MAX_DRIFT**2 * steps.var(axis=0).sum():
                break
        z = points.z
    return points
