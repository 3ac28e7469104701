"""`compare`: the Gibbs posterior beside its Gaussian approximations and two baselines, on one split."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from gibbspost._support.checks import check_delta
from gibbspost.api.baselines import GaussianSVM, HeldOutSVM
from gibbspost.api.curves import check_lams, compare_curves, price_of
from gibbspost.api.options import FilePath, check_lam, is_list, make_run, verb
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.api.sample import sample_problem
from gibbspost.data import Dataset, Prepared, Schema, read
from gibbspost.learners import PBGD
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss
from gibbspost.models.priors.learned_prior import LearnedPrior, base_and_fraction
from gibbspost.records.comparison import ComparisonRecord, Row
from gibbspost.results.comparison import Comparison
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.seeds import Stage
from gibbspost.tables import names

ROWS = ("gibbs", "pbgd1", "pbgd2", "pbgd3", "gibbs_learned_prior", "svm", "holdout")
_ON_THE_SAME_PRIOR = ("pbgd1", "pbgd3", "svm")
Pair = tuple[Any, np.ndarray]


@verb
def compare(
    data: Any,
    *,
    test: Any = None,
    model: ModelSpec | None = None,
    lam: float | str | Sequence[float] | np.ndarray = "auto",
    delta: float = 0.05,
    learners: Sequence[Any] | Mapping[str, Any] = (),
    target: str | None = None,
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
) -> Comparison:
    """Certify the Gibbs posterior, PBGD1 to 3, a learned prior, an SVM and a hold-out SVM, for two classes.

    Each row's bound spends the whole of `delta`. To keep the best of K rows, pass `delta / K`.

    Args:
        test: Labelled rows on which to measure risks. Nothing is fitted on them.
        model: `Linear` (the default), `Kernel` or `Stumps`. A `LearnedPrior` of one sets the share of rows
            that `pbgd2`, `gibbs_learned_prior` and `holdout` learn from, which is otherwise a half.
        lam: The inverse temperature of both Gibbs rows. PBGD3 takes the `gibbs` row's as its C. With a list,
            the rows are `gibbs` and `pbgd3` at each of them, from one sweep. They then share the prior of
            `model`, and each method's bounds hold at once. `draws` is not used.
        delta: The chance that a given row's bound fails.
        learners: More rows: a list of estimators such as `MinCq()`, or a dict that names them. A copy of
            each is fitted, with its own model and this call's split.

    The other options are `sample`'s.

    Returns:
        A `Comparison`.

    Raises:
        ValueError: If the data does not have two classes, PBGD does not take the model, or `learners` comes
            with a list of `lam`.

    Examples:
        >>> curves = gp.compare((X, y), lam=[0.3, 1.0], particles=32)
        >>> len(curves.to_frame())
        4
    """
    lams = check_lams(lam) if is_list(lam) else None
    chosen = None if lams else check_lam(lam)
    delta = check_delta(delta)
    loss = Loss("zero_one")
    refusal = "compare takes the models that PBGD takes: Linear, Kernel or Stumps"
    base, fraction = base_and_fraction(model_or_default(model), refusal)
    learned = LearnedPrior(base, fraction) if fraction else LearnedPrior(base)
    extras = _named_copies(learners, reserve, split_seed)
    if lams and extras:
        raise ValueError("learners= have no temperature, so they need one lam and not a list")
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    if dataset.classes is None or len(dataset.classes) != 2:
        raise ValueError("compare is for two classes, as PBGD is; for more, use sample or certify")
    call: tuple[Any, ...] = ("compare", dataset.fingerprint, chosen, learned, delta, reserve, split_seed)
    call += (lams, fraction) if lams else ()
    run = make_run(call, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
    dataset = resumed_data(dataset, run, split_seed)
    if lams:
        prior = learned if fraction else base
        prepared = split_for(prior, dataset, reserve, split_seed)
        tested = None if test is None else _like_training(test, dataset, prepared.schema)
        gaussian = PBGD(variant=3, model=prior, reserve=reserve, random_state=split_seed)
        problem = make_problem(prior, loss, prepared, seed, delta)
        return Comparison(compare_curves(problem, dataset, gaussian, lams, tested, run))
    whole, halves = (split_for(each, dataset, reserve, split_seed) for each in (base, learned))
    classes = np.asarray(dataset.classes)
    train = (dataset.table, classes[dataset.y])
    unseen, unseen_groups = (
        (None, None) if test is None else _like_training(test, dataset, whole.schema, halves.schema)
    )
    shared: dict[str, Any] = {"reserve": reserve, "random_state": split_seed}
    rows: dict[str, Row] = {}

    def add(name: str, fit: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        fitted = fit()
        certificate = fitted.certificate(delta)
        seconds = time.perf_counter() - began
        tested = None if unseen is None else fitted.evaluate(unseen, groups=unseen_groups)
        rows[name] = Row(fitted, certificate, fitted.evaluate(train, groups=dataset.groups), tested, seconds)
        return fitted

    def gibbs(index: int, prior: ModelSpec, split: Prepared) -> Posterior:
        own = replace(run, seed=run.seed.child(Stage.MODEL, index))
        return sample_problem(make_problem(prior, loss, split, seed, delta), chosen, own)

    # These come first, so that what they refuse is refused before the sampler is compiled.
    with run.progress.stage("learners", len(extras) + 4):
        direct = {
            **extras,
            "pbgd1": PBGD(variant=1, model=base, **shared),
            "pbgd2": PBGD(variant=2, model=learned, **shared),
            "svm": GaussianSVM(model=base, **shared),
        }
        for name, learner in direct.items():
            add(name, partial(learner.fit, dataset, train[1]))
            run.progress.advance()
        add("holdout", partial(HeldOutSVM.train, base, dataset, halves.made_dense()))
    post = add("gibbs", partial(gibbs, 0, base, whole))
    add("pbgd3", partial(PBGD(variant=3, C=post.lam, model=base, **shared).fit, dataset, train[1]))
    add("gibbs_learned_prior", partial(gibbs, 1, learned, halves))

    for name in _ON_THE_SAME_PRIOR:
        rows[name] = replace(
            rows[name], price=price_of(rows[name].fitted, post.lam, post.log_z, train[0], whole.rows)
        )
    margins = {name: _margins(rows[name].fitted, unseen or train, classes) for name in ROWS[:2]}
    return Comparison(
        ComparisonRecord(
            {name: rows[name] for name in (*ROWS, *extras)},
            margins,
            base.describe(),
            "rows" if dataset.groups is None else "groups",
        )
    )


def _named_copies(learners: Any, reserve: int | None, split_seed: int) -> dict[str, Any]:
    """Unfitted copies on this call's split. A second `MinCq` in a list is named "mincq_2"."""
    if not isinstance(learners, list | tuple | Mapping):
        raise ValueError(f"learners must be a list, such as [gibbspost.MinCq()], or a dict; got {learners!r}")
    given = learners.items() if isinstance(learners, Mapping) else [(None, each) for each in learners]
    copies: dict[str, Any] = {}
    for name, learner in given:
        if not (isinstance(learner, BaseEstimator) and hasattr(learner, "certificate")):
            raise ValueError(
                f"each of learners must be an instance of MinCq, KLVote, PBSC, PBGD or GibbsClassifier; got "
                f"{learner!r}. To certify any other classifier, use holdout"
            )
        if name is None:
            kind = type(learner).__name__.lower()
            options = (kind, *(f"{kind}_{count}" for count in range(2, len(learners) + 1)))
            name = next(option for option in options if option not in copies)
        if name in ROWS or not isinstance(name, str):
            raise ValueError(f"a learner's name must be a string other than {', '.join(ROWS)}; got {name!r}")
        own = learner.get_params().get("reserve")
        copies[name] = clone(learner).set_params(
            random_state=split_seed, reserve=reserve if own is None else own
        )
    return copies


def _like_training(test: Any, dataset: Dataset, *schemas: Schema) -> tuple[Pair, np.ndarray | None]:
    """The test rows, laid out as the training rows are, which scikit-learn insists on; and their groups."""
    first = schemas[0]
    if not first.from_table:
        rows = read(test, like=first)
        return (first.encode(rows.table), first.labels(rows.y)), rows.groups
    columns = list(dataset.table.columns)
    rows = read(test, like=replace(first, source_columns=tuple(columns), names=tuple(columns)))
    table = (
        rows.table
        if isinstance(rows.table, pd.DataFrame)
        else pd.DataFrame(np.asarray(rows.table), columns=columns)
    )
    for schema in schemas:
        schema.encode(table)
    found = names.match(columns, list(table.columns))
    table = table[list(found.values())].set_axis(list(found), axis=1).reindex(columns=columns)
    return (table, first.labels(rows.y)), rows.groups


def _margins(fitted: Any, rows: Pair, classes: np.ndarray) -> np.ndarray:
    """For each row, the posterior's mass on the right class, less its mass on the wrong one."""
    lead = 2 * fitted.predict_proba(rows[0])[:, 1] - 1
    return np.where(rows[1] == classes[1], lead, -lead)
