"""The bound on a risk minus a fixed baseline's (R1)."""

import math

import numpy as np

from . import _checks as check
from ._checks import Array
from ._numerics import SLACK, up


def relative_of_law(differences: Array, shares: Array, kl: float, m: int, delta: float, eta: float) -> float:
    """R1 for any loss. `shares` is the empirical law of the `differences`, which lie in [-1, 1]."""
    kl = check.budget("kl", kl)
    m = check.count("m", m)
    eta = check.positive("eta", eta)
    if eta >= 1:
        raise ValueError(f"eta must lie strictly between 0 and 1, got {eta}")
    terms = [*(-shares * np.log1p(-eta * differences)).tolist(), (kl + check.log_inverse(delta)) / m]
    # The logarithm magnifies the rounding of its argument by up to 1 / (1 - eta).
    budget = math.fsum(terms) + SLACK * math.fsum(map(abs, terms)) / (1 - eta)
    return min(up(-math.expm1(-budget) / eta), 1.0)


def relative(worse: float, better: float, kl: float, m: int, delta: float, eta: float) -> float:
    """R(Q) - R(baseline) <= (1 - e^-B)/eta  (R1).

    Here B = -worse ln(1 - eta) - better ln(1 + eta) + (kl + ln(1/delta))/m. `worse` is the share of the
    examples on which Q errs and the baseline does not, and `better` the reverse.

    A certificate for the 0-1 loss, provided that the baseline and eta, in (0, 1), were chosen without the
    data. It is negative where it proves a gain.

    Returns:
        The bound on the difference, from -1 to 1.

    Raises:
        ValueError: If worse + better exceeds 1, or an argument is out of its range.

    Examples:
        >>> round(gp.bounds.relative(0.01, 0.06, 5.0, 2000, 0.05, eta=0.3), 4)
        -0.0274
    """
    worse = check.unit("worse", worse)
    better = check.unit("better", better)
    check.unit("worse + better", worse + better)
    return relative_of_law(np.array([1.0, -1.0]), np.array([worse, better]), kl, m, delta, eta)
