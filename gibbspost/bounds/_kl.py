"""The divergence between two Bernoulli laws, its two inverses, and its exponential moment xi(m)."""

import functools
import math

import numpy as np

from . import _checks as check
from ._numerics import as_risk, down, up

# binary_kl is accurate to about 1e-13, so a point past this margin is outside the exact interval.
_KL_SLACK = 1e-12
# Below this, products underflow and relative error bounds stop holding.
_TINY = 1e-300
# From here on, the expansion of xi is exact to double precision.
_ASYMPTOTIC_M = 100_000


def _excess(a: float, b: float, gap: float) -> float:
    """gap - a ln(b/a), where gap = b - a. It is never negative, so two of them add without cancelling."""
    if a == 0:
        return gap
    if b == 0:
        return math.inf
    x = gap / a
    if abs(x) < 0.01:
        tail = 1 / 6 - x * (1 / 7 - x * (1 / 8 - x / 9))
        return gap * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * tail))))
    if abs(x) < 0.5:
        return gap - a * math.log1p(x)
    ratio = b / a
    return gap - a * (math.log(ratio) if _TINY < ratio < math.inf else math.log(b) - math.log(a))


def binary_kl(q: float, p: float) -> float:
    """kl(q, p), with a small relative error even where p is next to q."""
    return _excess(q, p, p - q) + _excess(1 - q, 1 - p, q - p)


def _boundary(q: float, budget: float, outside: float) -> float:
    """Bisect between q and `outside`, and return the outer end."""
    limit = up(budget, _KL_SLACK) + _TINY
    inside = q
    while True:
        if inside > 4 * outside or outside > 4 * inside:
            middle = math.sqrt(inside) * math.sqrt(outside)  # a root may lie hundreds of decades away
        else:
            middle = 0.5 * (inside + outside)
        if middle in (inside, outside):
            return outside
        if binary_kl(q, middle) > limit:
            outside = middle
        else:
            inside = middle


def kl_upper(q: float, budget: float) -> float:
    """The largest p in [0, 1] with kl(q, p) = q ln(q/p) + (1-q) ln((1-q)/(1-p)) <= budget.

    A building block of certificates. The result is never below the exact value.

    Returns:
        A number from q to 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.kl_upper(0.1, 0.02), 4)
        0.1704
    """
    q = check.unit("q", q)
    budget = check.budget("budget", budget)
    if budget == 0 or q == 1:
        return q
    if q == 0:
        return as_risk(-math.expm1(-up(budget, _KL_SLACK) - _TINY))
    return _boundary(q, budget, 1.0)


def kl_lower(q: float, budget: float) -> float:
    """The smallest p in [0, 1] with kl(q, p) <= budget.

    A building block of certificates. The result is never above the exact value.

    Returns:
        A number from 0 to q.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.kl_lower(0.1, 0.02), 4)
        0.0506
    """
    q = check.unit("q", q)
    budget = check.budget("budget", budget)
    if budget == 0:
        return q
    if q <= _TINY or down(binary_kl(q, _TINY), _KL_SLACK) <= budget:
        return 0.0
    return _boundary(q, budget, _TINY)


def xi(m: int) -> float:
    """xi(m) = sum_k C(m, k) (k/m)^k (1 - k/m)^(m-k), rounded up. It lies between sqrt(m) and 2 sqrt(m).

    A building block of certificates: the largest value of E exp(m kl(r, R)) over m examples.

    Returns:
        The moment itself, and not its logarithm.

    Raises:
        ValueError: If m is not a whole number of at least 1.

    Examples:
        >>> round(gp.bounds.xi(100), 4)
        13.21
    """
    return _xi(check.count("m", m))


@functools.lru_cache(maxsize=1024)
def _xi(m: int) -> float:
    if m >= _ASYMPTOTIC_M:
        # xi(m) - 1 is Ramanujan's Q function.
        value = math.sqrt(math.pi * m / 2) * (1 + 1 / (12 * m) + 1 / (288 * m * m)) + 2 / 3 - 4 / (135 * m)
    else:
        # Term j is at most exp(-j (j-1) / (2m)), so those left out are below e^-50.
        i = np.arange(min(m, 10 * math.isqrt(m) + 20))
        value = 1 + float(np.cumprod(1 - i / m).sum())
    return min(up(value, _KL_SLACK), 2 * math.sqrt(m))
