"""Second-order bounds on the risk of a majority vote (V1 to V4, V6, S3)."""

import math
from collections.abc import Callable

from . import _checks as check
from ._global import seeger_budget
from ._kl import binary_kl, kl_lower, kl_upper, xi
from ._numerics import as_risk, down, sum_up, up

# Covers the error of the search in c_bound_joint, whose objective is accurate to about 1e-12.
_SEARCH_SLACK = 1e-10


def _cantelli(mu1: float, mu2: float) -> float:
    """1 - mu1^2/mu2, rounded up, or 1 where that does not apply. Impossible moments make it negative."""
    return 1 - down(mu1 * (mu1 / mu2)) if mu1 > 0 and mu2 > 0 else 1.0


def _margin_moments(mu1: float, mu2: float) -> tuple[float, float]:
    mu1 = check.finite("mu1", mu1)
    mu2 = check.non_negative("mu2", mu2)
    if mu1 * mu1 > mu2 * (1 + check.SINGLE_TOLERANCE):
        raise ValueError(f"mu2 is a second moment, so it cannot be below mu1^2 = {mu1 * mu1:.6g}, got {mu2}")
    return mu1, mu2


def _check_disagreement(name: str, disagreement: float, risk: float, share: float = 1.0) -> None:
    """Refuse a disagreement that no vote with this Gibbs risk has, since it could certify a risk of 0."""
    limit = 2 * risk * (1 - risk) / share
    if disagreement > limit + check.SINGLE_TOLERANCE:
        raise ValueError(
            f"{name} cannot exceed {limit:.6g} at a Gibbs risk of {risk:.6g}, got {disagreement}"
        )


