"""A sampler whose moves Numba compiles: what it serves, its planes, and how it shares out its points."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Block, Draws, Generators, Points, Sampler
from gibbspost.sampling.kernels.compiled.history import History
from gibbspost.sampling.kernels.compiled.hyperplanes import Hyperplanes, hyperplanes
from gibbspost.sampling.plan import Tuning

T = TypeVar("T")
# From (starts, draws, thinning, generator) to the chains' history.
Runner = Callable[[np.ndarray, int, int, np.random.Generator], History]
_MAX_PARTS = 16

_KEPT: WeakKeyDictionary[Target, dict[str, Any]] = WeakKeyDictionary()
_KEEPING = threading.RLock()


class CompiledSampler(Sampler):
    @classmethod
    def supports(cls, target: Target, rng: np.random.Generator) -> bool:
        if not target.is_linear:
            reason = "this model's scores are not linear in a normal vector"
        elif not target.counts_errors:
            reason = f"the {target.loss} loss is not constant between hyperplanes"
            if target.loss.kind.reads_labels:
                reason = "these costs depend on which wrong class is predicted"
        else:
            return True
        raise ValueError(
            "exact HMC needs the 0-1 loss with Linear, Stumps, Kernel or a LearnedPrior of one of them, and "
            f'{reason}; use sampler="auto" or "nuts"'
        )

    @cached_property
    def planes(self) -> Hyperplanes:
        return self.kept("planes", lambda: hyperplanes(self.target))

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """What all samplers of this target share, for as long as the target lives."""
        with _KEEPING:
            store = _KEPT.setdefault(self.target, {})
            if name not in store:
                store[name] = make()
            return store[name]

    @abstractmethod
    def runner(self, tuning: Tuning) -> Runner:
        """The compiled loop, made ready for this tuning."""

    def energies(self, z: np.ndarray) -> np.ndarray:
        """The energy of each point, from every plane."""
        planes = self.planes
        starts, rows, needs, weights = planes.incidence
        points = z.astype(np.float32)
        total = np.full(len(z), planes.constant)
        if len(weights):
            above = np.repeat(planes.normals @ points.T > -planes.offsets[:, None], np.diff(starts), axis=0)
            unmet = (above != (needs > 0)[:, None])[np.argsort(rows, kind="stable")]
            return total + weights @ unmet.reshape(len(weights), -1, len(z)).any(axis=1)
        size = max((1 << 17) // len(z), 1)  # So that a block of margins stays in cache.
        for start in range(0, len(planes.jumps), size):
            part = slice(start, start + size)
            wrong = planes.normals[part] @ points.T <= -planes.offsets[part, None]
            total += planes.jumps[part].astype(np.float64) @ wrong
        return total

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        none = np.zeros(len(z), np.int64)
        return Points(z, self.energies(z), np.ones(len(z)), none, none)

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        return self._moved(self.runner(tuning), z, tuning, rngs, moves)

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        z, energy, acceptance, steps, hamiltonian = self._run(
            self.runner(tuning), z, tuning, rngs, count, thinning
        )
        none = np.zeros(energy.shape, np.int32)
        return Block(z[:, -1].copy(), Draws(z, energy, acceptance, none, steps, none, hamiltonian))

    def _moved(self, run: Runner, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int) -> Points:
        z, energy, acceptance, steps, _ = (
            values[:, 0] for values in self._run(run, z, tuning, rngs, 1, moves)
        )
        return Points(z, energy, acceptance, np.zeros(len(z), np.int64), steps)

    def _run(
        self, run: Runner, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int
    ) -> History:
        z = np.ascontiguousarray(z, np.float64)
        if self.placement.shared and len(rngs) == 1:
            # The parts depend on counted work alone, so the result does not depend on the threads.
            work = len(z) * count * thinning * self.cost(tuning)
            parts = 1 if work < costs.CALL_OVERHEAD else 2 if work < 30 * costs.CALL_OVERHEAD else _MAX_PARTS
            parts = min(parts, max(len(z) // self.lanes, 1))
            rngs = rngs if parts == 1 else rngs[0].spawn(parts)
        if len(rngs) == 1:
            history = run(z, count, thinning, rngs[0])
        else:
            jobs = zip(np.array_split(z, len(rngs)), rngs, strict=True)
            pieces = list(self.placement.spread(lambda job: run(job[0], count, thinning, job[1]), jobs))
            history = History(*map(np.concatenate, zip(*pieces, strict=True)))
        self.placement.check()  # A loop that was told to stop has returned early.
        return history
