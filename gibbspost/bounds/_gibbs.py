"""Catoni's basic results on Gibbs posteriors (E1 to E4), and their localised averages (L1, L2)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._global import catoni
from ._kl import kl_upper
from ._local import log_z_drop
from ._numerics import as_risk, down, log_mean_exp, sum_up, up


def expected_risk(risk: float, kl: float, m: int, lam: float, *, linear: bool = False) -> float:
    """E R <= (1 - e^-B)/(1 - e^-lam), where B = lam risk + kl/m: Catoni's random bound  (E1).

    A bound on an average over data sets, not a certificate: `risk` and `kl` are averages too.
    `linear` gives the weaker B/(1 - e^-lam).

    Returns:
        The bound on the average risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.expected_risk(0.1, 5.0, 1000, 0.4), 4)
        0.1335
    """
    return catoni(risk, kl, m, 1.0, check.positive("lam", lam), linear=linear)


def optimal_lam(risk: float, kl: float, m: int, *, approximate: bool = False) -> float:
    """lam = ln(p (1 - risk)/(risk (1 - p))), where p = kl_upper(risk, kl/m)  (E1).

    It minimises `expected_risk`, a bound on an average, which then equals p. `approximate` gives
    sqrt(2 kl/(m risk (1 - risk))). A lam computed from one data set is not a valid c for `catoni`.

    Returns:
        The inverse temperature, per example.

    Raises:
        ValueError: If risk is not strictly between 0 and 1, or another argument is out of its range.

    Examples:
        >>> round(gp.bounds.optimal_lam(0.1, 5.0, 1000), 4)
        0.3194
    """
    q = check.unit("risk", risk)
    budget = check.budget("kl", kl) / check.count("m", m)
    if q in (0, 1):
        raise ValueError(f"risk must lie strictly between 0 and 1 for an optimal lam to exist, got {q}")
    if approximate:
        return math.sqrt(2 * budget / (q * (1 - q)))
    p = kl_upper(q, budget)
    if p < 0.999:
        return math.log1p((p - q) / (q * (1 - p)))
    # 1 - p has lost its digits, but kl(q, p) = budget gives ln((1 - q)/(1 - p)) without it.
    return (budget + math.log(p / q)) / (1 - q)


def deviation(log_z_lam: float, m: int, lam: float, delta: float, *, kl_to_gibbs: float = 0.0) -> float:
    """R(rho) <= (1 - e^-B)/(1 - e^-lam), where m B = KL(rho || Q_lam) - ln Z(lam) + ln(1/delta)  (E2).

    A certificate, provided that lam was chosen without the data and `log_z_lam` is exact or a lower bound.
    The default is the Gibbs posterior itself, rho = Q_lam.

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.deviation(-45.0, 1000, 0.4, 0.05), 4)
        0.1421
    """
    energy = sum_up(check.budget("kl_to_gibbs", kl_to_gibbs), -check.finite("log_z_lam", log_z_lam))
    return catoni(0.0, energy, m, delta, check.positive("lam", lam))


def expected_local(
    log_z_lam: float, log_z_beta: float, m: int, lam: float, beta: float, *, kl_to_gibbs: float = 0.0
) -> float:
    """E R(rho) <= E[ln Z(beta) - ln Z(lam) + KL(rho || Q_lam)]/(m (1 - e^-lam - beta))  (L1).

    A bound on an average over data sets, not a certificate: the two logs and `kl_to_gibbs` are averages too.
    Needs 0 <= beta < 1 - e^-lam.

    Returns:
        The bound on the average risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or beta lies outside its region.

    Examples:
        >>> round(gp.bounds.expected_local(-45.0, -6.0, 1000, 0.4, 0.03), 4)
        0.1301
    """
    m = check.count("m", m)
    lam = check.positive("lam", lam)
    beta = check.finite("beta", beta)
    alpha = down(-math.expm1(-lam))
    if not 0 <= beta < alpha:
        raise ValueError(f"beta must satisfy 0 <= beta < 1 - exp(-lam) = {alpha:.6g}, got {beta}")
    energy = log_z_drop(log_z_lam, log_z_beta) + check.budget("kl_to_gibbs", kl_to_gibbs)
    return as_risk(energy / (m * (alpha - beta)))


def oracle(
    true_risks: ArrayLike,
    prior_weights: ArrayLike,
    m: int,
    lam: float,
    *,
    beta: float = 0.0,
    kl_to_gibbs: float = 0.0,
) -> float:
    """E R(rho) <= (integral_beta^lam R(Q*_t) dt + E KL(rho || Q_lam)/m)/(1 - e^-lam - beta)  (E2, L2).

    Needs the true risks of a finite class, and bounds an average over data sets. Q*_t is the Gibbs measure
    of the true risk. beta = 0 is Catoni's non-random bound, and 0 < beta < 1 - e^-lam its local form.

    Returns:
        The bound on the average risk, at most 1.

    Raises:
        ValueError: If the weights do not sum to 1, the arrays differ in length, or a temperature lies outside
            its region.

    Examples:
        >>> round(gp.bounds.oracle([0.1, 0.3], [0.5, 0.5], 1000, 0.4), 4)
        0.1234
    """
    risks = check.unit_array("true_risks", check.vector("true_risks", true_risks))
    prior = check.distribution("prior_weights", prior_weights, risks.size)
    m = check.count("m", m)
    lam = check.positive("lam", lam)
    beta = check.finite("beta", beta)
    at_lam, at_beta = (log_mean_exp(prior, -t * m * risks) for t in (lam, beta))
    return expected_local(down(at_lam), up(at_beta), m, lam, beta, kl_to_gibbs=kl_to_gibbs)


def mutual_information(posteriors: ArrayLike) -> float:
    """I(S; h) = E KL(rho || E rho), in nats: the least average KL that any prior achieves  (E3).

    An average over data sets, not a certificate. Each row of `posteriors` is the posterior over a finite
    class for one of several equally likely data sets. Sampled data sets underestimate it on average.

    Returns:
        The information, in nats.

    Raises:
        ValueError: If posteriors is not a matrix whose rows are distributions.

    Examples:
        >>> round(gp.bounds.mutual_information([[0.9, 0.1], [0.1, 0.9]]), 4)
        0.3681
    """
    rho = check.array("posteriors", posteriors)
    if rho.ndim != 2 or rho.size == 0:
        raise ValueError(f"posteriors must have shape (data sets, hypotheses), got {rho.shape}")
    rho = check.normalised("each row of posteriors", rho)
    kept = rho > 0
    totals = np.broadcast_to(rho.sum(axis=0), rho.shape)[kept]
    log_ratios = np.log(rho[kept]) - np.log(totals) + math.log(len(rho))
    return max(0.0, float(rho[kept] @ log_ratios) / len(rho))


def free_energy(log_z: float, m: int, lam: float) -> float:
    """F(lam) = -ln Z(lam)/(m lam) = min_Q [r(Q) + KL(Q || P)/(m lam)], for lam > 0  (E4).

    A property of the data set, not a bound. As lam falls to 0 it tends to the prior's empirical risk.

    Returns:
        The free energy, in the units of the loss.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.free_energy(-45.0, 1000, 0.4), 4)
        0.1125
    """
    return -check.finite("log_z", log_z) / (check.count("m", m) * check.positive("lam", lam))
