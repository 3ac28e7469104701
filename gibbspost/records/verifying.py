"""A record is made again from the data, by the functions that made it, and compared with what it states.

Three things are taken as they stand: the prior, the draws, and each sampled chain's log Zhat.
"""

from dataclasses import replace

import numpy as np

from gibbspost import bounds
from gibbspost.certificates.certificate import Caution
from gibbspost.certificates.terms import Terms
from gibbspost.data import Dataset
from gibbspost.records import assembly
from gibbspost.records.curve import Curve
from gibbspost.records.differences import Differences, differing
from gibbspost.records.energies import at_stake_in_ties, energies
from gibbspost.records.measuring import measure_ensemble, on_all_cores
from gibbspost.records.path import finite_path
from gibbspost.records.posterior import ParticlesRecord, PosteriorRecord, drawn_ensemble
from gibbspost.records.selection import SelectionRecord, paying_for_model, pick_model
from gibbspost.records.setup import Setup, Training
from gibbspost.records.sweep import SweepRecord, choice_of_lam
from gibbspost.records.training import encoded, training_rows
from gibbspost.sampling.seeds import Seed

_RECOMPUTED = "The data's hash, the certified rows, their risk, the energy and the bound were recomputed."
_TAKEN = (
    "log Zhat is taken from the file, and only running the sampler again can check it. So are the prior, the "
    "draws, and the list of choices that the ledger pays for."
)
_TAKEN_BY_SUM = "log Z was summed again. The list of choices that the ledger pays for is taken from the file."
# A sweep measures its particles in their own coordinates, where a near tie may fall the other way.
_PARTICLES_PRECISION = 1e-6


def noted(terms: Terms, exact: bool) -> Terms:
    """With what was checked, and what was not."""
    return terms.assuming(Caution(_RECOMPUTED), Caution(_TAKEN_BY_SUM if exact else _TAKEN))


def training_of(setup: Setup, data: Dataset, found: Differences) -> Training:
    """The rows of the energy, and the certified ones: all but the first in the split's order."""
    terms = setup.terms
    found.require(terms.provenance["data_hash"] == data.fingerprint, "the data's hash is not the stated one")
    found.require(
        0 <= setup.set_aside < data.examples,
        f"{setup.set_aside} examples of {data.examples} cannot have been set aside",
    )
    found.raise_any()
    training, m = training_rows(setup, data, encoded(setup.schema, data))
    found.compare("the number of certified examples", terms.m, m)
    found.compare("the number of examples", setup.m, data.examples)
    found.compare("the number of rows", setup.rows, data.m)
    found.compare("the energy's total weight", setup.mass, training.rows.energy_weights.sum())
    found.check_ledger(terms.choices)
    return training


def verified_posterior(post: PosteriorRecord, training: Training, found: Differences) -> PosteriorRecord:
    setup = post.setup
    sampling = post.sampling
    pick = post.pick
    chains, count = sampling.statistics["risk"].shape
    if pick is not None:
        preset = [(0, 0)] if sampling.exact else [(chain, count - 1) for chain in range(chains)]
        if not found.require(pick.place in preset, f"the picked draw {pick.place} is not at a preset place"):
            found.raise_any()
        found.check_ledger(pick.choices)
    if sampling.exact:
        again = assembly.of_sum(setup, training, finite_path(setup, training), post.lam, post.draws["voter"])
        found.compare("a voter's weight", sampling.exact_weights, again.sampling.exact_weights)
        found.compare("log Z", post.chain_log_z, again.chain_log_z)
        found.compare(
            "a draw's training risk", sampling.statistics["risk"], again.sampling.statistics["risk"]
        )
    else:
        energy = sampling.statistics["risk"].astype(np.float64) * setup.mass
        _check_energies(post, training, energy, found)
        again = assembly.of_draws(
            setup,
            training,
            post.lam,
            post.draws,
            energy,
            post.chain_log_z,
            sampling,
            None if pick is None else pick.place,
            post.evidence.nans,
        )
    found.compare("the training risk", post.risk, again.risk)
    found.compare("on the certified rows", post.evidence, again.evidence)
    found.compare("the picked draw", pick and pick.evidence, again.pick and again.pick.evidence)
    own = pick and again.pick and replace(pick, evidence=again.pick.evidence)
    setup = replace(setup, terms=noted(setup.terms, sampling.exact))
    return replace(post, setup=setup, evidence=again.evidence, pick=own)


