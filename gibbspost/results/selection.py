"""The result of `select`: a mixture of models, with a global bound and two local ones."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost.certificates.certificate import Certificate
from gibbspost.models.losses.loss import Loss
from gibbspost.records.selection import SelectionRecord
from gibbspost.results.base import Savable, from_record
from gibbspost.results.certifying import other_certificate
from gibbspost.results.posterior import Posterior
from gibbspost.results.predicting import Predicting
from gibbspost.views.exports import selection_frame
from gibbspost.views.report import describe_selection

if TYPE_CHECKING:
    import pandas as pd


class Selection(Predicting[SelectionRecord], Savable[SelectionRecord]):
    """A mixture that draws a model by its weight, then a predictor from that model's posterior.

    Attributes:
        weights: ν ∝ μ (Z(lam) / Z(beta))^(1/2), one for each model. Every bound is evaluated at these.
        lam, beta: The temperatures, from the paid grid.

    Examples:
        >>> selection = gp.select((X, y), [gp.Voters([lambda X, j=j: X[:, j] > 0]) for j in (0, 1)])
        >>> selection.weights.shape
        (2,)
    """

    _record_type = SelectionRecord
    weights: np.ndarray = from_record("weights")
    lam: float = from_record("lam")
    beta: float = from_record("beta")

    @cached_property
    def posteriors(self) -> tuple[Posterior, ...]:
        """Each model's `Posterior`. Its own certificate pays for picking that model alone."""
        return tuple(map(Posterior, self._record.posteriors))

    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        of: str = "gibbs",
        loss: str | Loss | None = None,
        given: Any = None,
        against: Any = None,
        data: Any = None,
        batch: int | None = None,
    ) -> Certificate:
        """A bound on the mixture's risk.

        Args:
            delta: The chance that the bound fails. Each method spends all of it, so keeping the best of
                several needs a share of it for each.
            method: A global bound (`"seeger"`, `"mcallester"` or `"catoni"`), or a local one
                (`"partially_local"` or `"two_step"`), which is guaranteed only where log Z is exact.
            of: `"gibbs"` bounds `predict_gibbs`. With a global method, `"draw"` bounds `predict_draw`, and
                `"vote"` bounds `predict`.
            loss: With a global method, as for `Posterior.certificate`.
            given: Likewise.
            against: As for `Posterior.certificate`, with no `method`.
            data: Likewise.
            batch: Likewise.

        Returns:
            A `Certificate`. It is a guarantee only if its `guaranteed` is true.

        Raises:
            ValueError: If no theorem covers this combination of options, or `data` is not the training data.

        Examples:
            >>> selection = gp.select((X, y), [gp.Voters([lambda X, j=j: X[:, j] > 0]) for j in (0, 1)])
            >>> selection.certificate(method="partially_local").guaranteed
            True
        """
        other = other_certificate(
            self._record, delta, {"method": method}, of, loss, given, against, data, batch
        )
        return other or self._record.certificate(delta, method=method, of=of, loss=loss, given=given)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each model.

        Returns:
            A frame with each model's prior weight, weight, risk, KL and log Z.

        Examples:
            >>> selection = gp.select((X, y), [gp.Voters([lambda X, j=j: X[:, j] > 0]) for j in (0, 1)])
            >>> len(selection.to_frame())
            2
        """
        return selection_frame(self._record)

    def __repr__(self) -> str:
        return describe_selection(self._record)
