"""The bound for any convex comparison of empirical and true risk (G1)."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._numerics import SLACK, as_risk, up, upper_end

Divergence = Callable[[Array, Array], ArrayLike]

_FIRST_CELLS = 32
_MAX_CELLS = 4096  # a sum that is flat in p would otherwise be refined without end
_TOLERANCE = 1e-10
_BLOCK = 1 << 18  # terms held in memory at once


def _evaluate(divergence: Divergence, q: ArrayLike, p: ArrayLike) -> Array:
    q, p = np.broadcast_arrays(np.asarray(q, dtype=np.float64), np.asarray(p, dtype=np.float64))
    with np.errstate(all="ignore"):
        values = np.asarray(divergence(q, p), dtype=np.float64)
    if values.shape != q.shape:
        raise ValueError(f"divergence must act elementwise: it turned shape {q.shape} into {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("divergence must be finite on [0, 1] x [0, 1]; for the kl divergence use seeger")
    return values


def _cell_bounds(divergence: Divergence, log_choose: Array, cells: Array) -> tuple[float, Array]:
    """The largest log sum at the middle of a cell, and an upper bound on the log sum over each cell.

    In p, the log of a binomial probability lies below its tangent and a convex divergence below its chord.
    That bounds each term by the exponential of a line. Their sum is convex, so it peaks at an end.
    """
    from scipy.special import logsumexp

    m = log_choose.size - 1
    k = np.arange(m + 1.0)
    attained = -math.inf
    ceilings = []
    step = max(1, _BLOCK // k.size)
    for start in range(0, len(cells), step):
        low = cells[start : start + step, :1]
        high = cells[start : start + step, 1:]
        middle = 0.5 * (low + high)
        log_mass = log_choose + k * np.log(middle) + (m - k) * np.log1p(-middle)
        slope = k / middle - (m - k) / (1 - middle)
        at_low, at_middle, at_high = (
            logsumexp(log_mass + slope * (p - middle) + m * _evaluate(divergence, k / m, p), axis=1)
            for p in (low, middle, high)
        )
        attained = max(attained, float(at_middle.max()))
        ceilings.append(np.maximum(at_low, at_high))
    return attained, np.concatenate(ceilings)


def general_log_moment(m: int, divergence: Divergence) -> float:
    """ln I, where I = sup_p sum_k Binomial(k; m, p) exp(m D(k/m, p)), from above  (G1).

    A building block of certificates. `divergence(q, p)` is D: jointly convex, finite on the unit square, and
    elementwise on NumPy arrays. The supremum is enclosed by branch and bound, in time proportional to m.

    Returns:
        An upper bound on ln I, in nats.

    Raises:
        ValueError: If the divergence is not finite and elementwise, or an argument is out of its range.

    Examples:
        >>> round(gp.bounds.general_log_moment(50, lambda q, p: 2 * (q - p) ** 2), 4)
        1.3077
    """
    from scipy.special import gammaln

    m = check.count("m", m)
    k = np.arange(m + 1.0)
    log_choose = gammaln(m + 1) - gammaln(k + 1) - gammaln(m - k + 1)
    edges = np.sin(np.linspace(0, np.pi / 2, _FIRST_CELLS + 1)) ** 2
    cells = np.column_stack([edges[:-1], edges[1:]])
    attained = -math.inf
    spent = 0
    while True:
        best, ceilings = _cell_bounds(divergence, log_choose, cells)
        attained = max(attained, best)
        spent += len(cells)
        low, high = cells[ceilings > attained + _TOLERANCE].T
        if low.size == 0 or spent + 2 * low.size > _MAX_CELLS or (high - low).min() < SLACK:
            ceiling = max(attained + _TOLERANCE, float(ceilings.max()))
            return up(ceiling) + SLACK * math.lgamma(m + 2)
        # Halve the angle arcsin(sqrt(p)), in which the binomial's spread is the same everywhere.
        middle = np.sin((np.arcsin(np.sqrt(low)) + np.arcsin(np.sqrt(high))) / 2) ** 2
        middle = np.clip(middle, low + (high - low) / 4, high - (high - low) / 4)
        cells = np.column_stack([np.append(low, middle), np.append(middle, high)])


def general(risk: float, kl: float, m: int, delta: float, divergence: Divergence) -> float:
    """The largest R with m D(risk, R) <= kl + ln(I/delta), with I as in `general_log_moment`  (G1).

    A certificate, provided that D = `divergence` is jointly convex and was chosen without the data. Neither
    condition can be checked here.

    Returns:
        The bound on the Gibbs risk, at most 1.

    Raises:
        ValueError: If the divergence is not finite and elementwise, or an argument is out of its range.

    Examples:
        >>> round(gp.bounds.general(0.1, 5.0, 50, 0.05, lambda q, p: 2 * (q - p) ** 2), 4)
        0.405
    """
    risk = check.unit("risk", risk)
    kl = check.budget("kl", kl)
    m = check.count("m", m)
    budget = up((kl + check.log_inverse(delta) + general_log_moment(m, divergence)) / m)
    # By Jensen's inequality m D(p, p) <= ln I, so p = risk is within the budget.
    return as_risk(upper_end(lambda p: bool(_evaluate(divergence, risk, p) > budget), risk))
