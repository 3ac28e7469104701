"""Independent SMC runs on a frozen plan. Nothing here adapts to its own run, resampling times aside.

That is what makes each run's Zhat, with its weighted particles, unbiased however badly the moves mix.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gibbspost.sampling.mover import Mover
from gibbspost.sampling.seeds import Seed, Stage
from gibbspost.sampling.tuning import Plan
from gibbspost.sampling.weights import relative_ess, resample, reweight


class Population(NamedTuple):
    """Several runs at one rung. The runs lie along the first axis, and their particles along the second."""

    z: np.ndarray
    energy: np.ndarray
    log_weights: np.ndarray
    log_z: np.ndarray
    least_ess: np.ndarray
    nans: np.ndarray


def start(mover: Mover, plan: Plan, seed: Seed, chains: Sequence[int], particles: int) -> Population:
    """Fresh, exact prior draws."""
    shape = (len(chains), particles)
    z = mover.draw_prior([seed.rng(Stage.ANNEAL, chain, 0) for chain in chains], particles)
    points = mover.evaluate(z, plan.tuning(0))
    return Population(
        z=z.reshape(*shape, -1),
        energy=points.energy.reshape(shape),
        log_weights=np.full(shape, -np.log(particles)),
        log_z=np.zeros(len(chains)),
        least_ess=np.ones(len(chains)),
        nans=points.nans.reshape(shape).sum(axis=1),
    )


def advance(
    mover: Mover, plan: Plan, seed: Seed, chains: Sequence[int], rung: int, old: Population
) -> Population:
    """Reweight from the rung below to `rung`, resample if the weights are uneven, then move."""
    rngs = [seed.rng(Stage.ANNEAL, chain, rung) for chain in chains]
    log_weights, gain = reweight(old.log_weights, old.energy, plan.lams[rung] - plan.lams[rung - 1])
    ess, shape = relative_ess(log_weights), old.energy.shape
    z, energy, log_weights, nans = old.z.copy(), old.energy.copy(), log_weights.copy(), old.nans
    for run in np.flatnonzero(ess < plan.resample_below):
        parents = resample(log_weights[run], rngs[run], shape[1])
        z[run], energy[run], log_weights[run] = z[run, parents], energy[run, parents], -np.log(shape[1])
    tuning = plan.tuning(rung)
    for _ in range(plan.moves[rung]):
        points = mover.move(z.reshape(energy.size, -1), tuning, rngs)
        z, energy = points.z.reshape(z.shape), points.energy.reshape(shape)
        nans = nans + points.nans.reshape(shape).sum(axis=1)
    return Population(z, energy, log_weights, old.log_z + gain, np.minimum(old.least_ess, ess), nans)


def pick(
    population: Population, rise: float, rngs: Sequence[np.random.Generator]
) -> tuple[np.ndarray, np.ndarray]:
    """One particle of each run, drawn by weight at `rise` above the population's lam; and log Zhat there."""
    log_weights, gain = reweight(population.log_weights, population.energy, rise)
    chosen = [resample(weights, rng, 1)[0] for weights, rng in zip(log_weights, rngs, strict=True)]
    return population.z[np.arange(len(chosen)), chosen], population.log_z + gain
