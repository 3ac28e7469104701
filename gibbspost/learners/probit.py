"""PBGD's two objectives, with their gradients, and their minimisation by L-BFGS."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from gibbspost import bounds
from gibbspost.data.splits import folds

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

# The probit loss is not convex, and from about this C a descent can end in a poor local minimum.
_MIN_C_FOR_RESTART = 10.0
_C_GRID = 10.0 ** np.arange(-2, 3.1, 0.5)  # for cross-validation


@dataclass(frozen=True)
class ProbitProblem:
    """Labelled rows. The posterior N(prior's mean + shift, I) has the margins `offsets + rows @ shift`.

    An offset of -inf marks a row that every classifier gets wrong. `weights` multiply the rows' losses in
    every sum, and a bound counts the `groups`, if there are any.
    """

    rows: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @cached_property
    def m(self) -> int:
        return len(self.rows if self.groups is None else np.unique(self.groups))

    def total(self, losses: np.ndarray) -> float:
        return float((losses if self.weights is None else self.weights * losses).sum())

    def take(self, chosen: np.ndarray) -> "ProbitProblem":
        weights, groups = (
            None if values is None else values[chosen] for values in (self.weights, self.groups)
        )
        return ProbitProblem(self.rows[chosen], self.offsets[chosen], weights, groups)

    def margins(self, shift: np.ndarray) -> np.ndarray:
        return self.offsets + self.rows @ shift

    def loss(self, shift: np.ndarray) -> tuple[float, np.ndarray]:
        """Σ Φ(-margin), and its gradient."""
        margins = self.margins(shift)
        # The clip keeps subnormal numbers, which are slow, out of the product.
        density = np.exp(-(np.clip(margins, -30, 30) ** 2) / 2) / math.sqrt(2 * math.pi)
        density *= 1.0 if self.weights is None else self.weights
        return self.total(ndtr(-margins)), -(density @ self.rows)

    def free_energy(self, shift: np.ndarray, C: float) -> tuple[float, np.ndarray]:
        """C Σ Φ(-margin) + KL, and its gradient."""
        loss, gradient = self.loss(shift)
        return C * loss + float(shift @ shift) / 2, C * gradient + shift

    def seeger(self, shift: np.ndarray, confidence: float) -> tuple[float, np.ndarray]:
        """m times Seeger's bound, and its gradient. `confidence` is ln(xi(m)/delta)."""
        m = self.m
        mass = len(self.rows) if self.weights is None else float(self.weights.sum()) or 1.0
        loss, gradient = self.loss(shift)
        risk = min(max(loss / mass, 1e-300), 1 - 1e-12)
        bound = min(bounds.kl_upper(risk, (float(shift @ shift) / 2 + confidence) / m), 1 - 1e-13)
        slope = math.log(bound / risk) + math.log((1 - risk) / (1 - bound))
        return m * bound, bound * (1 - bound) / (bound - risk) * (shift + slope * (m / mass) * gradient)


def _descend(objective: Objective, start: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
    """Wherever this stops, the posterior is valid: only the bound's tightness depends on convergence."""
    if not start.size:
        return objective(start)[0], start
    options = {"maxiter": 1000, "ftol": tolerance, "gtol": 1e-8}
    result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return float(result.fun), result.x


def minimise_bound(problem: ProbitProblem, delta: float) -> tuple[float, np.ndarray]:
    """The least Seeger bound, and the shift that has it."""
    m = problem.m
    objective = partial(problem.seeger, confidence=math.log(bounds.xi(m) / delta))
    value, shift = _descend(objective, np.zeros(problem.rows.shape[1]), 1e-12)
    return value / m, shift


def follow_path(problem: ProbitProblem, strengths: Iterable[float]) -> Iterator[np.ndarray]:
    """A rough minimiser of the free energy at each C in turn, each started from the last."""
    shift = np.zeros(problem.rows.shape[1])
    for C in strengths:
        _, shift = _descend(partial(problem.free_energy, C=C), shift, 1e-6)
        yield shift


def minimise_free_energy(problem: ProbitProblem, C: float) -> np.ndarray:
    """The better of a descent from the prior and, for a large C, one that follows the path up to it."""
    starts = [np.zeros(problem.rows.shape[1])]
    if C >= _MIN_C_FOR_RESTART:
        *_, warm = follow_path(problem, np.geomspace(1, C, min(math.ceil(2 * math.log10(C)), 20), False))
        starts.append(warm)
    ends = [_descend(partial(problem.free_energy, C=C), start, 1e-12) for start in starts]
    return min(ends, key=lambda end: end[0])[1]


def cross_validate(problem: ProbitProblem, scored: np.ndarray) -> float:
    """The smallest C whose vote makes the fewest held-out errors on the rows `scored`."""
    own = problem.take(scored)
    count = min(10 if len(scored) <= 1000 else 3, own.m)
    fold = folds(len(scored), own.groups, count)
    errors = np.zeros(len(_C_GRID))
    for index in range(count):
        rows = scored[fold == index]
        held_out = problem.take(rows)
        rest = problem.take(np.setdiff1d(np.arange(len(problem.rows)), rows))
        errors += [held_out.total(held_out.margins(shift) <= 0) for shift in follow_path(rest, _C_GRID)]
    return float(_C_GRID[errors.argmin()])
