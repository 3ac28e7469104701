"""`sweep`: one set of annealing runs, read at many temperatures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gibbspost._support.checks import check_number
from gibbspost._support.limits import require_memory
from gibbspost.api.function import function_problem, is_function, refuse_options
from gibbspost.api.options import FilePath, make_run, verb
from gibbspost.api.problem import Problem, make_problem, read_for, split_for
from gibbspost.api.risks import risk_from_energy, risk_reader
from gibbspost.data import Rows, read
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss, data_task
from gibbspost.records.path import Path, best_exact_lam, finite_path, rung_below
from gibbspost.records.sweep import SweepRecord, choice_of_lam
from gibbspost.results.sweep import Sweep
from gibbspost.sampling.anneal import Population, pick
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.run import anneal_and_observe
from gibbspost.sampling.seeds import Stage

_DEFAULT_LAM_COUNT = 25
# The default sweep ends at this multiple of the best lam. That is just far enough to see the bound turn up,
# since log Z gets noisier with lam.
_LAM_OVERSHOOT = 2.0
_EXACT_LAM_OVERSHOOT = 8.0  # A sum has no noise, and its bound tends to be flatter.
# The limit on walkers × dim that a chain keeps at each lam. Those walkers give the parameters' moments, and a
# posterior goes on from them.
_MAX_KEPT_COORDINATES = 4096


@verb
def sweep(
    data: Any,
    lams: Sequence[float] | np.ndarray | None = None,
    *,
    test: Any = None,
    model: ModelSpec | Callable[..., Any] | None = None,
    loss: str | Loss = "zero_one",
    target: str | Sequence[str] | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
    reserve: int | None = None,
    split_seed: int = 0,
    seed: int = 0,
    progress: bool | None = None,
    sampler: str = "auto",
    chains: int = 4,
    particles: int | None = None,
    moves: int | None = None,
    checkpoint: FilePath | None = None,
) -> Sweep:
    """Follow the posterior through its temperatures: log Z, risk, KL, free energy and the certificate.

    Args:
        lams: The temperatures to report, in any order. They add no work. The default is 25 of them, up to
            a few times the best; for a loss with no range or a NumPyro function, up to 1.
        test: More labelled rows, on which to report the Gibbs risk. If `groups` names a column that
            they have, it is the mean over their groups.

    The other options are `sample`'s.

    Returns:
        A `Sweep`.

    Raises:
        ValueError: If `lams` is empty or has a negative value, and as `sample` does.

    Examples:
        >>> gp.sweep((X, y), [0.1, 1.0]).log_z.shape
        (2,)
    """
    wanted = _check_lams(lams)
    given = _default_lams(1.0) if wanted is None else np.array(wanted)
    if is_function(model):
        refuse_options(
            test=test,
            loss=loss,
            target=target,
            drop=drop,
            groups=groups,
            sample_weight=sample_weight,
            reserve=reserve,
        )
        problem = function_problem(model, data)
        named = ("sweep", problem.setup.terms.provenance["data_hash"], wanted, model)
        run = make_run(named, seed, progress, sampler, chains, 1, particles, moves, checkpoint)
        return Sweep(sweep_problem(problem, float(given.max()), lambda top: given, run))
    model = model_or_default(model)
    loss = check_loss(loss)
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    prepared = split_for(model, dataset, reserve, split_seed)
    held = None if test is None else read(test, task=data_task(loss), like=prepared.schema)
    call = ("sweep", dataset.fingerprint, held and held.fingerprint, wanted, model, loss, reserve, split_seed)
    run = make_run(call, seed, progress, sampler, chains, 1, particles, moves, checkpoint)
    if (resumed := resumed_data(dataset, run, split_seed)) is not dataset:
        prepared = split_for(model, resumed, reserve, split_seed)
    rows = None if held is None else Rows(prepared.schema.encode(held.table), held.y, groups=held.groups)
    problem = make_problem(model, loss, prepared, seed)
    if wanted is None and loss.value_range is not None:
        return Sweep(sweep_problem(problem, None, _default_lams, run, rows))
    return Sweep(sweep_problem(problem, float(given.max()), lambda top: given, run, rows))


def _check_lams(lams: Any) -> list[float] | None:
    if lams is None:
        return None
    values = np.atleast_1d(np.asarray(lams, dtype=object if isinstance(lams, list | tuple) else None))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"lams must be a list of at least one number; got {lams!r}")
    return [check_number("each of lams", lam) for lam in values.tolist()]


def _default_lams(top: float) -> np.ndarray:
    return np.geomspace(top / 200, top, _DEFAULT_LAM_COUNT)


def sweep_problem(
    problem: Problem,
    top: float | None,
    lams_up_to: Callable[[float], np.ndarray],
    run: Run,
    test: Rows | None = None,
) -> SweepRecord:
    """Anneal to `top`, or past the best lam if that is None. The lams are fixed before the chains start."""
    problem = problem.resuming(run)
    setup = problem.setup
    training = problem.training
    plan = starts = None
    if problem.is_finite:
        path = finite_path(setup, training, test)
        best = max(best_exact_lam(path, setup, setup.delta), setup.lam_unit / np.sqrt(setup.m))
        lams = lams_up_to(_EXACT_LAM_OVERSHOOT * best if top is None else top)
    else:
        goal = Goal(
            top,
            problem.search(beyond=_LAM_OVERSHOOT) if top is None else None,
            fine=True,
            reported=lams_up_to,
        )
        problem.require_memory(run)
        plan = make_plan(problem.target, goal, run, then_draw=False).plan
        lams = lams_up_to(float(plan.lams[-1]))
        path, starts = _anneal(problem, plan, np.unique(lams), run, test)
    # An exact sum is bounded at every lam at once. A run's particles at each lam need an event of their own.
    terms = setup.terms if problem.is_finite else setup.terms.paying(choice_of_lam(len(lams)))
    return SweepRecord(lams, replace(setup, terms=terms), training, path, plan, starts, run.seed, run.chains)


class _Seen(NamedTuple):
    """chains × rungs × ..., but for `starts`, which has some particles for each reported lam."""

    log_z: np.ndarray
    log_weights: np.ndarray
    energy: np.ndarray
    certified_risk: np.ndarray
    test_risk: np.ndarray
    clipped: np.ndarray
    starts: np.ndarray


def _anneal(
    problem: Problem, plan: Plan, lams: np.ndarray, run: Run, test: Rows | None
) -> tuple[Path, np.ndarray]:
    """The path, and some particles of each chain at each of the sorted `lams`."""
    rungs = len(plan.lams)
    dim = problem.target.dim
    particles = run.particles_under(plan)
    walkers = int(np.clip(_MAX_KEPT_COORDINATES // dim, 1, plan.walkers))
    # Four numbers are kept for each particle at each rung, and joining the chains copies them twice.
    require_memory(
        3 * 8 * run.chains * (4 * rungs * particles + len(lams) * walkers * dim),
        f"a path of {rungs:,} rungs and {len(lams):,} lams, with {run.chains * particles:,} particles,",
        "use fewer chains, particles or lams",
    )
    setup = problem.setup
    # With no certificate to get, the energy is all that is needed.
    reads_energy = setup.loss.value_range is None and setup.weight is None and setup.terms.m == setup.m
    certified = None if reads_energy else risk_reader(setup, problem.training.certified_rows)
    estimated = risk_from_energy(problem.setup, problem.training)
    tested = None if test is None else risk_reader(problem.setup, test)
    below = np.array([rung_below(plan.lams, lam) for lam in lams])

    def observe(rung: int, chains: tuple[int, ...], population: Population) -> _Seen:
        seen = {name: getattr(population, name) for name in ("log_z", "log_weights", "energy")}
        own = [(z, chain) for z, chain in zip(population.z, chains, strict=True)]
        rngs = [run.seed.rng(Stage.COMPLETE, chain, rung) for chain in chains]
        if certified is None:
            readings = [(energy / setup.mass, 0) for energy in population.energy]
        elif estimated is None or rung in below:  # Only the rungs below the reported lams have certificates.
            readings = list(map(certified, population.z, rngs))
        else:
            readings = [(risks, 0) for risks in map(estimated, population.z, population.energy, rngs)]
        seen["certified_risk"], seen["clipped"] = (np.array(values) for values in zip(*readings, strict=True))
        seen["test_risk"] = np.full(population.energy.shape, np.nan)
        if tested is not None:
            seen["test_risk"] = np.array(
                [tested(z, run.seed.rng(Stage.COMPLETE, chain, rung))[0] for z, chain in own]
            )
        kept = [
            pick(
                population,
                lams[index] - plan.lams[rung],
                [run.seed.rng(Stage.PICK, c, index) for c in chains],
                walkers,
            )[0]
            for index in np.flatnonzero(below == rung).tolist()
        ]
        starts = (
            np.stack(kept, axis=1) if kept else np.zeros((len(chains), 0, walkers, dim), population.z.dtype)
        )
        return _Seen(**{name: values[:, None] for name, values in seen.items()}, starts=starts)

    seen, least_ess, nans = anneal_and_observe(problem.target, plan, run, _Seen, observe)
    path = Path(
        plan.lams,
        seen.log_z,
        seen.log_weights,
        seen.energy,
        seen.certified_risk,
        seen.test_risk,
        least_ess=float(least_ess.min()),
        clipped=int(seen.clipped.sum()),
        nans=int(nans.sum() + np.isnan(seen.certified_risk).sum()),
    )
    return path, seen.starts
