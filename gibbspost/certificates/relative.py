"""The certificate of a risk minus a fixed baseline's (R1)."""

import math
from typing import NamedTuple

import numpy as np

from gibbspost._support.checks import check_delta
from gibbspost.bounds._relative import relative_of_law
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.terms import Choice, Terms

FIXED_BASELINE = (
    "The baseline has not seen the certified rows: it was fitted, tuned and chosen without them. It treats "
    "each row alone."
)
# Differences are kept on a lattice. Moving one to its two neighbours adds a variance of at most 2^-26.
_LATTICE_STEPS = 4096
LATTICE = np.arange(-_LATTICE_STEPS, _LATTICE_STEPS + 1) / _LATTICE_STEPS
_MAX_C = 3.0  # eta = 0.95. A larger one gains 5% at most, where no row at all is worse.


class Contrast(NamedTuple):
    """How a predictor's loss compares with a baseline's on the certified examples.

    Attributes:
        law: The share of the examples at each difference of `LATTICE`, in units of the loss's range.
        baseline_risk: The baseline's mean loss.
    """

    law: np.ndarray
    baseline_risk: float


def law_of(differences: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Each difference is spread over its two neighbours, keeping its mean. That can only raise the bound."""
    places = (np.clip(differences, -1, 1) + 1) * _LATTICE_STEPS
    below = np.minimum(places.astype(np.intp), 2 * _LATTICE_STEPS - 1)
    above = places - below
    law = np.bincount(below.ravel(), (shares * (1 - above)).ravel(), len(LATTICE))
    return law + np.bincount(below.ravel() + 1, (shares * above).ravel(), len(LATTICE))


def eta_grid(m: int) -> list[float]:
    """eta = 1 - e^-c, with c halving from 3 to about 3 / sqrt(m), which suits the largest variance."""
    return (-np.expm1(-_MAX_C / 2 ** np.arange(1 + round(math.log2(m) / 2)))).tolist()


def relative_certificate(
    terms: Terms, contrast: Contrast, kl: float, delta: float, value_range: tuple[float, float], of: str
) -> Certificate:
    delta = check_delta(delta)
    span = value_range[1] - value_range[0]
    grid = eta_grid(terms.m)
    terms = terms.assuming(FIXED_BASELINE).paying(Choice.among(len(grid), "eta from a grid", "values of eta"))
    differences = LATTICE[contrast.law > 0]
    shares = contrast.law[contrast.law > 0]
    bound, eta = min(
        (relative_of_law(differences, shares, kl + terms.penalty, terms.m, delta, eta), eta) for eta in grid
    )
    worse = span * float(shares @ np.maximum(differences, 0))
    better = span * float(shares @ np.maximum(-differences, 0))
    return terms.issue(
        bound=min(math.nextafter(span * bound, math.inf), span),
        of=of,
        risk=worse - better,
        kl=kl,
        delta=delta,
        method="relative",
        eta=eta,
        worse=worse,
        better=better,
        baseline_risk=contrast.baseline_risk,
        value_range=[-span, span],
    )
