"""The pilot's last job: try the chains' own sampler from a few particles, and preset their thinning."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gibbspost.sampling import chains
from gibbspost.sampling.adaptation import for_chains
from gibbspost.sampling.mover import Mover
from gibbspost.sampling.pilot import Piloted
from gibbspost.sampling.seeds import Seed, Stage

MOST_THINNING = 24
_TRIALS, _TRIAL_DRAWS = 8, 40
# How correlated successive draws may be. The limit on the coordinates is looser, since the worst of many
# noisy estimates runs high.
_ENERGY_LIMIT, _COORDINATE_LIMIT = 0.33, 0.5
# Among more parameters than this, R-hat's own noise passes 1.01 somewhere unless the ESS is higher still.
_MANY = 64


def preset_thinning(
    mover: Mover, piloted: Piloted, seed: Seed, group: int, draws: int, spread: Callable[..., Iterable[Any]]
) -> int:
    """The transitions between two kept draws. `group` is the number of chains that move in one call."""
    plan, particles = piloted.plan, piloted.particles
    tuning = for_chains(plan.tuning(-1), mover.target, plan.sampler)
    length = min(_TRIAL_DRAWS, max(draws // 4, 8))

    def trial(first: int) -> np.ndarray:
        members = range(first, first + group)
        starts = particles[[index * len(particles) // _TRIALS % len(particles) for index in members]]
        block = chains.draw_block(mover, tuning, seed.child(Stage.PILOT), members, starts, 0, length, 1)[1]
        return _watched(mover, block["z"], block["energy"])

    traces = np.concatenate(list(spread(trial, range(0, _TRIALS, group))))
    variance = _watched(mover, particles, mover.evaluate(particles, tuning).energy).var(axis=0)
    varying = np.isfinite(variance) & (variance > 0) & (traces.std(axis=(0, 1)) > 0)
    limits = np.append(np.full(mover.target.dim, _COORDINATE_LIMIT), _ENERGY_LIMIT)
    least = 1 + (mover.target.dim > _MANY)
    for lag in range(least, length // 2 + 1):
        jumps = ((traces[:, lag:] - traces[:, :-lag]) ** 2).mean(axis=(0, 1))
        correlations = np.clip(1 - jumps[varying] / (2 * variance[varying]), 1e-3, 0.999)
        needed = math.ceil(lag * np.max(np.log(limits[varying]) / np.log(correlations), initial=0))
        if needed <= lag:
            return lag
    # Where even the most thinning would fall far short, it would only delay the same verdict.
    return min(needed, MOST_THINNING) if needed <= 3 * MOST_THINNING else least


def _watched(mover: Mover, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The energy, and each coordinate squashed against heavy tails. A redrawn radius is left out."""
    z = z.astype(np.float64)
    if mover.target.scale_free:
        z = z / np.linalg.norm(z, axis=-1, keepdims=True)
    return np.arcsinh(np.concatenate([z, energy[..., None]], axis=-1))
