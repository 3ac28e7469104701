"""What the learners share: scikit-learn's conventions on top of the package's data handling."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gibbspost._support.checks import check_count, check_option
from gibbspost._support.keywords import verb
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.gibbs import gibbs_certificate
from gibbspost.certificates.terms import Terms
from gibbspost.certificates.vote import VoteBound, vote_certificate
from gibbspost.data import MIN_ROWS, Dataset, Prepared, Rows, Schema, as_pandas, read
from gibbspost.data.arrays import require_same_order
from gibbspost.learners.nested import NestedOptions
from gibbspost.migrations.pickles import upgraded_learner
from gibbspost.models.base import ModelSpec
from gibbspost.records.evaluation import Evaluation

DEFAULT_DELTA = 0.05
_BLOCK_ROWS = 1024  # Rows are scored in blocks, which bounds the memory of a kernel's Gram matrix.


def _validated(estimator: BaseEstimator, X: Any, y: Any, by_row: dict[str, Any]) -> tuple[Any, Any]:
    """scikit-learn's checks for `fit`. A DataFrame passes as it is, with its text and its holes."""
    require_same_order({"X": X, "y": y, **by_row})
    if isinstance(X := as_pandas(X), pd.DataFrame):
        validate_data(estimator, X, y, skip_check_array=True)
        return X, column_or_1d(y, warn=True)
    X, y = validate_data(estimator, X, y, accept_sparse="csr", ensure_min_samples=MIN_ROWS)
    check_classification_targets(y)
    return X, y


def training_data(
    estimator: BaseEstimator, X: Any, y: Any, *, binary: bool = False, **by_row: Any
) -> Dataset:
    """What `fit` was given. `compare` passes its own `Dataset` as `X`, so that its methods share a split."""
    given = X
    X, y = _validated(estimator, given.table if isinstance(given, Dataset) else given, y, by_row)
    if binary and (count := len(pd.unique(y[~pd.isna(y)]))) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {count} classes and {type(estimator).__name__} "
            "takes two; for more, use GibbsClassifier."
        )
    return given if isinstance(given, Dataset) else read((X, y), **by_row)


def as_pair(data: Any, y: Any) -> tuple[Any, Any]:
    if y is None and not (isinstance(data, tuple | list) and len(data) == 2):
        raise ValueError("evaluate needs rows and labels: pass (X, y), or X and y")
    return tuple(data) if y is None else (data, y)


def validate_new_rows(estimator: BaseEstimator, schema: Schema, X: Any) -> Any:
    """scikit-learn's checks for prediction. A table's columns are left to `schema`, which goes by name."""
    if isinstance(X := as_pandas(X), pd.DataFrame) and schema.from_table:
        return X
    return validate_data(estimator, X, accept_sparse="csr", reset=False)


