"""`sample` and `localized_prior`."""

from collections.abc import Callable, Sequence
from typing import Any

from gibbspost._support.checks import check_number
from gibbspost.api.function import function_problem, is_function, refuse_options
from gibbspost.api.options import FilePath, check_lam, make_run, verb
from gibbspost.api.problem import Problem, make_problem, read_for, split_for
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss
from gibbspost.records import assembly
from gibbspost.records.path import best_exact_lam, finite_path
from gibbspost.results.function_posterior import posterior_of
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.run import anneal_and_draw


@verb
def sample(
    data: Any,
    lam: float | str = "auto",
    *,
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
    draws: int = 1000,
    particles: int | None = None,
    moves: int | None = None,
    checkpoint: FilePath | None = None,
) -> Posterior:
    """Sample Q(h) ∝ P(h) exp(-lam m R_S(h)), and certify the draws.

    Args:
        data: `(X, y)`, a DataFrame, or the path of a CSV, TSV, Parquet or xlsx file. For a NumPyro
            function, a dict of its keyword arguments.
        lam: The inverse temperature, per example. `"auto"` takes the smallest whose certificate, as the pilot
            estimates it, is within 1% of the best. For a classification loss with no range, that is the
            certificate of the error rate. For a NumPyro function it is 1.
        model: The prior and the scores. The default is `Linear()`. A plain NumPyro function with `obs=` or
            `factor` brings its own likelihood, which `lam` tempers. It has no `loss` and no certificate.
        loss: A `Loss`, or one of `"zero_one"`, `"probit"`, `"hinge"`, `"logistic"`, `"exponential"`,
            `"squared"` and `"absolute"`.
        target: The column that holds the labels, for a table. Your own regression loss may take a list.
        drop: Columns of a table to leave out.
        groups: A column's name, or one label a row, for rows that are not independent, such as a patient's
            visits. A group is then one example: `m`, `reserve` and every split count groups, and a group's
            loss is the mean over its rows. `False` says that the rows are independent, whatever a column
            looks like.
        sample_weight: A column's name, or one weight a row. It multiplies the row's loss in the energy, so a
            weight of 2 is the row twice. The certified risk stays the plain one.
        reserve: How many rows to fit the preprocessing on. They are never certified. The default is about
            sqrt(m). With 0 it is fitted on all rows, and the certificate is then only an estimate. A
            regression whose loss has no range has no certificate, so there the default is 0.
        split_seed: With a hash of the data, it fixes which rows are reserved.
        seed: Fixes the Monte Carlo noise.
        progress: Show progress on stderr. By default a terminal or a notebook gets a live bar, and a file
            gets a few lines if the run is long.
        sampler: `"exact_hmc"` for the 0-1 loss on linear scores, NumPyro's `"nuts"` or `"hmc"`, or the
            gradient-free `"slice"`. With `"auto"` the pilot picks the move that does the least work.
        chains: The number of independent runs.
        draws: The draws kept from each.
        particles: The particles with which each chain anneals. More give a better log Z and a tighter bound.
            By default the pilot chooses.
        moves: The MCMC moves at each rung of the annealing. By default the pilot chooses.
        checkpoint: A file in which to keep the run's state. The same call then resumes, to the same draws.

    Returns:
        A `Posterior`.

    Raises:
        ValueError: If the data, the model, the loss or an option cannot be used. The message has the cause.

    Examples:
        >>> post = gp.sample((X, y), 1.0, draws=10)
        >>> post.certificate().guaranteed
        True
    """
    chosen = check_lam(lam)
    if is_function(model):
        refuse_options(
            loss=loss, target=target, drop=drop, groups=groups, sample_weight=sample_weight, reserve=reserve
        )
        problem = function_problem(model, data)
        chosen = 1.0 if chosen is None else chosen
        named = ("sample", problem.setup.terms.provenance["data_hash"], chosen, model)
        run = make_run(named, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
        return sample_problem(problem, chosen, run)
    model = model_or_default(model)
    loss = check_loss(loss)
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    call = ("sample", dataset.fingerprint, chosen, model, loss, reserve, split_seed)
    run = make_run(call, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
    dataset = resumed_data(dataset, run, split_seed)
    return sample_problem(
        make_problem(model, loss, split_for(model, dataset, reserve, split_seed), seed), chosen, run
    )


def sample_problem(problem: Problem, lam: float | None, run: Run) -> Posterior:
    """The posterior at `lam`, or at the lam of the best certificate if that is None."""
    problem = problem.resuming(run)
    setup = problem.setup
    training = problem.training
    if problem.is_finite:
        path = finite_path(setup, training)
        lam = best_exact_lam(path, setup, setup.terms.share(setup.delta)) if lam is None else lam
        return Posterior(assembly.from_sum(setup, training, path, lam, (run.chains, run.draws), run.seed))
    goal = Goal(lam, problem.search() if lam is None else None)
    problem.require_memory(run)
    pilot = make_plan(problem.target, goal, run)
    chains = anneal_and_draw(problem.target, pilot, run)
    return posterior_of(
        assembly.from_chains(setup, training, pilot.plan, chains, run.seed, problem.target.scale_free)
    )


@verb
def localized_prior(
    data: Any,
    beta: float,
    *,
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
    draws: int = 1000,
    particles: int | None = None,
    moves: int | None = None,
    checkpoint: FilePath | None = None,
) -> Posterior:
    """Catoni's localised prior: the Gibbs posterior at `beta`. The options are `sample`'s.

    It depends on the data, so it cannot stand in for the prior of a global bound. Use `Sweep.local_bound`.

    Returns:
        A `Posterior` whose `lam` is `beta`.

    Raises:
        ValueError: If `beta` is negative, and as `sample` does.

    Examples:
        >>> gp.localized_prior((X, y), 0.1, draws=10).lam
        0.1
    """
    options = {name: value for name, value in locals().items() if name != "beta"}
    return sample(lam=check_number("beta", beta), **options)
