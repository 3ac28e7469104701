"""The prior that `certify` learns: a blend of classifiers as its mean, and a small random function added."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from gibbspost.data import Prepared
from gibbspost.models.base import ModelSpec, Predictor, RowsNeeded, score_count
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.linear_scores import MeanFunction
from gibbspost.models.losses.loss import Loss
from gibbspost.models.priors.means.blend import learn_blend
from gibbspost.models.priors.means.fourier_ridge import fit_ridge
from gibbspost.models.priors.means.held_out import expected_risks, leads
from gibbspost.models.priors.means.priced import PricedMean

MAX_PRIOR_ROWS = 30_000  # It limits the time that the mean takes to fit.
# The random function is small. The mean has done the learning, so more weights would only slow the sampler.
_MAX_WEIGHTS = 48  # features × outputs
_MAX_FEATURES = 16
# The random function's standard deviation, where the mean aims at ±1. Twice as much added more errors than
# the posterior won back, and 0 left the posterior nothing to correct.
_SPREAD = 0.1
# A mean that is sure of few rows has small scores, so the spread is at most this share of their typical size.
_MAX_RELATIVE_SPREAD = 0.15


class Candidate(NamedTuple):
    """A prior that is described without the data, its name in the ledger, and its share of delta.

    With `certified_only`, the energy leaves out the prior's rows.
    """

    model: ModelSpec
    name: str
    share: float
    certified_only: bool = False


@dataclass(frozen=True)
class BlendedPrior(ModelSpec):
    """Every choice in it is made on its `fraction` of the rows, so none costs a share of delta."""

    fraction: float
    fit_ridge: Callable[..., Any] = field(default=fit_ridge, repr=False)

    def describe(self) -> str:
        return f"a prior learned on {100 * self.fraction:.3g}% of the rows"

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(reserve=True, fraction=self.fraction)

    def fit(self, data: Prepared, loss: Loss) -> Predictor:
        outputs = score_count(data, loss)
        around = Kernel(features=max(min(_MAX_WEIGHTS // outputs, _MAX_FEATURES), 2)).fit(data, loss)
        mean: MeanFunction
        mean, held_out, scores = learn_blend(
            data.prior_rows.take(slice(MAX_PRIOR_ROWS)), outputs, data.split.seed % 2**32, self.fit_ridge
        )
        if loss.kind.costs is not None:
            mean = priced = PricedMean(mean, np.array(loss.kind.costs))
            scores = priced.priced(scores)
        margins = leads(scores, held_out.y)
        spread = min(_SPREAD, _MAX_RELATIVE_SPREAD * float(np.sqrt((margins**2).mean()))) or _SPREAD
        return replace(
            around,
            scale=spread,
            kernel_mean=mean,
            prior_risks=expected_risks(ndtr(-margins / spread), held_out, outputs),
        )
