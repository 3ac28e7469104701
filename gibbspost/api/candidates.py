"""The priors that `certify` chooses among, and a forecast of the certificate that each would get."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbspost.api.problem import Problem
from gibbspost.api.risks import risk_reader
from gibbspost.certificates.evidence import value_range
from gibbspost.certificates.gibbs import gibbs_certificate, learned_c
from gibbspost.models.families.linear import Linear
from gibbspost.models.priors.blended_prior import MAX_PRIOR_ROWS, BlendedPrior, Candidate
from gibbspost.sampling.weights import reweight

# The prior learns on half of the examples, up to this many. With more, the bound's own slack is small beside
# what the mean can still learn, so the fraction rises with their logarithm, to 0.7 at 16 times as many.
_MAX_EXAMPLES_FOR_HALF = 1000
_FRACTION_PER_DOUBLING = 0.05
_MAX_FRACTION = 0.7
_PLAIN_SHARE = 0.05  # The share of delta for the plain model, which can win on a few dozen rows.
# The share of delta for a prior that learns on half as many rows, which wins where the task is quickly
# learned. Under Catoni's bound each nat weighs twice as much, and that second split does not repay its share.
_SHORT_SHARE = 0.25
_MAX_FORECAST_DRAWS = 1000
_MIN_FORECAST_DRAWS = 50
_MAX_FORECAST_SCORES = 20_000_000  # draws × rows × classes
_FORECAST_LAMS = 20
_MAX_FORECAST_LAM = 6.0  # Here one error costs a factor of 400.


class Forecast(NamedTuple):
    bound: float
    lam: float


def candidates(examples: int, columns: int, method: str) -> list[Candidate]:
    """The list, from the data's shape alone. It is short because each entry costs a share of delta.

    It counts examples and never rows, since the sizes of the certified groups are data too.
    """
    if not columns:
        return [Candidate(Linear(), Linear().describe(), 1.0)]
    doublings = math.log2(max(examples / _MAX_EXAMPLES_FOR_HALF, 1))
    fraction = min(0.5 + _FRACTION_PER_DOUBLING * doublings, _MAX_FRACTION)
    fraction = float(f"{min(fraction, MAX_PRIOR_ROWS / examples):.2g}")
    shares = {fraction: 1 - _PLAIN_SHARE}
    if method != "catoni":
        shares = {fraction: 1 - _PLAIN_SHARE - _SHORT_SHARE, fraction / 2: _SHORT_SHARE}
    learned = [(BlendedPrior(fraction), share) for fraction, share in shares.items()]
    return [
        *(Candidate(model, model.describe(), share, certified_only=True) for model, share in learned),
        Candidate(Linear(), Linear().describe(), _PLAIN_SHARE),
    ]


def estimate_bound(problem: Problem, rng: np.random.Generator) -> Forecast:
    """The best certificate of reweighted draws from the prior, and its lam. Nothing rests on either.

    It is accurate while the KL is a few nats, as under a learned prior. Beyond that it is too high.
    """
    setup = problem.setup
    terms = problem.setup.terms
    rows = problem.training.certified_rows
    scores_per_draw = len(rows.y) * len(np.asarray(setup.schema.classes))
    count = min(max(_MAX_FORECAST_SCORES // scores_per_draw, _MIN_FORECAST_DRAWS), _MAX_FORECAST_DRAWS)
    prior = setup.predictor.target_parts(rows.X[:1]).prior
    low, high = value_range(setup.loss)
    risks = np.clip((risk_reader(setup, rows)(prior.draw(rng, count), rng)[0] - low) / (high - low), 0, 1)
    if not setup.loss.kind.is_error_rate:  # An error rate says little of the c that suits costs.
        terms = replace(terms, prior_risks=())
    uniform = np.full(count, -math.log(count))

    def at(lam: float) -> Forecast:
        log_weights, log_z = reweight(uniform, terms.m * risks, lam)
        risk = float(np.exp(log_weights) @ risks)
        bound = gibbs_certificate(terms, risk, -float(log_z) - lam * terms.m * risk, setup.delta).bound
        return Forecast(bound, lam * setup.lam_unit / (high - low))

    if terms.method == "catoni" and terms.prior_risks:  # Catoni's bound is least at lam = c.
        return at(learned_c(terms.prior_risks[-1], terms.m, terms.share(setup.delta)))
    return min(map(at, np.geomspace(1 / math.sqrt(terms.m), _MAX_FORECAST_LAM, _FORECAST_LAMS).tolist()))
