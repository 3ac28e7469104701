"""The records of what is sampled on from a sweep."""

from dataclasses import replace

import numpy as np

from gibbspost._support.limits import require_draws
from gibbspost.models.make_target import make_target
from gibbspost.models.scoring.ensemble import Ensemble
from gibbspost.models.target import Target
from gibbspost.records import assembly
from gibbspost.records.path import rung_below
from gibbspost.records.posterior import ParticlesRecord, PosteriorRecord
from gibbspost.records.sweep import SweepRecord, choice_of_lam
from gibbspost.sampling import continuing
from gibbspost.sampling.options import Run
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.seeds import Stage
from gibbspost.sampling.weights import reweight


def _target(sweep: SweepRecord) -> Target:
    return make_target(sweep.setup.predictor, sweep.setup.loss, sweep.training.rows)


def continue_chains(sweep: SweepRecord, index: int, draws: int, within: Run) -> PosteriorRecord:
    """Draw on from the particles kept at `lams[index]`, with the progress and checkpoint of `within`."""
    lam = float(sweep.lams[index])
    setup = sweep.setup
    plan = sweep.plan
    require_draws(sweep.chains, draws, setup.predictor.draw_size)
    distinct = int(np.searchsorted(np.unique(sweep.lams), lam))
    seed = sweep.seed.child(Stage.CONTINUE, distinct)
    if plan is None or sweep.starts is None:
        return assembly.from_sum(setup, sweep.training, sweep.path, lam, (sweep.chains, draws), seed)
    run = Run(seed, plan.option, sweep.chains, draws, progress=within.progress, checkpoint=within.checkpoint)
    target = _target(sweep)
    log_z = sweep.reading.log_z[:, index].copy()
    drawn = continuing.draw_on(target, lam, run, sweep.starts[:, distinct], log_z, sweep.path.nans)
    return assembly.from_chains(setup, sweep.training, *drawn, seed, target.scale_free)


def sample_afresh(sweep: SweepRecord, position: int, lam: float, draws: int, within: Run) -> PosteriorRecord:
    """No share of delta was kept for this lam. A run with new streams needs none, nor does a sum."""
    setup = sweep.setup
    training = sweep.training
    seed = sweep.seed.child(Stage.SCREEN, position)
    require_draws(sweep.chains, draws, setup.predictor.draw_size)
    if sweep.plan is None:
        return assembly.from_sum(setup, training, sweep.path, lam, (sweep.chains, draws), seed)
    run = Run(seed, sweep.plan.option, sweep.chains, draws, progress=within.progress)
    target = _target(sweep)
    return assembly.from_chains(
        setup, training, *continuing.draw_afresh(target, lam, run), seed, target.scale_free
    )


def paying_for_pick(post: PosteriorRecord, sweep: SweepRecord) -> PosteriorRecord:
    """Each lam picks a draw of its own, so the choice of lam costs a draw even where the sum is exact."""
    if post.pick is None:
        return post
    return replace(post, pick=replace(post.pick, choices=(choice_of_lam(len(sweep.lams)),)))


def replay_particles(sweep: SweepRecord, lam: float) -> ParticlesRecord:
    """Repeat the annealing from its seed."""
    setup = sweep.setup
    path = sweep.path
    plan = sweep.plan
    seed = sweep.seed
    assert plan is not None
    wanted = rung_below(plan.lams, lam)
    energy = path.energy[:, wanted]
    run = Run(seed, plan.option, sweep.chains, particles=energy.shape[1], progress=Progress(None))
    z = continuing.replayed(_target(sweep), plan, run, wanted, energy)
    members = assembly.named_draws(setup, z, seed, wanted)
    log_weights, _ = reweight(path.log_weights[:, wanted], energy.astype(np.float64), lam - plan.lams[wanted])
    return ParticlesRecord(lam, setup, Ensemble(setup.predictor, setup.loss, members, np.exp(log_weights)))
