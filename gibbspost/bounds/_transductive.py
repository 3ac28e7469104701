"""The bound on the rest of a collection, of which a random part was certified (T1).

With g(k) = k^k e^-k / k!, a binomial probability at its own mean is b_n(k) = g(k) g(n - k) / g(n). The term k
of the moment I is b_m(k) b_u(K - k) / b_(m+u)(K), so one convolution gives the sum for every K.
"""

import functools
import math

import numpy as np

from . import _checks as check
from ._checks import Array
from ._kl import binary_kl, xi
from ._numerics import SLACK, as_risk, up, upper_end

_MAX_CONVOLUTION = 2**20  # A convolution of this length takes about a tenth of a second.
_KL_SLACK = 1e-12
_FFT_SLACK = 1e-11  # In ln I. The terms lie within a factor of 1,000, so the transform loses few digits.


def _poisson_modes(n: int) -> Array:
    """g(0), ..., g(n), from the ratios g(k + 1) / g(k) = (1 + 1/k)^k / e, in which nothing large cancels."""
    k = np.arange(1.0, n)
    return np.exp(np.cumsum(np.concatenate([[0.0, -1.0], k * np.log1p(1 / k) - 1])))


def _binomial_modes(g: Array, n: int) -> Array:
    return g[: n + 1] * g[n::-1] / g[n]


def _convolved(first: Array, second: Array) -> Array:
    length = len(first) + len(second) - 1
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size), size)[:length]


@functools.lru_cache(maxsize=256)
def log_moment(m: int, batch: int) -> float:
    """ln I, from above. It is exact, but for rounding, up to a million rows in all."""
    small, large = sorted((m, batch))
    total = small + large
    if total <= _MAX_CONVOLUTION:
        g = _poisson_modes(total)
        sums = _convolved(_binomial_modes(g, small), _binomial_modes(g, large)) / _binomial_modes(g, total)
        return math.log(sums.max()) + _FFT_SLACK + SLACK * total
    if 4 * small > _MAX_CONVOLUTION:
        # b_large is at most 1, b_total at least sqrt(2 / total), and b_small sums to xi.
        return up(math.log(xi(small) * math.sqrt(total / 2)))
    # By symmetry K <= total / 2. Term k is b_small(k) g(K - k) / g(K), times g(total) / g(large) <= 1, times
    # at most `small` ratios g(i) / g(i + 1) <= exp(1 / (2 i)), each with i >= total / 2 - small. As g is
    # log-convex, the sum of the first factors falls from K = small on.
    g = _poisson_modes(small)
    sums = _convolved(_binomial_modes(g, small), g)[: small + 1] / g
    return math.log(sums.max()) + small / (total - 2 * small) + _FFT_SLACK + SLACK * small


def transductive(risk: float, kl: float, m: int, batch: int, delta: float) -> float:
    """The largest s with m kl(risk, p) + batch kl(s, p) <= kl + ln(I/delta)  (T1).

    Here p = (m risk + batch s)/(m + batch), and I is the left side's largest exponential moment.

    A certificate for the mean loss on `batch` other examples, provided that the m certified ones are a
    uniformly random subset of all m + batch. The examples need not be independent, or random at all.

    Returns:
        The bound on the others' mean loss, at most 1.

    Raises:
        ValueError: If an argument is NaN or out of its range.

    Examples:
        >>> round(gp.bounds.transductive(0.1, 10.0, 500, 4500, 0.05), 4)
        0.2036
    """
    risk = check.unit("risk", risk)
    m = check.count("m", m)
    batch = check.count("batch", batch)
    budget = up(check.budget("kl", kl) + log_moment(m, batch) + check.log_inverse(delta), _KL_SLACK)

    def exceeds(rest: float) -> bool:
        whole = (m * risk + batch * rest) / (m + batch)
        return m * binary_kl(risk, whole) + batch * binary_kl(rest, whole) > budget

    return as_risk(upper_end(exceeds, risk))
