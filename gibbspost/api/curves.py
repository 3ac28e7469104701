"""`compare` over a list of temperatures: one sweep, and the best Gaussian at each of its lams."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gibbspost._support.checks import check_number
from gibbspost.api.problem import Problem
from gibbspost.api.sweep import sweep_problem
from gibbspost.certificates.gibbs import gibbs_certificate
from gibbspost.data import Dataset, Rows, read
from gibbspost.learners import PBGD
from gibbspost.records.comparison import ComparisonRecord, Row
from gibbspost.records.evaluation import Evaluation
from gibbspost.records.sweep import choice_of_lam
from gibbspost.results.sweep import Sweep
from gibbspost.sampling.options import Run


def check_lams(given: Any) -> list[float]:
    """The distinct values, in order."""
    if not len(given):
        raise ValueError("lam is an empty list; give at least one number")
    return sorted({check_number("each of lam", lam) for lam in given})


def compare_curves(
    problem: Problem,
    dataset: Dataset,
    gaussian: PBGD,
    lams: list[float],
    test: tuple[tuple[Any, np.ndarray], np.ndarray | None] | None,
    run: Run,
) -> ComparisonRecord:
    """`gaussian` is unfitted, with the problem's prior and split. `test` is ((X, y), groups)."""
    setup = problem.setup
    train = (dataset.table, setup.schema.labels(dataset.y))
    gaussians = {}
    # These come first, so that what they refuse is refused before the sampler is compiled.
    with run.progress.stage("learners", len(lams)):
        for lam in lams:
            began = time.perf_counter()
            fitted = clone(gaussian).set_params(C=lam).fit(dataset, train[1])
            gaussians[lam] = fitted, time.perf_counter() - began
            run.progress.advance()
    unseen = None if test is None else replace(read(test[0], like=setup.schema), groups=test[1])
    # A checkpoint keeps the sweep's test risks.
    run.checkpoint.claim(run.section("test"), str(unseen and unseen.fingerprint))
    held = None if unseen is None else Rows(setup.schema.encode(unseen.table), unseen.y, groups=unseen.groups)
    began = time.perf_counter()
    record = sweep_problem(problem, lams[-1], lambda _: np.array(lams), run, held)
    seconds_each = (time.perf_counter() - began) / len(lams)
    sweep = Sweep(record)
    rows: dict[Any, Row] = {}
    for index, lam in enumerate(lams):
        trained = Evaluation(float(sweep.risk[index]), math.nan)
        tested = None if test is None else Evaluation(float(sweep.test_risk[index]), math.nan)
        rows["gibbs", lam] = Row(sweep, record.certificate_at(index), trained, tested, seconds_each)
    for (lam, (fitted, seconds)), log_z in zip(gaussians.items(), sweep.log_z, strict=True):
        # Its own bound holds at every C at once. It pays for the list only so that the curves are alike.
        terms = fitted.__gibbspost_training__()[0].paying(choice_of_lam(len(lams)))
        risk = _energy(fitted, train[0], problem.training.rows) / setup.mass
        rows["pbgd3", lam] = Row(
            fitted,
            gibbs_certificate(terms, fitted.risk_, fitted.kl_, setup.delta),
            replace(fitted.evaluate(train, groups=dataset.groups), gibbs_risk=risk),
            None if test is None else fitted.evaluate(test[0], groups=test[1]),
            seconds,
            price_of(fitted, lam, log_z, train[0], problem.training.rows),
        )
    unit = "rows" if dataset.groups is None else "groups"
    return ComparisonRecord(rows, {}, setup.model, unit, tuple(lams))


def price_of(gaussian: PBGD, lam: float, log_z: float, X: Any, rows: Rows) -> float:
    """KL(Q_w || Q_lam) = lam m q + KL(Q_w || P) + log Z, with q over all of the rows in the energy."""
    return math.fsum([lam * _energy(gaussian, X, rows), gaussian.kl_, log_z])


def _energy(gaussian: PBGD, X: Any, rows: Rows) -> float:
    """`X` holds the same rows as the user gave them."""
    if rows.weights is None:
        return rows.examples * gaussian.evaluate(X, gaussian.classes_[rows.y], groups=rows.groups).gibbs_risk
    return float(rows.energy_weights @ gaussian.predict_proba(X)[np.arange(len(rows.y)), 1 - rows.y])