class Learner(ClassifierMixin, NestedOptions, ABC):
    """A binary classifier that is the majority vote of a posterior."""

    reserve: int | None
    random_state: int | None
    risk_: float
    kl_: float
    _certifies: ClassVar[str]  # what `certificate()` bounds by default
    _schema: Schema
    _terms: Terms
    _theorems: dict[str, VoteBound]

    @abstractmethod
    def _fit(self, dataset: Dataset) -> Prepared:
        """Check the options, learn the posterior, set what `certificate` reads, and return the data."""

    @abstractmethod
    def _score_block(self, X: np.ndarray) -> np.ndarray:
        """The vote's score for each encoded row: positive for the second class."""

    @abstractmethod
    def _chance(self, scores: np.ndarray) -> np.ndarray:
        """The probability that the Gibbs classifier picks the class for which these are the scores."""

    def _gibbs_losses(self, X: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return self._chance(-margins)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from the rows `X`, an array, a sparse matrix or a DataFrame, and their two classes `y`.

        Args:
            sample_weight: One weight a row, or a column of `X`. It multiplies the row's loss in what is
                minimised. The certified risk stays the plain one.
            groups: One label a row, or a column of `X`. A group is then one example, as in `sample`.

        Returns:
            The learner itself.

        Raises:
            ValueError: If `y` does not have two classes, or an option or the data is bad.

        Examples:
            >>> gp.PBGD().fit(X, y).classes_.tolist()
            [0, 1]
        """
        # A fit that fails must not leave the last fit's certificate beside parts of a new posterior.
        if self.__sklearn_is_fitted__():
            del self._schema
        data = training_data(self, X, y, binary=True, groups=groups, sample_weight=sample_weight)
        schema = self._fit(data).schema
        self.classes_ = schema.labels([0, 1])
        self._schema = schema
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The vote's score for each row. It is positive for `classes_[1]`.

        Returns:
            One number a row.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.decision_function(X[:5]).shape
            (5,)
        """
        return self._scores(self._encode(X))

    def predict(self, X: Any) -> np.ndarray:
        """The majority vote, which `certificate(of="vote")` covers.

        Returns:
            One label a row.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.predict(X[:5]).shape
            (5,)
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int)]

    def predict_gibbs(self, X: Any, *, seed: int | None = None) -> np.ndarray:
        """A fresh draw of the posterior for each row, which `certificate(of="gibbs")` covers.

        Returns:
            One label a row.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.predict_gibbs(X[:5], seed=0).shape
            (5,)
        """
        chance = self._chance(self.decision_function(X))
        rng = np.random.default_rng(None if seed is None else check_count("seed", seed, 0))
        return self.classes_[(rng.random(len(chance)) < chance).astype(int)]

    def evaluate(self, data: Any, y: Any = None, *, groups: Any = None) -> Evaluation:
        """The Gibbs risk and the vote's risk on `data=(X, y)`, or on `X, y`. A tie is an error.

        Returns:
            An `Evaluation`, with `gibbs_risk` and `vote_risk`.

        Raises:
            ValueError: If the labels are missing, or one is not among `classes_`.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.evaluate(X, y).vote_risk < 0.5
            True
        """
        rows = self._labelled(*as_pair(data, y), groups)
        margins = rows.signs * self._scores(rows.X)
        gibbs = self._gibbs_losses(rows.X, margins)
        vote = ~(margins > 0)
        return Evaluation(float(rows.mean(gibbs)), float(rows.mean(vote)))

    @verb
    def certificate(
        self,
        delta: float | None = None,
        *,
        of: str | None = None,
        method: str | None = None,
        c: float | None = None,
    ) -> Certificate:
        """A bound on the true risk that holds with probability 1 - `delta`.

        Args:
            delta: The default is 0.05.
            of: `"gibbs"` bounds `predict_gibbs`, and is PBGD's default. `"vote"` bounds `predict`, and is the
                other learners' default.
            method: For the Gibbs risk, `"seeger"` (the default), `"mcallester"` or `"catoni"`. For the vote,
                `"factor_two"`, `"tandem"`, `"c_bound"`, or where they apply `"kl_free"` or `"margin_loss"`;
                the default is the least of these, with the choice paid for.
            c: Catoni's constant. `None` searches a grid and pays for it.

        Returns:
            A `Certificate`. It is a guarantee only if its `guaranteed` is true.

        Raises:
            ValueError: If the theorem does not apply to this learner or predictor. A learner has no `given=`,
                `against=` or `batch=`. For the first two, use `holdout` on new rows.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.certificate(of="vote").of
            'vote'
        """
        check_is_fitted(self)
        delta = DEFAULT_DELTA if delta is None else delta
        if check_option("of", self._certifies if of is None else of, ("gibbs", "vote")) == "gibbs":
            method = "seeger" if method is None else method
            return gibbs_certificate(self._terms, self.risk_, self.kl_, delta, method=method, c=c)
        if c is not None:
            raise ValueError('c belongs to of="gibbs" with method="catoni"')
        return vote_certificate(self._terms, self._theorems, method, delta)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        blocks = [self._score_block(X[at : at + _BLOCK_ROWS]) for at in range(0, len(X), _BLOCK_ROWS)]
        return np.concatenate(blocks) if blocks else np.empty(0)

    def _prepare(self, dataset: Dataset, model: ModelSpec, prior_fraction: float = 0.0) -> Prepared:
        seed = 0 if self.random_state is None else check_count("random_state", self.random_state, 0)
        return model.prepared(dataset, self.reserve, seed, prior_fraction).made_dense()

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._schema.encode(validate_new_rows(self, self._schema, X))

    def _labelled(self, X: Any, y: Any, groups: Any) -> Rows:
        rows = self._encode(X)
        if not len(rows):
            raise ValueError("there are no rows to evaluate")
        given = read((X, y), like=self._schema, groups=groups)
        return Rows(rows, given.y, groups=given.groups)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_learner(state))

    def __gibbspost_training__(self) -> tuple[Terms, Schema]:
        return self._terms, self._schema

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags
