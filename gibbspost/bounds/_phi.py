"""Catoni's transform of a risk, and its inverse."""

import math


def phi(a: float, p: float) -> float:
    """Phi_a(p) = -ln(1 - (1 - e^-a) p) / a, and p at a = 0. Needs p < 1 where e^-a is below rounding."""
    return -math.log1p(math.expm1(-a) * p) / a if a else p


def phi_inverse(a: float, q: float) -> float:
    """Phi_a^-1(q) = (1 - e^(-a q)) / (1 - e^-a), and q at a = 0."""
    return math.expm1(-a * q) / math.expm1(-a) if a else q
