"""The certificate of Catoni's local bounds, and the grid of (lam, beta) that a search pays for."""

import math
from typing import Any

from gibbspost._support.checks import check_number
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import under_loss, value_range
from gibbspost.certificates.gibbs import catoni_grid, in_loss_units
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.models.losses.loss import Loss

BETA_FRACTIONS = (0.05, 0.15, 0.3, 0.5)  # Of beta's limit, near which the bound climbs steeply.
SAMPLED = (
    "log Z was sampled. A local bound needs log Z(beta) from above and log Z(lam) from below, and a run that "
    "has not mixed can miss either way, so this is an estimate."
)
_GIVEN = "The given lam or beta was chosen without looking at these rows."
_GIVEN_ETA = "The given eta was chosen without looking at these rows."


def beta_limit(lam: float, eta: float | None = None) -> float:
    """The edge of L4's region, or of L5's if there is an `eta`."""
    if eta is None:
        return math.log(2 - math.exp(-lam))
    return math.expm1(-lam) * eta * math.exp(-eta) / math.expm1(-eta)


def local_grid(
    terms: Terms, span: float, lam: float | None = None, beta: float | None = None, eta: float | None = None
) -> tuple[list[tuple[float, float]], Terms]:
    """The (lam, beta) to search, which depend on m and the arguments alone; and terms that pay for them.

    `span` is the width of the loss's range. The theorems see each temperature times `span`.
    """
    given = lam is not None or beta is not None
    if eta is not None:
        eta = check_number("eta", eta, positive=True) * span
        terms = terms.assuming(_GIVEN_ETA)
    lams = (
        (catoni_grid(terms.m) / span).tolist() if lam is None else [check_number("lam", lam, positive=True)]
    )
    if beta is None:
        pairs = [
            (high, share * beta_limit(high * span, eta) / span) for high in lams for share in BETA_FRACTIONS
        ]
    else:
        limit = beta_limit(lams[-1] * span, eta) / span
        if not 0 <= check_number("beta", beta, signed=True) < limit:
            edge = "ln(2 - exp(-lam))" if eta is None else "eta (1 - exp(-lam)) / (exp(eta) - 1)"
            scaled = "" if span == 1 else f", with each multiplied by the width of the loss's range, {span:g}"
            raise ValueError(
                f"beta must lie in the region 0 <= beta < {edge}, which is [0, {limit:.4g}) "
                f"at lam = {lams[-1]:g}{scaled}; got {beta!r}"
            )
        pairs = [(high, float(beta)) for high in lams if beta * span < beta_limit(high * span, eta)]
    terms = terms.paying(Choice.among(len(pairs), "(lam, beta) from a grid", "pairs (lam, beta)"))
    return pairs, terms.assuming(_GIVEN) if given else terms


def issue_local(terms: Terms, loss: Loss, clipped: int, unit_bound: float, **details: Any) -> Certificate:
    """The certificate for a local bound on the loss scaled to [0, 1]. `details` are `Terms.issue`'s."""
    limits = value_range(loss)
    if limits != (0, 1):
        details["value_range"] = list(limits)
    bound = in_loss_units(unit_bound, limits)
    return under_loss(terms, loss, clipped).issue(bound=bound, of="gibbs", **details)
