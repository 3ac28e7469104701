"""`select`: weigh several models by how much their free energy falls between beta and lam."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from gibbspost import bounds
from gibbspost._support.checks import check_delta, check_number
from gibbspost.api.options import FilePath, check_lam, make_run, verb
from gibbspost.api.problem import Problem, make_problem, read_for, split_for
from gibbspost.api.sweep import sweep_problem
from gibbspost.certificates.evidence import value_range
from gibbspost.certificates.local import local_grid
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.data import Prepared
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss
from gibbspost.records.curve import Curve
from gibbspost.records.path import best_exact_lam, finite_path
from gibbspost.records.selection import SelectionRecord, paying_for_model, pick_model
from gibbspost.results.continuing import continue_chains
from gibbspost.results.selection import Selection
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.seeds import Stage

_LAM_OVERSHOOT = 1.5  # One step of the grid, so that a point at or above the best lam is reached.


@verb
def select(
    data: Any,
    models: Sequence[ModelSpec],
    *,
    weights: Sequence[float] | None = None,
    lam: float | str = "auto",
    loss: str | Loss = "zero_one",
    delta: float = 0.05,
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
) -> Selection:
    """Mix several models with the weights ν ∝ μ (Z(lam) / Z(beta))^(1/2), and bound the mixture's risk.

    Args:
        models: The candidates, listed without looking at the data.
        weights: Their prior weights μ, which are normalised. The default is equal weights.
        lam: A number, or `"auto"` to search a grid that depends on m alone. `beta` is always searched.
            Both searches are paid for.
        delta: What `delta=None` means on the result.

    The other options are `sample`'s. Only rows that no candidate's prior saw are certified.

    Returns:
        The mixture, with each model's weight and posterior.

    Raises:
        ValueError: If the data, a model or an option is bad.

    Examples:
        >>> models = [gp.Voters([lambda X, j=j: X[:, j] > 0]) for j in range(2)]
        >>> int(gp.select((X, y), models).weights.argmax())
        0
    """
    if not isinstance(models, Sequence) or isinstance(models, str) or not models:
        raise ValueError(f"models must be a list of models that is not empty; got {models!r}")
    candidates = [model_or_default(model) for model in models]
    prior = _check_weights(weights, len(models))
    fixed = check_lam(lam)
    loss = check_loss(loss)
    delta = check_delta(delta)
    value_range(loss)  # Raises unless the loss can be certified.
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    options = (candidates, prior.tolist(), fixed, loss, delta, reserve, split_seed)
    call = ("select", dataset.fingerprint, *options)
    run = make_run(call, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
    dataset = resumed_data(dataset, run, split_seed)
    splits = _on_common_rows([split_for(model, dataset, reserve, split_seed) for model in candidates])
    problems = [
        make_problem(model, loss, split, seed, delta) for model, split in zip(candidates, splits, strict=True)
    ]
    return _select(problems, prior, fixed, run)


def _select(problems: list[Problem], prior: np.ndarray, fixed: float | None, run: Run) -> Selection:
    terms = reduce(Terms.joined, (problem.setup.terms for problem in problems))
    delta = problems[0].setup.delta
    low, high = value_range(problems[0].setup.loss)
    span = (high - low) / problems[0].setup.lam_unit
    pairs, local_terms = local_grid(terms, span, fixed)
    lams = np.unique([lam for lam, _ in pairs])
    if sampled := [problem for problem in problems if not problem.is_finite]:
        for problem in sampled:
            problem.require_memory(run)
        # Sampled draws pay for the lam that their runs chose. Points that are not reached keep their share.
        terms = terms.paying(Choice.among(len(lams), "lam from a grid", "temperatures"))
        if fixed is None:
            top = max(_useful_lam(problems[index], run, index) for index in np.flatnonzero(prior).tolist())
            lams = lams[lams <= max(top, lams[0])]

    runs = [replace(run, seed=run.seed.child(Stage.MODEL, index)) for index in range(len(problems))]
    sweeps = [
        sweep_problem(problem, float(lams[-1]), lambda _: lams, own)
        for problem, own in zip(problems, runs, strict=True)
    ]
    curves = [swept.curve for swept in sweeps]
    reached = [pair for pair in pairs if pair[0] <= lams[-1]]
    lam, beta = min(reached, key=lambda pair: _score(curves, prior, pair, terms, local_terms, delta))
    index = int(np.searchsorted(lams, lam))
    posteriors = tuple(
        paying_for_model(continue_chains(swept, index, run.draws, run), terms, float(share))
        for swept, share in zip(sweeps, prior, strict=True)
    )
    log_z = np.array([curve.for_selection(lam, beta) for curve in curves]).T
    weights = _weights(curves, prior, lam, beta)
    picked = pick_model(posteriors, weights, run.seed)
    return Selection(
        SelectionRecord(weights, posteriors, lam, beta, prior, log_z, terms, local_terms, picked)
    )


def _useful_lam(problem: Problem, run: Run, index: int) -> float:
    """A lam past this model's best certificate, by a pilot that shares no keys with the model's run."""
    setup = problem.setup
    if problem.is_finite:
        path = finite_path(setup, problem.training)
        return _LAM_OVERSHOOT * best_exact_lam(path, setup, setup.delta)
    screen = replace(run, seed=run.seed.child(Stage.SCREEN, index))
    goal = Goal(None, problem.search(beyond=_LAM_OVERSHOOT), fine=True)
    return float(make_plan(problem.resuming(screen).target, goal, screen, then_draw=False).plan.lams[-1])


def _check_weights(weights: Any, count: int) -> np.ndarray:
    if weights is None:
        return np.full(count, 1 / count)
    if np.shape(weights) != (count,):
        raise ValueError(
            f"weights has the wrong length: it needs an entry for each of {count} models; got {weights!r}"
        )
    values = np.array([check_number("each of weights", weight) for weight in weights])
    if not values.any():
        raise ValueError("weights must not all be 0")
    return values / values.sum()


def _on_common_rows(splits: list[Prepared]) -> list[Prepared]:
    """Every prior saw a prefix of one permutation, so the shortest list of certified rows suits them all."""
    certified = min((data.split.certified_rows for data in splits), key=len)
    leaks = any(data.split.leaks for data in splits)
    return [
        replace(data, split=replace(data.split, certified_rows=certified, leaks=leaks)) for data in splits
    ]


def _weights(curves: list[Curve], prior: np.ndarray, lam: float, beta: float) -> np.ndarray:
    at_lam, at_beta = np.array([curve.log_z(lam, beta) for curve in curves]).T
    return bounds.local_weights(prior, at_lam, at_beta)


def _score(
    curves: list[Curve],
    prior: np.ndarray,
    pair: tuple[float, float],
    terms: Terms,
    local_terms: Terms,
    delta: float,
) -> float:
    """The global plus the partially local bound at this pair's weights, since one mixture serves both."""
    lam, beta = pair
    weights = _weights(curves, prior, lam, beta)
    span = curves[0].span
    low = value_range(curves[0].setup.loss)[0]
    at_lam, at_beta, risks, _ = np.array([curve.read(lam, beta) for curve in curves]).T
    local = 0.0
    if not curves[0].setup.local_refusal:
        local = bounds.partially_local(
            weights, prior, at_lam, at_beta, terms.m, lam * span, beta * span, local_terms.share(delta)
        )
    kl = bounds.mixture_kl(weights, prior, [curve.read(lam, 0.0).kl for curve in curves])
    return local + bounds.seeger(
        float(np.clip((weights @ risks - low) / span, 0, 1)), kl, terms.m, terms.share(delta)
    )
