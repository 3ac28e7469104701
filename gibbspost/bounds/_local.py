"""Catoni's local certificates, which replace the prior by the Gibbs posterior at beta (L3 to L5)."""

import math
from dataclasses import dataclass

from . import _checks as check
from ._numerics import as_risk, down, sum_up, up, upper_end
from ._phi import phi

_MAX_ETA = 700.0  # e^eta must be a float
# An unbiased estimate of Z(lam) exceeds e^t Z(beta) with probability at most e^-t.
_IMPOSSIBLE_RISE = 30.0


@dataclass(frozen=True)
class Temperatures:
    """A feasible (lam, beta, eta) and the constants of L5. alpha is rounded down and b up."""

    lam: float
    beta: float
    eta: float
    alpha: float
    b: float
    c: float

    def invert(self, budget: float, *, linear: bool = False) -> float:
        """The largest p with g(p) = lam Phi_lam(p) - beta Phi_-eta(p) <= budget."""
        budget = max(0.0, up(budget))
        slope = self.alpha - self.b
        if linear or budget == 0:
            return as_risk(budget / slope)
        if self.eta == self.beta:  # g(p) = -ln((1 - alpha p)(1 + b p)), so p solves a quadratic
            u = -math.expm1(-budget)
            return as_risk(2 * u / (slope + math.sqrt(slope * slope + 4 * self.alpha * self.b * u)))

        def exceeds(p: float) -> bool:
            return down(self.lam * phi(self.lam, p)) - up(self.beta * phi(-self.eta, p)) > budget

        return min(as_risk(upper_end(exceeds, 0.0)), as_risk(budget / slope))


def temperatures(lam: float, beta: float, eta: float | None) -> Temperatures:
    """Check the region of L5. Without eta, this is L4: eta = beta and c = 2."""
    lam = check.positive("lam", lam)
    beta = check.finite("beta", beta)
    alpha = down(-math.expm1(-lam))
    if eta is None:
        limit = math.log1p(alpha)
        region = "ln(2 - exp(-lam))"
        eta = beta
        c = 2.0
    else:
        eta = check.positive("eta", eta)
        if eta > _MAX_ETA:
            raise ValueError(f"eta must be at most {_MAX_ETA:g}, got {eta}")
        limit = alpha * (eta / math.expm1(eta))
        region = "eta (1 - exp(-lam))/(exp(eta) - 1)"
        c = 1 + beta / eta
    b = up(beta * (math.expm1(eta) / eta)) if 0 < beta < limit else 0.0
    if not (0 <= beta < limit and b < alpha):
        raise ValueError(f"beta must satisfy 0 <= beta < {region} = {limit:.6g} at lam = {lam:g}, got {beta}")
    return Temperatures(lam, beta, eta, alpha, b, c)


def log_z_drop(log_z_lam: float, log_z_beta: float) -> float:
    """ln Z(beta) - ln Z(lam). The exact value is never negative, and an estimate that is becomes 0."""
    drop = check.finite("log_z_beta", log_z_beta) - check.finite("log_z_lam", log_z_lam)
    if drop < -_IMPOSSIBLE_RISE:
        raise ValueError(
            f"log_z_lam exceeds log_z_beta by {-drop:.6g}, but ln Z falls as lam grows: are the two swapped?"
        )
    return max(0.0, drop)


def local(
    log_z_lam: float,
    log_z_beta: float,
    m: int,
    lam: float,
    beta: float,
    delta: float,
    *,
    eta: float | None = None,
    linear: bool = False,
) -> float:
    """g(R(Q_lam)) <= (ln Z(beta) - ln Z(lam) + c ln(1/delta))/m, solved for the risk  (L3 to L5).

    Here g(p) = lam Phi_lam(p) - beta Phi_-eta(p) and c = 1 + beta/eta. The default is L4, with eta = beta and
    c = 2, which needs 0 <= beta < ln(2 - e^-lam). `linear` replaces g by its tangent at 0 (L3).

    A certificate, provided that lam, beta and eta were chosen without the data, `log_z_beta` is exact or an
    upper bound, and `log_z_lam` is exact or a lower bound. From sampled ln Z it is only an estimate (S4).

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or beta lies outside its region.

    Examples:
        >>> round(gp.bounds.local(-45.0, -6.0, 1000, 0.4, 0.03, 0.05), 4)
        0.1463
    """
    t = temperatures(lam, beta, eta)
    m = check.count("m", m)
    return t.invert((log_z_drop(log_z_lam, log_z_beta) + t.c * check.log_inverse(delta)) / m, linear=linear)


def localized_kl(risk: float, kl: float, log_z_beta: float, m: int, beta: float) -> float:
    """KL(rho || Q_beta) = kl + beta m risk + ln Z(beta), from rho's empirical risk and KL from the prior.

    An identity, not a bound. Q_beta depends on the data, so passing the result to `seeger` or `catoni` does
    not give a certificate: use `local_posterior`.

    Returns:
        The divergence, in nats.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.localized_kl(0.1, 5.0, -6.0, 1000, 0.03), 4)
        2.0
    """
    energy = check.non_negative("beta", beta) * check.count("m", m) * check.unit("risk", risk)
    return max(0.0, sum_up(check.budget("kl", kl), energy, check.finite("log_z_beta", log_z_beta)))


def local_posterior(
    risk: float,
    kl: float,
    log_z_beta: float,
    m: int,
    lam: float,
    beta: float,
    delta: float,
    *,
    eta: float | None = None,
    linear: bool = False,
) -> float:
    """g(R(rho)) <= (lam - beta) risk + (KL(rho || Q_beta) + c ln(1/delta))/m, for any rho  (L3 to L5).

    `kl` is the divergence from the prior; g, c and the options are those of `local`. A certificate, provided
    that lam, beta and eta were chosen without the data and `log_z_beta` is exact or an upper bound.

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If an argument is out of its range, or beta lies outside its region.

    Examples:
        >>> round(gp.bounds.local_posterior(0.1, 5.0, -6.0, 1000, 0.4, 0.03, 0.05), 4)
        0.1463
    """
    t = temperatures(lam, beta, eta)
    risk = check.unit("risk", risk)
    m = check.count("m", m)
    complexity = localized_kl(risk, kl, log_z_beta, m, beta) + t.c * check.log_inverse(delta)
    return t.invert((t.lam - t.beta) * risk + complexity / m, linear=linear)
