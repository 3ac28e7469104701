"""From the end of a run, sampled or summed, to its record."""

from typing import TYPE_CHECKING

import numpy as np

from gibbspost.certificates.evidence import Evidence
from gibbspost.models.base import Draws
from gibbspost.records.measuring import measure_ensemble
from gibbspost.records.path import Path
from gibbspost.records.pick import draws_khat, make_pick, pick_chain
from gibbspost.records.posterior import PosteriorRecord, Sampling, drawn_ensemble, finite_ensemble
from gibbspost.records.setup import Setup, Training
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.seeds import Seed, Stage
from gibbspost.sampling.weights import reweight

if TYPE_CHECKING:
    from gibbspost.sampling.chains import Chains


def named_draws(setup: Setup, z: np.ndarray, seed: Seed, *rung: int) -> Draws:
    """The parameters of chains × points × dim. Each chain has a stream for what was not sampled."""
    named = [setup.predictor.draws(own, seed.rng(Stage.COMPLETE, c, *rung)) for c, own in enumerate(z)]
    return {name: np.stack([own[name] for own in named]) for name in named[0]}


def from_chains(
    setup: Setup,
    training: Training,
    plan: Plan,
    chains: "Chains",
    seed: Seed,
    scale_free: bool,
) -> PosteriorRecord:
    lam = float(plan.lams[-1])
    z = chains.draws.z.astype(np.float64)
    energy = chains.draws.energy.astype(np.float64)
    draws = named_draws(setup, z, seed)
    nans = int(chains.draws.nans.sum() + chains.annealing_nans.sum())
    reported = {name: getattr(chains.draws, name) for name in ("acceptance", "steps", "diverging")}
    statistics = {name: values for name, values in reported.items() if values is not None}
    if (hamiltonian := chains.draws.hamiltonian) is not None and not np.isnan(hamiltonian).all():
        statistics["hamiltonian"] = hamiltonian
    sampling = Sampling(
        plan.sampler,
        {"risk": energy / setup.mass, **statistics},
        plan.thinning,
        scale_free,
        plan.mixing_lam,
        divergences=chains.divergences,
        missed=chains.missed,
        log_z_variance=float(np.mean(chains.log_z_variance)),
        route=plan.route,
        doubt=plan.doubt,
        walkers=plan.walkers_for(energy.shape[1]),
    )
    place = pick_chain(chains.log_z, seed.rng(Stage.ONE_DRAW)), energy.shape[1] - 1
    return of_draws(setup, training, lam, draws, energy, chains.log_z, sampling, place, nans)


def of_draws(
    setup: Setup,
    training: Training,
    lam: float,
    draws: Draws,
    energy: np.ndarray,
    log_z: np.ndarray,
    sampling: Sampling,
    place: tuple[int, int] | None,
    nans: int,
) -> PosteriorRecord:
    """Measure the draws, and the picked one at `place`. A run and `verify` both end here."""
    # Khat subtracts the energy that the sampler used, which may cover rows that are not certified.
    khat = float(np.mean(-log_z - (lam and lam * energy.mean(axis=1))))
    risk = float(energy.mean() / setup.mass)
    if setup.loss.kind.is_likelihood:  # It has no rows to measure.
        return PosteriorRecord(
            lam, draws, risk, log_z, setup, sampling, Evidence(risk, khat, runs=len(log_z))
        )
    rows = training.certified_rows
    classes = setup.schema.classes
    evidence = measure_ensemble(drawn_ensemble(setup, draws), rows, classes, kl=khat, exact=False, nans=nans)
    pick = place and make_pick(setup, draws, place, rows, draws_khat(log_z, lam, energy[place]), nans)
    return PosteriorRecord(lam, draws, risk, log_z, setup, sampling, evidence, pick=pick)


def from_sum(
    setup: Setup, training: Training, path: Path, lam: float, shape: tuple[int, int], seed: Seed
) -> PosteriorRecord:
    """The exact posterior of a finite class. It predicts with its exact weights, or with its first draw."""
    weights = np.exp(reweight(path.log_weights[0, 0], path.energy[0, 0], lam)[0])
    return of_sum(setup, training, path, lam, seed.rng(Stage.DRAW).choice(len(weights), shape, p=weights))


def of_sum(setup: Setup, training: Training, path: Path, lam: float, voters: np.ndarray) -> PosteriorRecord:
    """The same, with these draws."""
    energy = path.energy[0, 0]
    log_weights, log_z = reweight(path.log_weights[0, 0], energy, lam)
    weights = np.exp(log_weights)
    ratios = log_weights - path.log_weights[0, 0]
    rows = training.certified_rows
    kl = float(weights @ ratios)
    return PosteriorRecord(
        float(lam),
        {"voter": voters},
        float(weights @ energy / setup.mass),
        np.full(len(voters), log_z),
        setup,
        Sampling("exact", {"risk": energy[voters] / setup.mass}, exact_weights=weights),
        measure_ensemble(finite_ensemble(setup, weights), rows, setup.schema.classes, kl=kl, exact=True),
        pick=make_pick(setup, {"voter": voters}, (0, 0), rows, float(ratios[voters[0, 0]])),
    )
