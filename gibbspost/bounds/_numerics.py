"""Outward rounding, and the root search and log-sum that the bounds share."""

import math
from collections.abc import Callable

import numpy as np

from ._checks import Array

# About 90 rounding errors: more than any short formula here commits, and far below what is ever printed.
SLACK = 1e-14


def up(x: float, slack: float = SLACK) -> float:
    return x * (1 + slack) if x > 0 else x * (1 - slack)


def down(x: float, slack: float = SLACK) -> float:
    return -up(-x, slack)


def sum_up(*terms: float) -> float:
    """An upper bound on a sum of rounded terms, however much they cancel."""
    return sum(map(up, terms))


def as_risk(x: float) -> float:
    """Round up and clip to [0, 1]. A NaN, as from inf - inf, gives the vacuous bound."""
    return max(0.0, up(float(x))) if up(x) < 1 else 1.0


def upper_end(exceeds: Callable[[float], bool], low: float) -> float:
    """The least float above `low` from which `exceeds` holds, or 1. Neither end is evaluated."""
    high = 1.0
    while low < (middle := 0.5 * (low + high)) < high:
        if exceeds(middle):
            high = middle
        else:
            low = middle
    return high


def log_mean_exp(weights: Array, exponents: Array) -> float:
    """ln sum(weights * exp(exponents)), for weights that sum to 1 and may be zero."""
    kept = weights > 0
    logs = np.log(weights[kept]) + exponents[kept]
    top = float(logs.max())
    return top + math.log(np.exp(logs - top).sum())
