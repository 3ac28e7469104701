"""The local optima of a smooth potential, from many descents in lock-step, each with its Laplace fit."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From points × dim to (the potential at each, its gradient).
Potential = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_MAX_ITERATIONS = 200
_LBFGS_MEMORY = 8
# A descent has arrived when its next step promises less than this many nats.
_TOLERANCE = 1e-6
# In units of the prior's, a curvature below this is a ridge's or a saddle's. The fit gets this much there.
_MIN_CURVATURE = 0.25


class Optimum(NamedTuple):
    """One local optimum.

    Attributes:
        factor: A root of the inverse Hessian.
        height: The potential there.
        share: The share of the descents that ended there.
        is_isolated: Whether the potential rises from it in every direction.
    """

    center: np.ndarray
    factor: np.ndarray
    height: float
    share: float
    is_isolated: bool

    @property
    def log_mass(self) -> float:
        """Laplace's estimate."""
        volume = float(np.linalg.slogdet(self.factor)[1])
        return volume + len(self.center) / 2 * math.log(2 * math.pi) - self.height


def find_optima(potential: Potential, starts: np.ndarray, scale: np.ndarray, max_count: int) -> list[Optimum]:
    """The lowest distinct optima below the `starts`. `scale` is each coordinate's in the prior."""

    def scaled(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights, gradients = potential(x * scale)
        return np.where(np.isnan(heights), np.inf, heights), gradients * scale

    ends, heights = _descend(scaled, starts / scale)
    dim = len(scale)
    left = np.ones(len(ends), bool)
    optima: list[Optimum] = []
    for index in np.argsort(heights):
        if not left[index] or len(optima) == max_count:
            continue
        steps = 1e-5 * np.minimum(1, (1 + np.abs(ends[index] * scale)) / scale)
        gradients = scaled(ends[index] + np.vstack([np.diag(steps), -np.diag(steps)]))[1]
        hessian = (gradients[:dim] - gradients[dim:]) / (2 * steps[:, None])
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        roots = np.sqrt(np.maximum(curvatures, _MIN_CURVATURE))
        same = left & ((((ends - ends[index]) @ axes * roots) ** 2).sum(axis=1) <= dim)
        left &= ~same
        factor = scale[:, None] * axes / roots
        is_isolated = bool(curvatures[0] > _MIN_CURVATURE)
        optima.append(
            Optimum(ends[index] * scale, factor, heights[index], same.sum() / len(starts), is_isolated)
        )
    return optima


def has_stalled(potential: Potential, optimum: Optimum, lowest: Optimum) -> bool:
    """Whether no barrier parts it from a lower one, as when a descent gives up along a very narrow ridge."""
    heights, _ = potential(np.linspace(optimum.center, lowest.center, 32))
    return optimum is not lowest and bool((heights < optimum.height + 0.5).all())


@np.errstate(all="ignore")
def _descend(potential: Potential, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the ends of those descents that arrived, the potential there), by L-BFGS.

    Each iteration tries one step of every descent. One that fails is tried again at a quarter of its length.
    """
    height, gradient = potential(x)
    inverse_curvature = 1 / np.maximum(np.linalg.norm(gradient, axis=1), 1)
    length = np.ones(len(x))
    history: deque[tuple[np.ndarray, ...]] = deque(maxlen=_LBFGS_MEMORY)
    ends = []
    heights = []
    for _ in range(_MAX_ITERATIONS):
        direction = _direction(gradient, inverse_curvature, history)
        promised = -_dot(gradient, direction)
        # Only a descent that has measured a curvature knows what is left. At a kink its steps shrink instead.
        arrived = (length * promised < _TOLERANCE) & np.isfinite(height) & (len(history) == _LBFGS_MEMORY)
        ends.append(x[arrived])
        heights.append(height[arrived])
        going = ~arrived & np.isfinite(height)
        if not going.any():
            break
        if not going.all():
            state = (x, height, gradient, inverse_curvature, length, direction, promised)
            x, height, gradient, inverse_curvature, length, direction, promised = (a[going] for a in state)
            history = deque((tuple(a[going] for a in entry) for entry in history), _LBFGS_MEMORY)
        step = length[:, None] * direction
        new_height, new_gradient = potential(x + step)
        accept = new_height <= height - 1e-4 * length * promised
        change = np.where(accept[:, None], new_gradient - gradient, 0)
        bend = _dot(step, change)
        is_convex = bend > 0
        history.append((np.where(is_convex[:, None], step, 0), change, np.where(is_convex, 1 / bend, 0)))
        inverse_curvature = np.where(is_convex, bend / _dot(change, change), inverse_curvature)
        length = np.where(is_convex, 1, np.where(accept, 2 * length, length / 4))
        x = np.where(accept[:, None], x + step, x)
        height = np.where(accept, new_height, height)
        gradient = gradient + change
    return np.concatenate(ends), np.concatenate(heights)


def _direction(
    gradient: np.ndarray, inverse_curvature: np.ndarray, history: deque[tuple[np.ndarray, ...]]
) -> np.ndarray:
    """Nocedal's two loops. An entry of the history is (a step, its change of gradient, 1 / their product)."""
    direction = -gradient
    shares = []
    for step, change, weight in reversed(history):
        shares.append(weight * _dot(step, direction))
        direction = direction - shares[-1][:, None] * change
    direction = inverse_curvature[:, None] * direction
    for (step, change, weight), share in zip(history, reversed(shares), strict=True):
        direction = direction + (share - weight * _dot(change, direction))[:, None] * step
    return direction


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)
