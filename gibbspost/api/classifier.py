"""`sample` as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gibbspost._support.checks import check_count
from gibbspost.api.options import FilePath
from gibbspost.api.sample import sample
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.terms import Terms
from gibbspost.data import Schema
from gibbspost.learners.base import as_pair, training_data, validate_new_rows
from gibbspost.learners.nested import NestedOptions
from gibbspost.models.base import ModelSpec
from gibbspost.models.losses.loss import Loss, check_loss, data_task
from gibbspost.records.evaluation import Evaluation
from gibbspost.results.base import record_of
from gibbspost.results.posterior import Posterior


class GibbsClassifier(ClassifierMixin, NestedOptions):
    """The majority vote of a sampled Gibbs posterior, for two classes or more.

    The certificate assumes that nothing else has seen the rows given to `fit`. A fitted step in front of this
    one, or a search over its options, breaks that in a way that it cannot detect.

    Args:
        random_state: Both `seed` and `split_seed`. None means 0, so a fit can always be repeated.

    The other options are `sample`'s.

    Attributes:
        posterior_: The `Posterior`, with its draws, diagnostics, plot and `save`.
        classes_: The labels, in the order of `predict_proba`'s columns.

    Raises:
        ValueError: In `fit`, if the data or an option is bad.

    Examples:
        >>> gp.GibbsClassifier(lam=1.0, draws=10).fit(X, y).predict(X[:3]).shape
        (3,)
    """

    posterior_: Posterior

    def __init__(
        self,
        *,
        lam: float | str = "auto",
        model: ModelSpec | None = None,
        loss: str | Loss = "zero_one",
        reserve: int | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
        sampler: str = "auto",
        chains: int = 4,
        draws: int = 1000,
        particles: int | None = None,
        moves: int | None = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        self.lam = lam
        self.model = model
        self.loss = loss
        self.reserve = reserve
        self.random_state = random_state
        self.progress = progress
        self.sampler = sampler
        self.chains = chains
        self.draws = draws
        self.particles = particles
        self.moves = moves
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Sample the posterior of `X`, an array, a sparse matrix or a DataFrame, and its classes `y`.

        Args:
            sample_weight: One weight a row, or a column of `X`. It multiplies the row's loss in what is
                sampled. The certified risk stays the plain one.
            groups: One label a row, or a column of `X`. A group is then one example, as in `sample`.
        """
        # A fit that fails must not leave the last fit's certificate behind.
        if self.__sklearn_is_fitted__():
            del self.posterior_
        data = training_data(self, X, y, groups=groups, sample_weight=sample_weight)
        options = self.get_params(deep=False)
        state = options.pop("random_state")
        seed = 0 if state is None else check_count("random_state", state, 0)
        options["loss"] = _classification_loss(self.loss)
        self.posterior_ = sample(data, seed=seed, split_seed=seed, **options)
        self.classes_ = self.posterior_.classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The majority vote, which `certificate(of="vote")` covers."""
        rows = self._checked(X)
        return self.posterior_.predict(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        """rows × classes: the chance that `predict_gibbs` names each class."""
        rows = self._checked(X)
        return self.posterior_.predict_proba(rows)

    def predict_gibbs(self, X: Any, *, seed: int | None = None) -> np.ndarray:
        """A fresh draw of the posterior for each row, which `certificate()` covers."""
        rows = self._checked(X)
        return self.posterior_.predict_gibbs(rows, seed=seed)

    def predict_draw(self, X: Any) -> np.ndarray:
        """The classes that one fixed draw names, which `certificate(of="draw")` covers."""
        rows = self._checked(X)
        return self.posterior_.predict_draw(rows)

    def evaluate(self, data: Any, y: Any = None, *, groups: Any = None) -> Evaluation:
        """The Gibbs risk, the vote's and the draw's on `data=(X, y)`, or on `X, y`. A tie is an error."""
        X, y = as_pair(data, y)
        rows = self._checked(X)
        return self.posterior_.evaluate((rows, y), groups=groups)

    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        c: float | None = None,
        of: str = "gibbs",
        loss: str | Loss | None = None,
        given: Any = None,
        against: Any = None,
        data: Any = None,
        batch: int | None = None,
    ) -> Certificate:
        """A bound on the true risk of `predict_gibbs`, or with `of=` on that of `predict_draw` or `predict`.

        The options are `Posterior.certificate`'s.
        """
        check_is_fitted(self)
        return self.posterior_.certificate(
            delta, method=method, c=c, of=of, loss=loss, given=given, against=against, data=data, batch=batch
        )

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_new_rows(self, record_of(self.posterior_).setup.schema, X)

    def __gibbspost_training__(self) -> tuple[Terms, Schema]:
        return self.posterior_.__gibbspost_training__()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _classification_loss(given: Any) -> Loss:
    """The squared and absolute losses, which `sample` takes for regression, get targets of ±1 here."""
    loss = check_loss(given)
    if loss.kind.ranks:
        raise ValueError(f"GibbsClassifier predicts classes, and {loss} only ranks the rows; use sample")
    if loss.task == "regression":
        raise ValueError(
            f"GibbsClassifier needs a loss for classes, and {loss} is for regression; use sample"
        )
    return replace(loss, task="binary") if data_task(loss) == "regression" else loss
