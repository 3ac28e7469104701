"""Argument checks. Each returns its argument in float64, or raises a ValueError that names it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

# A weighted mean of values in [0, 1] can leave the interval by a few units in the last place.
_UNIT_TOLERANCE = 1e-12
# Identities between inputs, such as weights that sum to 1, need hold only in single precision.
SINGLE_TOLERANCE = 1e-6


def number(name: str, value: Any) -> float:
    """A scalar other than NaN. It may be infinite."""
    try:
        if isinstance(value, str | bytes) or getattr(value, "ndim", 0) > 0:
            raise TypeError
        x = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be a single number, got {value!r}") from None
    if math.isnan(x):
        raise ValueError(f"{name} is NaN")
    return x


def finite(name: str, value: Any) -> float:
    x = number(name, value)
    if math.isinf(x):
        raise ValueError(f"{name} must be finite, got {x}")
    return x


def positive(name: str, value: Any) -> float:
    x = finite(name, value)
    if x <= 0:
        raise ValueError(f"{name} must be positive, got {x}")
    return x


def non_negative(name: str, value: Any) -> float:
    x = finite(name, value)
    if x < 0:
        raise ValueError(f"{name} must not be negative, got {x}")
    return x


def unit(name: str, value: Any) -> float:
    x = number(name, value)
    if not -_UNIT_TOLERANCE <= x <= 1 + _UNIT_TOLERANCE:
        raise ValueError(f"{name} must lie in [0, 1], got {x}")
    return min(1.0, max(0.0, x))


def budget(name: str, value: Any) -> float:
    """A divergence or budget. A negative one becomes 0, and +inf makes the bound vacuous."""
    x = number(name, value)
    if x == -math.inf:
        raise ValueError(f"{name} is -inf")
    return max(0.0, x)


def count(name: str, value: Any, least: int = 1) -> int:
    x = finite(name, value)
    if x < least or not x.is_integer():
        raise ValueError(f"{name} must be a whole number, at least {least}, got {value}")
    return int(x)


def confidence(delta: Any) -> float:
    x = number("delta", delta)
    if not 0 < x <= 1:
        raise ValueError(f"delta must lie in (0, 1], got {x}")
    return x


def log_inverse(delta: Any) -> float:
    """ln(1/delta)."""
    return -math.log(confidence(delta))


def array(name: str, values: ArrayLike, *, infinite: bool = False) -> Array:
    try:
        x = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers") from None
    if np.isnan(x).any():
        raise ValueError(f"{name} contains NaN")
    if (np.isneginf(x) if infinite else np.isinf(x)).any():
        raise ValueError(f"{name} contains an infinite value")
    return x


def vector(name: str, values: ArrayLike, size: int | None = None, *, infinite: bool = False) -> Array:
    x = array(name, values, infinite=infinite)
    if x.ndim != 1 or x.size == 0:
        raise ValueError(f"{name} must be one-dimensional and not empty, got shape {x.shape}")
    if size is not None and x.size != size:
        raise ValueError(f"{name} must have length {size}, got {x.size}")
    return x


def unit_array(name: str, x: Array) -> Array:
    if ((x < -_UNIT_TOLERANCE) | (x > 1 + _UNIT_TOLERANCE)).any():
        raise ValueError(f"{name} must lie in [0, 1], got values from {x.min()} to {x.max()}")
    return np.clip(x, 0.0, 1.0)


def normalised(name: str, x: Array) -> Array:
    """Probabilities along the last axis, with the rounding error of their sum removed."""
    if (x < 0).any():
        raise ValueError(f"{name} must not be negative, got {x.min()}")
    totals = x.sum(axis=-1, keepdims=True)
    worst = totals.flat[np.abs(totals - 1).argmax()]
    if abs(worst - 1) > SINGLE_TOLERANCE:
        raise ValueError(f"{name} must sum to 1, got {worst}")
    return x / totals


def distribution(name: str, values: ArrayLike, size: int | None = None) -> Array:
    return normalised(name, vector(name, values, size))
