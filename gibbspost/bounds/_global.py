"""Certificates that use a fixed prior (G2 to G5), and the test-set bound."""

import math

from . import _checks as check
from ._kl import kl_upper, xi
from ._numerics import as_risk, up
from ._phi import phi_inverse


def seeger_budget(kl: float, m: int, delta: float, *, copies: int = 1, events: int = 1) -> float:
    """(copies KL + ln(events xi(m)/delta))/m, for tuples of `copies` voters and delta shared by `events`."""
    kl = check.budget("kl", kl)
    m = check.count("m", m)
    return up((copies * kl + math.log(events * xi(m)) + check.log_inverse(delta)) / m)


def seeger(risk: float, kl: float, m: int, delta: float) -> float:
    """R(Q) <= kl_upper(risk, (kl + ln(xi(m)/delta))/m)  (G2).

    A certificate: with probability 1 - delta over m i.i.d. examples it holds for every posterior at once.
    `risk` is the posterior's empirical Gibbs risk, and `kl` its divergence from a prior fixed in advance.

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.seeger(0.1, 5.0, 1000, 0.05), 4)
        0.152
    """
    return kl_upper(check.unit("risk", risk), seeger_budget(kl, m, delta))


def mcallester(risk: float, kl: float, m: int, delta: float) -> float:
    """R(Q) <= risk + sqrt((kl + ln(xi(m)/delta))/(2m))  (G3).

    A certificate, on the same event as `seeger` and never tighter.

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.mcallester(0.1, 5.0, 1000, 0.05), 4)
        0.1765
    """
    return as_risk(check.unit("risk", risk) + up(math.sqrt(seeger_budget(kl, m, delta) / 2), 1e-12))


def catoni(risk: float, kl: float, m: int, delta: float, c: float, *, linear: bool = False) -> float:
    """R(Q) <= (1 - e^-B)/(1 - e^-c), where B = c risk + (kl + ln(1/delta))/m  (G4).

    A certificate, provided that c > 0 was chosen without the data. `linear` gives the weaker B/(1 - e^-c).

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.catoni(0.1, 5.0, 1000, 0.05, c=0.4), 4)
        0.1421
    """
    risk = check.unit("risk", risk)
    kl = check.budget("kl", kl)
    m = check.count("m", m)
    c = check.positive("c", c)
    q = risk + (kl + check.log_inverse(delta)) / m / c
    return as_risk(q * (c / -math.expm1(-c)) if linear else phi_inverse(c, q))


def binomial(errors: int, m: int, delta: float) -> float:
    """The largest p with Pr[Binomial(m, p) <= errors] >= delta (Clopper and Pearson's upper limit).

    A certificate for the 0-1 risk of one predictor that was chosen without these m examples.

    Returns:
        The bound on the error rate.

    Raises:
        ValueError: If errors is not a whole number from 0 to m, or delta is outside (0, 1].

    Examples:
        >>> round(gp.bounds.binomial(10, 200, 0.05), 4)
        0.0833
    """
    from scipy.special import betaincc, betainccinv

    errors = check.count("errors", errors, 0)
    m = check.count("m", m)
    delta = check.confidence(delta)
    if errors > m:
        raise ValueError(f"errors must be at most m = {m}, got {errors}")
    if errors == m:
        return 1.0
    chernoff = kl_upper(as_risk(errors / m), up(-math.log(delta) / m))  # a closed bound on the same tail
    root = float(betainccinv(errors + 1, m - errors, delta))
    # The inverse is iterative, so confirm against the tail itself that the result is on the safe side.
    for slack in (1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
        p = as_risk(up(root, slack))
        if betaincc(errors + 1, m - errors, p) <= delta:
            return min(p, chernoff)
    return chernoff


def vote_factor_two(gibbs_bound: float) -> float:
    """R(majority vote) <= 2 R(Q), for the 0-1 loss and any number of classes  (G5).

    A certificate whenever `gibbs_bound` is one, at the same delta. Ties count as errors.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If gibbs_bound is outside [0, 1].

    Examples:
        >>> round(gp.bounds.vote_factor_two(0.15), 4)
        0.3
    """
    return min(1.0, 2 * check.unit("gibbs_bound", gibbs_bound))