def _check_energies(
    post: PosteriorRecord, training: Training, stated: np.ndarray, found: Differences
) -> None:
    """Khat must subtract the energy that was sampled, so the stated one stays if rounding explains it."""
    rows = training.rows
    with on_all_cores(drawn_ensemble(post.setup, post.draws), len(rows.y)) as ensemble:
        energy, slack = energies(ensemble, rows)
        if (off := differing(stated, energy, slack)).any():
            members = {name: values[off][None] for name, values in post.draws.items()}
            doubtful = replace(ensemble, members=members, weights=np.ones((1, off.sum())))
            slack[off] += at_stake_in_ties(doubtful, rows)[0]
    found.compare("a draw's energy", stated, energy, slack)


def verified_selection(selection: SelectionRecord, data: Dataset, found: Differences) -> SelectionRecord:
    terms = selection.global_terms
    prior = selection.prior_weights
    posteriors = []
    found.require(prior.min() >= 0, "a model's prior weight is negative")
    found.compare("the sum of the models' prior weights", prior.sum(), 1.0)
    for own in (terms, selection.local_terms):
        found.check_ledger(own.choices)
        for name in ("data_hash", "split_seed", "split_key"):
            found.require(
                own.provenance[name] == selection.setup.terms.provenance[name], f"{name} is not the models'"
            )
        found.compare("the number of certified examples", own.m, selection.setup.terms.m)
    for index, post in enumerate(selection.posteriors):
        part = found.of(f"model {index}")
        training = training_of(post.setup, data, part)
        part.compare("lam", post.lam, selection.lam)
        part.compare("the number of certified examples", post.setup.terms.m, terms.m)
        part.require(
            post.setup.terms.provenance["split_key"] == terms.provenance["split_key"], "the split is another"
        )
        due = paying_for_model(post, terms, float(prior[index])).setup.terms.choices
        part.compare_ledgers(post.setup.terms.choices, due)
        posteriors.append(verified_posterior(post, training, part))
        if post.sampling.exact:
            curve = Curve(finite_path(post.setup, training), post.setup)
            part.compare(
                "log Z", selection.log_z[:, index], curve.for_selection(selection.lam, selection.beta)
            )
    found.raise_any()
    # A range that does not start at 0 shifts every model's log Z alike, which leaves the weights as they are.
    at_lam = np.array([post.log_z for post in posteriors])
    due_weights = bounds.local_weights(
        prior, at_lam - at_lam.max() + selection.log_z[1].min(), selection.log_z[1]
    )
    found.compare("a model's weight", selection.weights, due_weights)
    picked = pick_model(posteriors, due_weights, Seed(terms.provenance["seed"]))
    found.require(selection.picked == picked, f"the seed picks model {picked}, not {selection.picked}")
    exact = all(post.sampling.exact for post in posteriors)
    return replace(selection, posteriors=tuple(posteriors), global_terms=noted(terms, exact))


def verified_sweep(
    sweep: SweepRecord, training: Training, best: ParticlesRecord | None, found: Differences
) -> SweepRecord:
    """A sum is checked at every lam. A run is checked at its `best` lam, whose particles were replayed."""
    setup = sweep.setup
    path = sweep.path
    if best is None:
        again = finite_path(setup, training)
        for name in ("log_z", "log_weights", "energy", "certified_risk"):
            found.compare(f"the voters' {name.replace('_', ' ')}", getattr(path, name), getattr(again, name))
    else:
        found.compare_ledgers(setup.terms.choices, (choice_of_lam(len(sweep.lams)),))
        measured = measure_ensemble(best.ensemble, training.certified_rows, None, kl=0.0, exact=False)
        stated = sweep.certificate().risk
        found.compare(
            "the risk on the certified rows", stated, measured.risk, _PARTICLES_PRECISION * abs(stated)
        )
    return replace(sweep, setup=replace(setup, terms=noted(setup.terms, path.exact)))
