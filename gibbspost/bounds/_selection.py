"""Certificates for a mixture of models: draw a model, then a predictor from its posterior (M0 to M2)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._local import log_z_drop, temperatures
from ._numerics import SLACK, down, log_mean_exp, sum_up, up


def _weights(weights: ArrayLike, prior_weights: ArrayLike) -> tuple[Array, Array]:
    mu = check.distribution("prior_weights", prior_weights)
    return check.distribution("weights", weights, mu.size), mu


def _weights_kl(nu: Array, mu: Array) -> float:
    """KL(nu || mu), rounded up."""
    kept = nu > 0
    nu = nu[kept]
    mu = mu[kept]
    if (mu == 0).any():
        return math.inf
    return max(0.0, sum_up(float(nu @ np.log(nu)), float(-nu @ np.log(mu))))


def _drops(log_z_lam: ArrayLike, log_z_beta: ArrayLike, size: int) -> Array:
    pairs = check.vector("log_z_lam", log_z_lam, size), check.vector("log_z_beta", log_z_beta, size)
    return np.array(list(map(log_z_drop, *pairs)))


def mixture_kl(weights: ArrayLike, prior_weights: ArrayLike, kls: ArrayLike) -> float:
    """KL(weights || prior_weights) + sum_k weights_k kls_k: the divergence of a mixture of models  (M0).

    With the mixture's empirical risk, any global bound turns it into a certificate. It is infinite when a
    model of prior weight 0 has weight. A negative total becomes 0.

    Returns:
        The divergence, in nats.

    Raises:
        ValueError: If the weights do not sum to 1, or the arrays differ in length.

    Examples:
        >>> round(gp.bounds.mixture_kl([0.9, 0.1], [0.5, 0.5], [3.0, 8.0]), 4)
        3.8681
    """
    nu, mu = _weights(weights, prior_weights)
    kept = nu > 0
    terms = nu[kept] * check.vector("kls", kls, mu.size, infinite=True)[kept]
    return max(0.0, sum_up(_weights_kl(nu, mu), *terms.tolist()))


def local_weights(
    prior_weights: ArrayLike, log_z_lam: ArrayLike, log_z_beta: ArrayLike, *, c: float = 2.0
) -> Array:
    """Weights proportional to prior_weights_k (Z_k(lam)/Z_k(beta))^(1/c).

    They minimise the certificates `partially_local` and `two_step`, for c = 1 + beta/eta.

    Returns:
        One weight for each model. They sum to 1.

    Raises:
        ValueError: If the weights do not sum to 1, or the arrays differ in length.

    Examples:
        >>> np.round(gp.bounds.local_weights([0.5, 0.5], [-45, -50], [-6, -7]), 4).tolist()
        [0.8808, 0.1192]
    """
    mu = check.distribution("prior_weights", prior_weights)
    exponents = -_drops(log_z_lam, log_z_beta, mu.size) / check.positive("c", c)
    with np.errstate(divide="ignore"):
        logs = np.log(mu) + exponents
    nu = np.exp(logs - logs.max())
    return nu / nu.sum()


def partially_local(
    weights: ArrayLike,
    prior_weights: ArrayLike,
    log_z_lam: ArrayLike,
    log_z_beta: ArrayLike,
    m: int,
    lam: float,
    beta: float,
    delta: float,
    *,
    eta: float | None = None,
) -> float:
    """m g(R) <= sum_k weights_k d_k + c KL(weights || prior_weights) + c ln(1/delta)  (M1).

    Here d_k = ln Z_k(beta) - ln Z_k(lam), g and c are those of `local`, and model k predicts with its Gibbs
    posterior at lam. A certificate for all weights at once, under the conditions of `local`.

    Returns:
        The bound on the mixture's risk, at most 1.

    Raises:
        ValueError: If the weights do not sum to 1, the arrays differ in length, or a temperature lies outside
            its region.

    Examples:
        >>> weights = [0.9, 0.1], [0.5, 0.5]
        >>> round(gp.bounds.partially_local(*weights, [-45, -50], [-6, -7], 1000, 0.4, 0.03, 0.05), 4)
        0.1499
    """
    t = temperatures(lam, beta, eta)
    m = check.count("m", m)
    nu, mu = _weights(weights, prior_weights)
    drop = float(nu @ _drops(log_z_lam, log_z_beta, mu.size))
    return t.invert((drop + t.c * (_weights_kl(nu, mu) + check.log_inverse(delta))) / m)


def two_step_temperatures(lam: float, beta: float, *, eta: float | None = None) -> tuple[float, float]:
    """(gamma, zeta) = (eta (1 - e^-lam)/(e^eta - 1), -ln(1 - beta (e^eta - 1)/eta))  (M2).

    The two further temperatures, both below lam, at which the certificate `two_step` needs ln Z.

    Returns:
        The pair (gamma, zeta).

    Raises:
        ValueError: If an argument is out of its range, or beta lies outside its region.

    Examples:
        >>> np.round(gp.bounds.two_step_temperatures(0.4, 0.03), 4).tolist()
        [0.3248, 0.0309]
    """
    t = temperatures(lam, beta, eta)
    return down(t.alpha * (t.eta / math.expm1(t.eta) if t.eta else 1.0)), up(-math.log1p(-t.b))


def two_step(
    weights: ArrayLike,
    prior_weights: ArrayLike,
    log_z_lam: ArrayLike,
    log_z_beta: ArrayLike,
    log_z_gamma: ArrayLike,
    log_z_zeta: ArrayLike,
    m: int,
    lam: float,
    beta: float,
    delta: float,
    xi_mod: float,
    *,
    eta: float | None = None,
) -> float:
    """m g(R) <= d + kappa (KL(weights || prior_weights) + xi_mod d + A + w ln(1/delta))  (M2).

    Here d = sum_k weights_k (ln Z_k(beta) - ln Z_k(lam)), kappa = c/(1 - c xi_mod),
    A = ln sum_k prior_weights_k (Z_k(gamma)/Z_k(zeta))^xi_mod and w = 1 + xi_mod (1 + gamma/eta), with gamma
    and zeta from `two_step_temperatures`. Needs 0 <= xi_mod < 1/c; xi_mod = 0 is `partially_local`.

    A certificate for all weights at once, provided that lam, beta, eta and xi_mod were chosen without the
    data, and that ln Z is exact, or bounded from above at beta and gamma and from below at lam and zeta.

    Returns:
        The bound on the mixture's risk, at most 1.

    Raises:
        ValueError: If the weights do not sum to 1, the arrays differ in length, or a temperature lies outside
            its region.

    Examples:
        >>> weights = [0.9, 0.1], [0.5, 0.5]
        >>> log_z = [-45, -50], [-6, -7], [-37, -41], [-6.2, -7.2]
        >>> round(gp.bounds.two_step(*weights, *log_z, 1000, 0.4, 0.03, 0.05, 0.05), 4)
        0.1672
    """
    t = temperatures(lam, beta, eta)
    m = check.count("m", m)
    xi_mod = check.finite("xi_mod", xi_mod)
    nu, mu = _weights(weights, prior_weights)
    ratios = check.vector("log_z_gamma", log_z_gamma, mu.size) - check.vector(
        "log_z_zeta", log_z_zeta, mu.size
    )
    if xi_mod < 0 or up(t.c * xi_mod) >= 1:
        raise ValueError(f"xi_mod must satisfy 0 <= xi_mod < 1/c = {1 / t.c:.6g}, got {xi_mod}")
    if xi_mod == 0:
        return partially_local(weights, prior_weights, log_z_lam, log_z_beta, m, lam, beta, delta, eta=eta)
    if t.eta == 0:
        raise ValueError("beta = 0 needs a positive eta when xi_mod is positive")
    gamma, _ = two_step_temperatures(lam, beta, eta=eta)
    drop = float(nu @ _drops(log_z_lam, log_z_beta, mu.size))
    w = 1 + xi_mod * (1 + gamma / t.eta)
    a = log_mean_exp(mu, xi_mod * ratios) + SLACK
    # The bracket bounds a multiple of a divergence, so raising it to 0 loses nothing that is true.
    bracket = max(0.0, sum_up(_weights_kl(nu, mu), xi_mod * drop, a, w * check.log_inverse(delta)))
    return t.invert((drop + t.c / (1 - up(t.c * xi_mod)) * bracket) / m)
