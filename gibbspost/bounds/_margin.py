"""Certificates for a loss that is a power series in the vote's margin (X1)."""

import math
import sys

from . import _checks as check
from ._global import catoni, seeger
from ._numerics import sum_up, up

_LOG_MAX = math.log(sys.float_info.max)


def margin_constants(loss: str, scale: float) -> tuple[float, float]:
    """(c_a, kbar) = (sum |a_k|, sum k |a_k|/c_a), for the loss 1 + sum_{k>=1} a_k M^k  (X1).

    The constants of the certificate `margin_loss`. `loss` is "exponential", exp(-M/scale), or "quadratic",
    (1 - M/scale)^2. A constant too large for a float is returned as inf.

    Returns:
        The pair (c_a, kbar).

    Raises:
        ValueError: If the loss is unknown, or the scale is not positive.

    Examples:
        >>> np.round(gp.bounds.margin_constants("quadratic", 1.0), 4).tolist()
        [3.0, 1.3333]
    """
    rate = 1 / check.positive("scale", scale)
    if loss == "exponential":
        return up(math.expm1(up(rate))) if up(rate) < _LOG_MAX else math.inf, up(rate / -math.expm1(-rate))
    if loss == "quadratic":
        return up(rate * (2 + rate)), up(2 - 2 / (2 + rate))
    raise ValueError(f"loss must be 'exponential' or 'quadratic', got {loss!r}")


def margin_loss(
    empirical_loss: float,
    kl: float,
    m: int,
    delta: float,
    *,
    loss: str,
    scale: float,
    c: float | None = None,
    linear: bool = False,
) -> float:
    """L <= 1 - c_a + 2 c_a p, where p bounds the risk (empirical_loss - 1 + c_a)/(2 c_a) at kbar kl  (X1).

    A certificate for the true mean margin loss L, and so for the risk of the vote, provided that the voters
    lie in [-1, 1] and that `loss`, `scale` and `c` were chosen without the data. p is `seeger`, or `catoni`
    (with `linear`) when `c` is given. L can exceed 1, so the result is not capped, and it is inf when c_a is.

    Returns:
        The bound on the mean margin loss.

    Raises:
        ValueError: If the loss is unknown, `linear` lacks `c`, or an argument is out of its range.

    Examples:
        >>> round(gp.bounds.margin_loss(0.35, 0.5, 10_000, 0.05, loss="quadratic", scale=1.0), 4)
        0.4714
    """
    c_a, kbar = margin_constants(loss, scale)
    if linear and c is None:
        raise ValueError("linear=True is a form of Catoni's bound, so it needs c")
    value = check.number("empirical_loss", empirical_loss)
    kl = check.budget("kl", kl)
    least = max(0.0, 1 - c_a)
    most = 1 + c_a
    if not least * (1 - check.SINGLE_TOLERANCE) <= value <= most * (1 + check.SINGLE_TOLERANCE):
        raise ValueError(f"empirical_loss must lie in [{least:.6g}, {most:.6g}] at this scale, got {value}")
    risk = 1.0 if math.isinf(c_a) else min(1.0, max(0.0, sum_up(0.5, (value - 1) / c_a / 2)))
    tuple_kl = kbar * kl if kl else 0.0
    p = seeger(risk, tuple_kl, m, delta) if c is None else catoni(risk, tuple_kl, m, delta, c, linear=linear)
    return sum_up(1.0, c_a * (2 * p - 1))
