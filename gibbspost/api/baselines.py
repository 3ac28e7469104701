"""`compare`'s two baselines. Both are scikit-learn's linear SVM on the model's own features."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from gibbspost import bounds
from gibbspost._support.checks import check_delta
from gibbspost.api.holdout import certify_held_out
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.moments import fixed_moments
from gibbspost.certificates.terms import Terms
from gibbspost.certificates.vote import standard_bounds
from gibbspost.data import Dataset, Prepared, Rows, Schema, read, read_unencoded
from gibbspost.data.splits import folds
from gibbspost.learners.base import DEFAULT_DELTA
from gibbspost.learners.pbgd import PBGD
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear_scores import FeatureMap
from gibbspost.records.evaluation import Evaluation

_STRENGTHS = (0.1, 1.0, 10.0, 100.0)
_FOLDS = 3
_TUNING_ROWS = 3000


def tuned_svm(signed: np.ndarray, rows: Rows) -> tuple[np.ndarray, float]:
    """The SVM's weights for the rows y φ(x), and its C: the least with the fewest cross-validation errors."""
    weights = rows.energy_weights
    tuning = signed[:_TUNING_ROWS]
    own = weights[:_TUNING_ROWS]
    fold = folds(len(signed), rows.groups, _FOLDS)[:_TUNING_ROWS]

    def errors(C: float) -> float:
        held_out = (fold == k for k in range(_FOLDS))
        return sum(own[out] @ (tuning[out] @ _svm(tuning[~out], own[~out], C) <= 0) for out in held_out)

    best = min(_STRENGTHS, key=errors)
    return _svm(signed, weights, best), best


def _svm(signed: np.ndarray, weights: np.ndarray, C: float) -> np.ndarray:
    signed = signed[weights > 0]
    weights = weights[weights > 0]
    if len(signed) < 2:
        return signed.sum(axis=0)
    # Without an intercept, (x, y) and (-x, -y) are the same row. So any rows can show both classes.
    flips = 1 - 2 * (np.arange(len(signed)) % 2)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Any weights have a bound.
        svm = LinearSVC(C=C, fit_intercept=False, dual=False, tol=1e-3)
        return svm.fit(signed * flips[:, None], flips, weights).coef_[0]


class GaussianSVM(PBGD):
    """The posterior N(w, s² I) whose vote is the SVM, with the length of w that gives the least bound.

    The bound holds for every posterior at once, so choosing C and the length on the certified rows is free.
    """

    def __init__(
        self,
        *,
        model: FeatureModel | None = None,
        reserve: int | None = None,
        random_state: int | None = None,
    ) -> None:
        super().__init__(model=model, reserve=reserve, random_state=random_state)

    def _fit(self, dataset: Dataset) -> Prepared:
        model = self._options()[0]
        data = self._prepare(dataset, model)
        self._features = self._prior_features = model.feature_map(data)
        self._terms = Terms.of_data(data).under(self._features.conditions(data.X))
        signed = self._features.unit(data.X) * data.rows.signs[:, None]
        weights, self.C_ = tuned_svm(signed[data.split.order], data.rows.take(data.split.order))
        direction = weights / (np.linalg.norm(weights) or 1.0)
        rows = signed[data.split.certified_rows]
        stated, scale = model.weight_prior(len(direction))
        mean = stated[:, 0] / scale
        margins = np.where(self._blank(rows), -np.inf, rows @ direction)
        certified = data.certified_rows

        def bound(log_length: float) -> float:
            length = np.exp(log_length)
            kl = ((length * direction - mean) ** 2).sum() / 2
            return bounds.seeger(certified.mean(ndtr(-length * margins)), kl, self._terms.m, DEFAULT_DELTA)

        start = min(np.linspace(-2, 7, 37), key=bound)
        best = minimize_scalar(bound, bounds=(start - 0.25, start + 0.25), method="bounded")
        length = np.exp(best.x)
        self._prior_mean = mean
        self._shift = length * direction - mean
        self.coef_ = scale * length * direction
        self.objective_ = float(best.fun)
        self.kl_ = float(self._shift @ self._shift / 2)
        moments = fixed_moments(ndtr(-length * margins), certified)
        self.risk_ = moments.risk
        self._theorems = standard_bounds(moments, self.kl_)
        return data


@dataclass(frozen=True, eq=False, repr=False)
class HeldOutSVM:
    """An SVM whose encoding, features, C and weights come from some of the rows, and the other rows."""

    coef_: np.ndarray
    C_: float
    _features: FeatureMap
    _schema: Schema
    _held_out: tuple[Any, np.ndarray]
    _split_seed: int
    _terms: Terms | None = None  # They know the rows that it was fitted on.
    _groups: np.ndarray | None = None  # of the rows that were held out

    @classmethod
    def train(cls, model: FeatureModel, dataset: Dataset, data: Prepared) -> "HeldOutSVM":
        """Fit on `data`'s prior rows, and hold out its certified rows."""
        features = model.feature_map(data, basis_rows=0)
        own = data.prior_rows
        weights, C = tuned_svm(features.unit(own.X) * own.signs[:, None], own)
        rest = dataset.take(data.split.certified_rows)
        held_out = (rest.table, data.schema.labels(rest.y))
        terms = Terms(0, data.faults).knowing(own, data.schema.classes)
        return cls(weights, C, features, data.schema, held_out, data.split.seed, terms, rest.groups)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score. It is positive for the second class."""
        return self._features.unit(self._schema.encode(X)) @ self.coef_

    def predict(self, X: Any) -> np.ndarray:
        return self._schema.labels(self.decision_function(X) > 0)

    def evaluate(self, data: Any, *, groups: Any = None) -> Evaluation:
        """The error rate of `predict`, as both risks: nothing is drawn."""
        rows = read(data, like=self._schema, groups=groups)
        wrong = (self.decision_function(rows.table) > 0) != rows.y
        error = float(Rows(rows.table, rows.y, groups=rows.groups).mean(wrong))
        return Evaluation(error, error)

    def certificate(self, delta: float | None = None) -> Certificate:
        """The hold-out bound, from the rows that were held out."""
        delta = check_delta(DEFAULT_DELTA if delta is None else delta)
        rows = read_unencoded(self._held_out, groups=False if self._groups is None else self._groups)
        faults = self.__gibbspost_training__()[0].faults
        return certify_held_out(self.predict, rows, delta, *faults, split_seed=self._split_seed)

    def __gibbspost_training__(self) -> tuple[Terms, Schema]:
        return self._terms or Terms(0), self._schema

    def __repr__(self) -> str:
        return f"<SVM with C = {self.C_:g}; {len(self._held_out[1])} rows were held out>"
