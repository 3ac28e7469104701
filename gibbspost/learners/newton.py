"""Newton methods for C Σ loss(margin / scale) plus a KL or l2 penalty. `margins` is y h(x), rows × voters."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import logsumexp, xlogy
from sklearn.exceptions import ConvergenceWarning

from gibbspost._support.checks import check_number

MAX_ITERATIONS = 300
# Below this the squares of scaled margins could overflow.
_MIN_SCALE = 1e-100
_TOLERANCE = 1e-10
# Added to the Hessian's diagonal, relative to its largest entry, so that duplicate voters still factorise.
_DAMPING = 1e-13
_SIGNS = np.array([[1.0], [-1.0]])


def check_scale(value: float) -> float:
    scale = check_number("margin_scale", value, positive=True)
    if scale < _MIN_SCALE:
        raise ValueError(f"margin_scale must be at least {_MIN_SCALE:g}; got {value!r}")
    return scale


class _Loss:
    """C Σ weight × loss(rows @ w), with its derivatives in w."""

    def __init__(self, rows: np.ndarray, name: str, C: float, weights: np.ndarray | None) -> None:
        self.weights = np.ones(len(rows)) if weights is None else weights[weights > 0]
        if weights is not None and not weights.all():  # A loss that overflows, times 0, would be NaN.
            rows = rows[weights > 0]
        self.rows = rows
        self.quadratic = name == "quadratic"
        self.C = C
        self.wide = rows.shape[1] > 1.5 * len(rows)
        self.hessian = None
        if self.quadratic and not self.wide:
            rooted = rows * np.sqrt(self.weights)[:, None]
            self.hessian = 2 * C * (rooted.T @ rooted)

    def value(self, w: np.ndarray) -> float:
        a = self.rows @ w
        with np.errstate(over="ignore"):  # A trial step that overflows is rejected.
            return float(self.C * (self.weights * ((1 - a) ** 2 if self.quadratic else np.exp(-a))).sum())

    def gradient(self, w: np.ndarray) -> np.ndarray:
        a = self.rows @ w
        return self.C * self.weights * (2 * (a - 1) if self.quadratic else -np.exp(-a)) @ self.rows

    def solve(self, w: np.ndarray, diagonal: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """(Hessian at w + diag(diagonal))⁻¹ sides, by way of the smaller of the two square systems."""
        if self.hessian is not None:
            return _solve_shifted(self.hessian.copy(), diagonal, sides)
        second = np.full(len(self.rows), 2.0) if self.quadratic else np.exp(-np.minimum(self.rows @ w, 200))
        root = self.rows * np.sqrt(self.C * self.weights * second)[:, None]
        if not self.wide:
            return _solve_shifted(root.T @ root, diagonal, sides)
        spread = 1 / np.sqrt(diagonal + _DAMPING * np.vdot(root, root))
        root *= spread
        sides = sides * spread[:, None]
        factor = cho_factor(root @ root.T + np.eye(len(root)), overwrite_a=True, check_finite=False)
        solution = np.zeros_like(sides)
        for _ in range(3):  # Woodbury's identity loses digits, and refinement wins them back.
            residual = sides - solution - root.T @ (root @ solution)
            solution += residual - root.T @ cho_solve(factor, root @ residual, check_finite=False)
        return solution * spread[:, None]


def _solve_shifted(matrix: np.ndarray, diagonal: np.ndarray, sides: np.ndarray) -> np.ndarray:
    matrix[np.diag_indices_from(matrix)] += diagonal + _DAMPING * matrix.diagonal().max()
    return cho_solve(cho_factor(matrix.T, overwrite_a=True, check_finite=False), sides, check_finite=False)


def _backtrack(along: Callable[[float], float], slope: float, length: float) -> float:
    """A step of at most `length` that lowers the function, rounding error aside; 0 if there is none."""
    start = along(0.0)
    for _ in range(50):
        if along(length) <= start + 1e-4 * length * slope + 1e-14 * abs(start):
            return length
        length /= 2
    return 0.0


def _step_to_boundary(values: np.ndarray, step: np.ndarray) -> float:
    """The longest step, up to 1, that keeps `values` clear of 0."""
    return 1 / max(float((-step / values).max()) / 0.995, 1.0)


def _warn_unconverged() -> None:
    warnings.warn(
        "The weights did not converge. The certificate holds for the vote as it stands, but a smaller C or a "
        "larger margin scale would make the problem easier.",
        ConvergenceWarning,
        stacklevel=2,
    )


def minimise_l2(
    margins: np.ndarray, name: str, C: float, scale: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """The w with the least C Σ loss(margins @ w / scale) + |w|²."""
    unit = min(scale, math.sqrt(C))  # With w = unit * v, and the objective over C, no factor is above 1.
    loss = _Loss(margins * (unit / scale), name, 1.0, weights)
    ridge = 2 * unit**2 / C
    v = np.zeros(margins.shape[1])
    v = -loss.solve(v, np.full(len(v), ridge), loss.gradient(v)[:, None])[:, 0]
    if not loss.quadratic:  # For a quadratic, that one Newton step is exact.
        result = minimize(
            lambda v: loss.value(v) + ridge * v @ v / 2,
            v if loss.value(v) <= loss.weights.sum() else 0 * v,
            jac=lambda v: loss.gradient(v) + ridge * v,
            hessp=lambda v, p: (
                (loss.weights * np.exp(-(loss.rows @ v)) * (loss.rows @ p)) @ loss.rows + ridge * p
            ),
            method="trust-ncg",
            options={"gtol": _TOLERANCE * loss.weights.sum(), "maxiter": MAX_ITERATIONS},
        )
        v = result.x
        if result.nit >= MAX_ITERATIONS:
            _warn_unconverged()
    return unit * v


def minimise_kl(
    margins: np.ndarray,
    name: str,
    C: float,
    scale: float,
    weights: np.ndarray | None = None,
    *,
    aligned: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The Q with the least C Σ loss(margins @ w / scale) + KL, as w = Q(h) - Q(-h) and Q(h) + Q(-h).

    An aligned Q gives each voter and its negative 1/n in all; otherwise Q is any distribution. At a large C
    the entropy alone leaves many masses far below the smallest float, so this is a primal-dual interior-point
    method: a fading barrier holds the masses up. It works on n times the objective, with x = n Q, and keeps
    w apart from x so that small weights keep their digits. L-BFGS-B stalls at the box's edge on this problem.
    """
    n = margins.shape[1]
    loss = _Loss(margins / (n * scale), name, n * C, weights)
    x = np.full((2, n), 0.5)
    w = np.zeros(n)
    gradient = loss.gradient(w)
    dual = np.full((2, n), min(np.abs(gradient).mean(), loss.value(w) / n) + 1e-12)
    length = 1.0

    def along(length: float) -> float:
        trial = x + length * move
        return loss.value(w + length * step) + float(
            xlogy(trial, 2 * trial).sum() - barrier * np.log(trial).sum()
        )

    for _ in range(MAX_ITERATIONS):
        barrier = (0.1 if length > 0.9 else 0.3 if length > 0.5 else 0.8) * float((x * dual).mean())
        penalty_gradient = np.log(2 * x) - barrier / x
        step, move = _direction(loss, w, gradient, penalty_gradient, x / (1 + dual), aligned)
        slope = float(gradient @ step + (penalty_gradient * move).sum())
        length = _backtrack(along, slope, _step_to_boundary(x, move))
        dual_step = (barrier - dual * move) / x - dual
        x = x + length * move
        w = w + length * step
        dual = dual + _step_to_boundary(dual, dual_step) * dual_step

        gradient = loss.gradient(w)
        entropy = float(xlogy(x, 2 * x).sum())
        allowed = _TOLERANCE * (loss.value(w) + entropy + 1e-3 * n)
        gap = float(gradient @ w) + entropy + _conjugate(gradient, aligned)
        if min(gap, abs(slope) + float((x * dual).sum())) <= allowed:
            break
    else:
        _warn_unconverged()
    if aligned:
        return np.clip(w, -1, 1) / n, np.full(n, 1 / n)
    mass = np.maximum(x.sum(axis=0), np.abs(w))
    return w / mass.sum(), mass / mass.sum()


