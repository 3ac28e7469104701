"""The bound on a fixed predictor's risk, from its losses on rows that it has not seen (S7 to S9)."""

import math

from gibbspost import bounds
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.gibbs import in_loss_units, in_unit_range
from gibbspost.certificates.terms import Terms


def held_out_certificate(
    terms: Terms, risk: float, delta: float, value_range: tuple[float, float], *, two_valued: bool
) -> Certificate:
    """The exact binomial bound if an example's loss can only be an end of its range, and else Chernoff's."""
    low, high = value_range
    m = terms.m
    share = in_unit_range(risk, value_range)
    details: dict[str, object] = {} if (low, high) == (0, 1) else {"value_range": [low, high]}
    if two_valued:
        details["errors"] = errors = round(share * m)
        method = "binomial"
        bound = bounds.binomial(errors, m, delta)
    else:
        method = "chernoff"
        bound = bounds.kl_upper(share, math.nextafter(-math.log(delta) / m, math.inf))
    bound = in_loss_units(bound, value_range)
    return terms.issue(bound=bound, of="classifier", risk=risk, kl=0.0, delta=delta, method=method, **details)
