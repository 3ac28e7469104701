"""Independent SMC runs on a frozen plan. Nothing here adapts to its own run, resampling times aside.

That is what makes each run's Zhat, with its weighted particles, unbiased however badly the moves mix.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.base import Sampler, move_in_turns
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.seeds import Seed, Stage
from gibbspost.sampling.weights import relative_ess, resample, reweight


class Population(NamedTuple):
    """Several runs at one rung. The runs lie along the first axis, and their particles along the second.

    Attributes:
        family: The prior draw from which each particle descends.
        variance: Each run's own estimate of the variance of its log Zhat. NaN if it is unknown.
    """

    z: np.ndarray
    energy: np.ndarray
    log_weights: np.ndarray
    log_z: np.ndarray
    least_ess: np.ndarray
    nans: np.ndarray
    family: np.ndarray
    variance: np.ndarray


def start(
    sampler: Sampler, plan: Plan, seed: Seed, chains: Sequence[int], particles: int, fit: Fit | None = None
) -> Population:
    """Fresh, exact draws from the prior, or from the `fit` at which a bridge starts."""
    draw = sampler.target.draw_prior if fit is None else fit.draw
    shape = (len(chains), particles)
    blank = Population(
        z=np.stack([draw(seed.rng(Stage.ANNEAL, chain, 0), particles) for chain in chains]),
        energy=np.zeros(shape),
        log_weights=np.full(shape, -np.log(particles)),
        log_z=np.zeros(len(chains)),
        least_ess=np.ones(len(chains)),
        nans=np.zeros(len(chains), np.int64),
        family=np.tile(np.arange(particles), (len(chains), 1)),
        variance=np.zeros(len(chains)),
    )
    return with_energies(sampler, plan, blank)


def with_energies(sampler: Sampler, plan: Plan, population: Population) -> Population:
    """The population at the plan's first rung, with the energies that this sampler gives its points."""
    shape = population.energy.shape
    points = sampler.evaluate(population.z.reshape(-1, population.z.shape[2]), plan.tuning(0))
    nans = population.nans + points.nans.reshape(shape).sum(axis=1)
    return population._replace(energy=points.energy.reshape(shape), nans=nans)


def advance(
    sampler: Sampler, plan: Plan, seed: Seed, chains: Sequence[int], rung: int, old: Population
) -> Population:
    """Reweight from the rung below to `rung`, resample if the weights are uneven, then move."""
    rngs = [seed.rng(Stage.ANNEAL, chain, rung) for chain in chains]
    if plan.restarts is not None and rung in plan.restarts:
        return _restarted(sampler, plan, rngs, rung, old)
    log_weights, gain = reweight(old.log_weights, old.energy, plan.lams[rung] - plan.lams[rung - 1])
    ess = relative_ess(log_weights)
    shape = old.energy.shape
    z = old.z.copy()
    energy = old.energy.copy()
    log_weights = log_weights.copy()
    nans = old.nans
    family = old.family.copy()
    variance = old.variance + _added_variance(old, log_weights)
    for run in np.flatnonzero(ess < plan.resample_below):
        parents = resample(log_weights[run], rngs[run], shape[1])
        z[run] = z[run, parents]
        energy[run] = energy[run, parents]
        log_weights[run] = -np.log(shape[1])
        family[run] = family[run, parents]
    if moves := int(plan.moves[rung]):
        points = move_in_turns(
            sampler, z.reshape(energy.size, -1), plan.tuning(rung), rngs, moves, plan.step_sizes
        )
        z = points.z.reshape(z.shape)
        energy = points.energy.reshape(shape)
        nans = nans + points.nans.reshape(shape).sum(axis=1)
    least_ess = np.minimum(old.least_ess, ess)
    return Population(z, energy, log_weights, old.log_z + gain, least_ess, nans, family, variance)


def weighed(fit: Fit, lam: float, z: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the normalised log weights of a fit's draws under a standard normal prior, their log Zhat)."""
    log_ratios = fit.log_ratio(z.reshape(-1, z.shape[-1])).reshape(energy.shape)
    return reweight(np.full(energy.shape, -np.log(energy.shape[-1])), lam * energy + log_ratios, 1.0)


def _restarted(
    sampler: Sampler, plan: Plan, rngs: Sequence[np.random.Generator], rung: int, old: Population
) -> Population:
    """Fresh draws of the rung's fit, which owe nothing to the rungs below."""
    fit = Fit.held_by(plan.tuning(rung))
    runs, count = old.energy.shape
    z = np.stack([fit.draw(rng, count) for rng in rngs])
    energy = sampler.evaluate(z.reshape(runs * count, -1), plan.tuning(0)).energy.reshape(runs, count)
    log_weights, log_z = weighed(fit, float(plan.lams[rung]), z, energy)
    ess = relative_ess(log_weights)
    family = np.tile(np.arange(count), (runs, 1))
    least_ess = np.minimum(old.least_ess, ess)
    return Population(z, energy, log_weights, log_z, least_ess, old.nans, family, (1 / ess - 1) / count)


def _added_variance(old: Population, log_weights: np.ndarray) -> np.ndarray:
    """What one reweighting adds to the variance of log Zhat, judged by how it concentrates the families.

    Families are nearly independent, so Zhat is as uncertain as their weights are uneven. Where the moves mix
    slowly, the same families gain at every rung, and the sum grows faster. Resampling also thins them,
    but leaves Zhat alone, so it is not counted.
    """

    def diversity(log_weights: np.ndarray) -> np.ndarray:
        """The chance that two particles drawn by weight are of different families, kept above 0."""
        runs, count = log_weights.shape
        labels = old.family + count * np.arange(runs)[:, None]
        shares = np.bincount(labels.ravel(), np.exp(log_weights).ravel(), runs * count).reshape(runs, count)
        return np.maximum(1 - (shares**2).sum(axis=1), 1 / count)

    return np.log(diversity(old.log_weights) / diversity(log_weights))


def pick(
    population: Population, rise: float, rngs: Sequence[np.random.Generator], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """(runs × `count` particles, drawn by weight at `rise` above the population's lam; log Zhat there).

    Relatives stay side by side, so that an autocorrelation shows their likeness. The order is rotated at
    random, so that each place alone is a draw by weight. Any preset use of the places then keeps (Unb).
    """
    log_weights, gain = reweight(population.log_weights, population.energy, rise)
    chosen = [
        np.roll(resample(weights, rng, count), rng.integers(count))
        for weights, rng in zip(log_weights, rngs, strict=True)
    ]
    return np.take_along_axis(population.z, np.array(chosen)[:, :, None], 1), population.log_z + gain