def _direction(
    loss: _Loss,
    w: np.ndarray,
    gradient: np.ndarray,
    penalty_gradient: np.ndarray,
    inverse_hessian: np.ndarray,
    aligned: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step in w and in x. The penalty's derivatives are in x, where its Hessian is diagonal."""
    if aligned:
        side = gradient + (penalty_gradient[0] - penalty_gradient[1]) / 2
        step = -loss.solve(w, (1 / inverse_hessian).sum(axis=0) / 4, side[:, None])[:, 0]
        return step, _SIGNS * step / 2
    # Block elimination. Given its step in w, a voter's total mass moves by
    # coupling * step - offset - schur * multiplier. Here `schur` is a Schur complement of the inverse
    # Hessian, and the Lagrange multiplier keeps the sum of all the masses.
    plus, minus = inverse_hessian
    total = plus + minus
    coupling = (plus - minus) / total
    schur = 4 * plus * minus / total
    offset = schur * penalty_gradient.sum(axis=0) / 2
    side = gradient + (plus * penalty_gradient[0] - minus * penalty_gradient[1]) / total
    unconstrained, sensitivity = -loss.solve(w, 1 / total, np.column_stack([side, coupling])).T
    multiplier = (coupling @ unconstrained - offset.sum()) / (schur.sum() - coupling @ sensitivity)
    step = unconstrained + multiplier * sensitivity
    # Spelled out for each sign, so that a tiny mass is not the difference of two large numbers.
    return step, _SIGNS * inverse_hessian / total * step - (offset + schur * multiplier) / 2


def _conjugate(gradient: np.ndarray, aligned: bool) -> float:
    """The largest -gradient·w - n KL over the feasible posteriors, which gives the duality gap."""
    log_cosh = np.logaddexp(gradient, -gradient) - math.log(2)
    n = len(gradient)
    return float(log_cosh.sum() if aligned else n * (logsumexp(log_cosh) - math.log(n)))
