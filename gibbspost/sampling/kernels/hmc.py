"""Steered HMC. Particles move in batches by windowed HMC, and chains by NumPyro's integrator."""

import jax
import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Block, Draws, Generators, Placement, Points, repeated
from gibbspost.sampling.kernels.radius import with_fresh_radius
from gibbspost.sampling.kernels.traced import adaptation, blocks, start_checks, trajectories
from gibbspost.sampling.kernels.traced.sampler import TracedSampler
from gibbspost.sampling.kernels.traced.windowed_hmc import UNIFORMS, hmc_move
from gibbspost.sampling.plan import Tuning

# A chain's step varies by this share, so that no trajectory length resonates with the posterior.
_JITTER = 0.2
# A prior with an unknown scale makes a funnel, whose neck only shorter steps can enter.
_FUNNEL_STEP_SIZES = 3
# Of one chain, in one compiled call.
_MAX_TRANSITIONS = 250
# One compiled call does about this many multiply-adds a leapfrog step at most, so Ctrl-C never waits long.
_CALL_WORK = 2e8

_score_spread = jax.jit(Target.score_spread)


class HMC(TracedSampler):
    transition = staticmethod(trajectories.hmc_transition)
    follows_force = True

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        super().__init__(target, placement)
        self.can_diverge = not target.is_steered
        self.step_sizes = _FUNNEL_STEP_SIZES if target.has_users_prior and not target.is_smoothed else 1

    @classmethod
    def supports(cls, target: Target, rng: np.random.Generator) -> bool:
        if not target.is_users:
            return True
        return bool(start_checks.check_start(target, rng, with_force=start_checks.has_gradient(target)).any())

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        still = tuning.without_leapfrog()
        return self.in_batches(hmc_move, (still,), z, np.zeros_like(z), np.zeros((len(z), UNIFORMS)))

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        def once(z: np.ndarray, _: int) -> Points:
            z = with_fresh_radius(z, rngs) if self.target.scale_free else z
            momentum = self.noise(rngs, len(z), "standard_normal", z.shape[1])
            uniforms = self.noise(rngs, len(z), "random", UNIFORMS)
            return self.in_batches(hmc_move, (tuning,), z, momentum, uniforms)

        return repeated(once, z, moves)

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        """An accelerator moves all walkers in lock-step. On a CPU each would wait for the longest path."""
        rngs = [rng for rng in rngs for _ in range(len(z) // len(rngs))]
        size = len(z) if self.placement.batched else 1
        parts = (slice(first, first + size) for first in range(0, len(z), size))
        ends, draws = zip(*(self._drawn(z[p], tuning, rngs[p], count, thinning) for p in parts), strict=True)
        return Block(np.concatenate(ends), Draws(*map(np.concatenate, zip(*draws, strict=True))))

    def _drawn(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        z = z.astype(self.target.dtype)
        per_call = int(np.clip(_CALL_WORK / self.size, 1, _MAX_TRANSITIONS))
        parts = []
        for done in range(0, count * thinning, per_call):
            z, part = self._transitions(z, tuning, rngs, min(count * thinning - done, per_call))
            parts.append(part)
        columns = (np.concatenate(values, axis=1) for values in zip(*parts, strict=True))
        return Block(z, Draws(*columns).thinned(thinning))

    def with_width(self, tuning: Tuning, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        if not self.target.is_smoothed:
            return tuning
        z = z[:: max(len(z) // costs.BATCH, 1)].astype(self.target.dtype)
        velocity = tuning.colour(np, rng.standard_normal(z.shape, dtype=z.dtype))
        with self.settings():
            return adaptation.with_width(tuning, np.asarray(_score_spread(self.on_device, z, velocity)))

    def _transitions(
        self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        keys = np.stack([rng.integers(2**32, size=(_MAX_TRANSITIONS, 2), dtype=np.uint32) for rng in rngs])
        jitters = np.array([rng.uniform(1 - _JITTER, 1 + _JITTER, _MAX_TRANSITIONS) for rng in rngs], z.dtype)
        radii = np.sqrt([rng.chisquare(z.shape[1], _MAX_TRANSITIONS) for rng in rngs]).astype(z.dtype)
        self.placement.check()
        with self.settings():
            end, history = blocks.run_block(
                self.on_device, tuning, np.int32(count), z, keys, jitters, radii, transition=self.transition
            )
        return np.asarray(end), [np.asarray(values)[:, :count] for values in history]
