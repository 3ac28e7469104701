"""`Model`: the user's own prior and scores. Naming one imports no JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gibbspost.data import Prepared
from gibbspost.models.base import ModelSpec, Predictor, RowsNeeded, score_count
from gibbspost.models.losses.loss import Loss, function_name


@dataclass(frozen=True, repr=False)
class Model(ModelSpec):
    """The user's own prior and scores.

    Args:
        prior: A NumPyro function of no arguments that returns the parameters. Its sites must be proper and
            continuous; none may be observed, scaled, masked or subsampled.
        predict: `predict(params, X)` returns the scores of the rows `X`, written in JAX. It gets the user's
            numeric columns in order and unscaled, one row at a time.

    Raises:
        ValueError: If either is no function. The verb that gets the model checks its sites and shapes.

    Examples:
        >>> import numpyro, numpyro.distributions as dist
        >>> def prior():
        ...     return numpyro.sample("w", dist.Normal().expand([2]))
        >>> gp.Model(prior, lambda w, X: X @ w)
        Model(prior, <lambda>)
    """

    prior: Callable[[], Any]
    predict: Callable[[Any, Any], Any]

    def __post_init__(self) -> None:
        if not (callable(self.prior) and callable(self.predict)):
            raise ValueError("Model takes two functions: prior() and predict(params, X)")

    def __repr__(self) -> str:
        return f"Model({function_name(self.prior)}, {function_name(self.predict)})"

    def describe(self) -> str:
        return repr(self)

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(reserve=False)

    def fit(self, data: Prepared, loss: Loss) -> Predictor:
        from gibbspost.models.user.predictor import checked_predictor

        return checked_predictor(self, loss, data.rows, score_count(data, loss))
