"""ln Z along a ladder of temperatures, by thermodynamic integration."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as check
from ._checks import Array

# Richardson's estimate is exact only in the limit of a fine ladder.
_SAFETY = 4.0


def _hermite(
    lams: Array,
    f: Array,
    slopes: Array,
    low: NDArray[np.intp],
    high: NDArray[np.intp],
    t: Array | float = 1.0,
) -> Array:
    """Integrate the cubic that matches f and its slopes at rungs `low` and `high`, a share t of the way."""
    h = lams[high] - lams[low]
    rise = t**3 * (1 - t / 2)
    bend = slopes[..., low] * t**2 * (1 / 2 - t * (2 / 3 - t / 4)) + slopes[..., high] * t**3 * (
        t / 4 - 1 / 3
    )
    return h * (f[..., low] * (t - rise) + f[..., high] * rise + h * bend)


def _step_errors(lams: Array, f: Array, slopes: Array, steps: Array) -> Array:
    """The size of each step's error, from how far the integral moves when a rung is left out."""
    h = np.diff(lams)
    if h.size == 1:  # Only the trapezoid is left to compare with.
        return np.abs(steps - h * f.mean(axis=-1, keepdims=True))
    first = np.arange(h.size - 1)
    moved = np.abs(_hermite(lams, f, slopes, first, first + 2) - steps[..., :-1] - steps[..., 1:])
    # A step's error grows as its width to the fifth power. Next to a very short step the extrapolation would
    # magnify sampling noise without limit, so no step is charged more than the whole difference.
    left = h[:-1] / (h[:-1] + h[1:])
    right = h[1:] / (h[:-1] + h[1:])
    gain = 5 * left * right * (1 - left * right)  # 1 - left^5 - right^5
    errors = np.zeros_like(steps)
    errors[..., :-1] = moved * np.minimum(1.0, _SAFETY * left**5 / gain)
    errors[..., 1:] = np.maximum(errors[..., 1:], moved * np.minimum(1.0, _SAFETY * right**5 / gain))
    return errors


def _running_total(steps: Array) -> Array:
    return np.concatenate([np.zeros_like(steps[..., :1]), np.cumsum(steps, axis=-1)], axis=-1)


def thermodynamic_integration(
    lams: ArrayLike, risks: ArrayLike, variances: ArrayLike, m: int, *, at: ArrayLike | None = None
) -> tuple[Array, Array]:
    """ln Z(lam) = -m integral_0^lam r(Q_t) dt, by Hermite's rule with dr/dt = -m Var(r)  (E4).

    An estimate, not a bound, and so is its error, which covers discretisation only.

    `lams` is an increasing ladder that starts at 0. `risks` and `variances` hold the mean and variance of the
    empirical risk under Q_lam, with the ladder on their last axis.

    Returns:
        (log_z, error) at each rung. With `at`, temperatures inside the ladder in any order, the last axis is
            replaced by the shape of `at`.

    Raises:
        ValueError: If the ladder does not rise from 0, the shapes do not agree, or `at` lies outside the
            ladder.

    Examples:
        >>> np.round(gp.bounds.thermodynamic_integration([0, 0.1], [0.3, 0.3], [0, 0], 100)[0], 4).tolist()
        [0.0, -3.0]
    """
    lams = check.vector("lams", lams)
    m = check.count("m", m)
    if lams[0] != 0 or (np.diff(lams) <= 0).any():
        raise ValueError("lams must start at 0 and increase strictly")
    risks = check.array("risks", risks)
    variances = check.array("variances", variances)
    if risks.shape[-1:] != lams.shape or variances.shape != risks.shape:
        raise ValueError(
            f"risks and variances must have one shape, with the {lams.size} lams on the last axis, "
            f"got {risks.shape} and {variances.shape}"
        )
    # Moments from a single-precision sampler may stray from their range by its rounding error.
    if (np.abs(risks - 0.5) > 0.5 + check.SINGLE_TOLERANCE).any():
        raise ValueError(f"risks must lie in [0, 1], got values from {risks.min()} to {risks.max()}")
    if (variances < -check.SINGLE_TOLERANCE).any():
        raise ValueError(f"variances must not be negative, got {variances.min()}")
    targets = lams if at is None else check.array("at", at)
    if ((targets < 0) | (targets > lams[-1])).any():
        raise ValueError(
            f"at must lie inside the ladder, [0, {lams[-1]}], got {targets.min()} to {targets.max()}"
        )
    shape = risks.shape[:-1] + targets.shape
    if lams.size == 1:
        return np.zeros(shape), np.zeros(shape)

    f = -m * risks
    slopes = float(m) ** 2 * np.maximum(variances, 0.0)
    rungs = np.arange(lams.size - 1)
    steps = _hermite(lams, f, slopes, rungs, rungs + 1)
    errors = _step_errors(lams, f, slopes, steps)

    below = np.minimum(np.searchsorted(lams, targets.ravel(), side="right") - 1, lams.size - 2)
    t = (targets.ravel() - lams[below]) / np.diff(lams)[below]
    log_z = _running_total(steps)[..., below] + _hermite(lams, f, slopes, below, below + 1, t)
    # The cubic's error is proportional to t^2 (1 - t)^2, of which this is the share up to t.
    error = _running_total(errors)[..., below] + errors[..., below] * t**3 * (10 - t * (15 - 6 * t))
    return log_z.reshape(shape), error.reshape(shape)
