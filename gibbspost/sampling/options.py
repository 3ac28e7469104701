"""The options of one run."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.registry import AUTO
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.runtime.checkpoint import Checkpoint
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.seeds import Seed

# What a check of the memory takes a chain's particles to be, before there is a plan.
USUAL_PARTICLES = 256


@dataclass(frozen=True)
class Settings:
    """What the pilot may be told, though users have no option for it.

    Attributes:
        start: The name of a start in `pilot/routes.py`, to be taken whether or not its rule applies.
        sampler: The name of any sampler in the registry, in place of the route's.
        entrants: The samplers that race for the draws, in place of the route's.
        rung_ess: The relative ESS that one rung's reweighting leaves. Many close rungs with few moves gave
            the best log Z.
        fine_rung_ess: The same on a fine ladder.
        max_growth: Where the ladder's end is unknown or it is integrated over, the most that lam is
            multiplied by in one rung.
        bridge_budget: The most counted work of one chain's bridge.
    """

    start: str | None = None
    sampler: str | None = None
    entrants: tuple[str, ...] | None = None
    rung_ess: float = 0.92
    fine_rung_ess: float = 0.96
    max_growth: float = 1.5
    bridge_budget: float = costs.CHAIN_BUDGET


@dataclass(frozen=True)
class Run:
    """The checked run options, with the seed, the progress display and the checkpoint of one run."""

    seed: Seed
    sampler: str = AUTO
    chains: int = 4
    draws: int = 1000
    particles: int | None = None
    moves: int | None = None
    progress: Progress = field(default_factory=lambda: Progress(False))
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None))
    settings: Settings = field(default_factory=Settings)

    def section(self, name: str) -> str:
        return "/".join([*map(str, self.seed.path), name])

    def particles_under(self, plan: Plan) -> int:
        return self.particles or plan.particle_count


def digest(arrays: list[np.ndarray]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()