def _concave_maximum(f: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search, down to the spacing of floats. Neither end is evaluated."""
    ratio = (math.sqrt(5) - 1) / 2
    left = high - ratio * (high - low)
    right = low + ratio * (high - low)
    at_left = f(left)
    at_right = f(right)
    for _ in range(75):
        if at_left < at_right:
            low = left
            left = right
            at_left = at_right
            right = low + ratio * (high - low)
            at_right = f(right)
        else:
            high = right
            right = left
            at_right = at_left
            left = high - ratio * (high - low)
            at_left = f(left)
    return max(at_left, at_right)


def c_bound(mu1: float, mu2: float) -> float:
    """R(vote) <= 1 - mu1^2/mu2 if mu1 > 0, and 1 otherwise  (V1).

    Needs the true first and second moments of the margin. From empirical moments it is not a certificate.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or no vote has these moments.

    Examples:
        >>> round(gp.bounds.c_bound(0.6, 0.45), 4)
        0.2
    """
    return as_risk(_cantelli(*_margin_moments(mu1, mu2)))


def _from_moments(risk: float, disagreement: float, share: float, kl: float, m: int, delta: float) -> float:
    """The C-bound, where `disagreement` is measured on pairs that make up `share` of all pairs."""
    max_risk = kl_upper(risk, seeger_budget(kl, m, delta, events=2))
    min_disagreement = down(share * kl_lower(disagreement, seeger_budget(kl, m, delta, copies=2, events=2)))
    return as_risk(_cantelli(1 - 2 * max_risk, 1 - 2 * min_disagreement))


def c_bound_moments(risk: float, disagreement: float, kl: float, m: int, delta: float) -> float:
    """R(vote) <= 1 - (1 - 2 R)^2/(1 - 2 d), at the largest R and least d that Seeger's bound allows  (V2).

    A certificate for ±1 voters. `risk` and `disagreement` are empirical, and each takes half of delta.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or no vote has these moments.

    Examples:
        >>> round(gp.bounds.c_bound_moments(0.2, 0.3, 2.0, 1000, 0.05), 4)
        0.5605
    """
    risk = check.unit("risk", risk)
    disagreement = check.unit("disagreement", disagreement)
    _check_disagreement("disagreement", disagreement, risk)
    return _from_moments(risk, disagreement, 1.0, kl, m, delta)


def c_bound_joint(joint_error: float, disagreement: float, kl: float, m: int, delta: float) -> float:
    """R(vote) <= sup 1 - max(0, 1 - 2e - d)^2/(1 - 2d), over one confidence region for (e, d)  (V3).

    A certificate for ±1 voters. The region holds the three-outcome laws within a divergence
    (2 kl + ln((xi(m) + m)/delta))/m of the empirical `joint_error` and `disagreement`.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or no vote has these moments.

    Examples:
        >>> round(gp.bounds.c_bound_joint(0.05, 0.3, 2.0, 1000, 0.05), 4)
        0.3604
    """
    e_hat = check.unit("joint_error", joint_error)
    d_hat = check.unit("disagreement", disagreement)
    _check_disagreement("disagreement", d_hat, min(1.0, e_hat + d_hat / 2))
    kl = check.budget("kl", kl)
    m = check.count("m", m)
    budget = up((2 * kl + math.log(xi(m) + m) + check.log_inverse(delta)) / m, 1e-12)
    if e_hat + d_hat / 2 >= 0.5 or math.isinf(budget):
        return 1.0

    def worst_at(d: float) -> float:
        # The chain rule splits the divergence into that of disagreeing, and that of erring given agreement.
        e = (1 - d) * kl_upper(e_hat / (1 - d_hat), max(0.0, budget - binary_kl(d_hat, d)) / (1 - d_hat))
        return _cantelli(1 - 2 * e - d, 1 - 2 * d)

    low = kl_lower(d_hat, budget)
    high = min(kl_upper(d_hat, budget), down(0.5))
    if low >= high:
        return 1.0
    return as_risk(up(_concave_maximum(worst_at, low, high), _SEARCH_SLACK))


def tandem(joint_error: float, kl: float, m: int, delta: float) -> float:
    """R(vote) <= 4 kl_upper(joint_error, (2 kl + ln(xi(m)/delta))/m)  (V4).

    A certificate, for any number of classes. `joint_error` is the empirical chance that two voters drawn
    independently from the posterior both err.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.tandem(0.05, 2.0, 1000, 0.05), 4)
        0.3535
    """
    return min(
        1.0, 4 * kl_upper(check.unit("joint_error", joint_error), seeger_budget(kl, m, delta, copies=2))
    )


def kl_free(mu1: float, mu2: float, m: int, delta: float, *, voter_bound: float = 1.0) -> float:
    """R(vote) <= 1 - (mu1 - H eps)^2/(mu2 + H^2 eps), where eps = sqrt(2 ln(4/delta)/m)  (V6).

    A certificate for every quasi-uniform posterior, from its empirical margin moments. The voters must be
    fixed without the data and bounded by H = `voter_bound`. It is 1 unless mu1 > H eps.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or no vote has these moments.

    Examples:
        >>> round(gp.bounds.kl_free(0.6, 0.45, 1000, 0.05), 4)
        0.5283
    """
    mu1, mu2 = _margin_moments(mu1, mu2)
    h = check.positive("voter_bound", voter_bound)
    if mu2 > h * h * (1 + check.SINGLE_TOLERANCE):
        raise ValueError(f"mu2 cannot exceed voter_bound^2 = {h * h:.6g}, got {mu2}")
    eps = up(math.sqrt(2 * (math.log(4) + check.log_inverse(delta)) / check.count("m", m)))
    return as_risk(_cantelli(mu1 - h * eps, mu2 + h * h * eps))


def tandem_runs(risk: float, cross_error: float, kl: float, runs: int, m: int, delta: float) -> float:
    """R(vote) <= 4 ((1 - 1/runs) e + R/runs), at the largest e and R that Seeger's bound allows  (S3).

    A certificate for the equal mixture of at least two independent annealing runs. `risk` and `kl` are means
    over the runs, and `cross_error` is the empirical joint error of voters from two different runs.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If runs is below 2, or another argument is out of its range.

    Examples:
        >>> round(gp.bounds.tandem_runs(0.2, 0.05, 2.0, 16, 1000, 0.05), 4)
        0.4014
    """
    risk = check.unit("risk", risk)
    cross_error = check.unit("cross_error", cross_error)
    runs = check.count("runs", runs, 2)
    max_risk = kl_upper(risk, seeger_budget(kl, m, delta, events=2))
    max_error = kl_upper(cross_error, seeger_budget(kl, m, delta, copies=2, events=2))
    return as_risk(4 * sum_up((1 - 1 / runs) * max_error, max_risk / runs))


def c_bound_runs(risk: float, cross_disagreement: float, kl: float, runs: int, m: int, delta: float) -> float:
    """R(vote) <= 1 - (1 - 2 R)^2/(1 - 2 (1 - 1/runs) d), with R and d as in `c_bound_moments`  (S3).

    A certificate for the equal mixture of at least two independent annealing runs. `risk` and `kl` are means
    over the runs, and `cross_disagreement` is the empirical disagreement of voters from two different runs.

    Returns:
        The bound on the vote's risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or no vote has these moments.

    Examples:
        >>> round(gp.bounds.c_bound_runs(0.2, 0.3, 2.0, 16, 1000, 0.05), 4)
        0.5835
    """
    risk = check.unit("risk", risk)
    disagreement = check.unit("cross_disagreement", cross_disagreement)
    share = 1 - 1 / check.count("runs", runs, 2)
    _check_disagreement("cross_disagreement", disagreement, risk, share)
    return _from_moments(risk, disagreement, share, kl, m, delta)
