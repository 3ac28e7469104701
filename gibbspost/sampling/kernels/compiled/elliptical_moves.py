"""Chains that move along ellipses of a Student-t fit, and weigh several points of each in one pass.

A t distribution is a normal one with a random scale. Given that scale, turning the pair (u, v) of the point
and a fresh normal draw leaves the fit invariant, so a point's weight is the posterior over the fit (after
Nishihara, Murray and Adams, 2014). The point takes a random place in a window of evenly spaced turns.
"""

import math

import numpy as np

from gibbspost._support.jit import compiled, inner
from gibbspost.sampling.kernels.compiled.frames import Frame, add_energies, blocks_within, log_prior
from gibbspost.sampling.kernels.compiled.history import History

# Weighing this many points costs about as much as finding the margins of the pair.
WINDOW = 16
# The moves follow a t of the fit's shape with heavier tails. Where the posterior has a longer tail than the
# fit itself, a chain would otherwise stick in it.
_MOVE_DOF = 2.0
# The chains that move together.
_GROUP_SIZE = 32
# A group's chains take turns at this many blocks while those are in the cache.
_CACHED_BLOCKS = 4


@compiled
def run_chains(
    frame: Frame,
    dof: float,
    lam: float,
    share: float,
    step: float,
    starts: np.ndarray,
    thinning: int,
    rng: np.random.Generator,
    history: History,
    scratch: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Fill in the history of a chain from each of the `starts`. With no `thinning`, only find their energies.

    The density is fit^(1 - `share`) × posterior^`share`, for a fit with `dof` degrees of freedom. `step` is
    the angle between a window's points, and `scratch` is 2 × `BLOCK`.
    """
    rank = starts.shape[1]
    window = WINDOW if thinning else 1
    moves = max(thinning, 1)
    points = np.empty((_GROUP_SIZE, rank))
    velocities = np.empty((_GROUP_SIZE, rank))
    pairs = np.zeros((_GROUP_SIZE, 2, frame.columns.shape[1]), np.float32)
    radii = np.empty((_GROUP_SIZE, window))
    priors = np.empty((_GROUP_SIZE, window))
    energies = np.empty((_GROUP_SIZE, window))
    weights = np.empty(window)
    places = np.empty(_GROUP_SIZE, np.int64)
    reaches = np.empty(_GROUP_SIZE, np.int64)
    table = np.empty((2 * WINDOW, 2), np.float32)
    for k in range(2 * WINDOW):
        table[k, 0] = math.cos(step * (k - WINDOW))
        table[k, 1] = math.sin(step * (k - WINDOW))
    squares = frame.squares
    slopes = frame.slopes
    for first in range(0, len(starts), _GROUP_SIZE):
        count = min(len(starts) - first, _GROUP_SIZE)
        for c in range(count):
            for k in range(rank):
                points[c, k] = starts[first + c, k]
        for move in range(history.z.shape[1] * moves):
            if stop[0]:
                return
            max_reach = 0
            for c in range(count):
                uu = 0.0
                for k in range(rank):
                    uu += points[c, k] * points[c, k]
                scale = math.sqrt((_MOVE_DOF + uu) / rng.chisquare(_MOVE_DOF + rank))
                for k in range(rank):
                    velocities[c, k] = scale * rng.standard_normal()
                # The quadratic forms that give |u|² and |z|² at any turn.
                uv = vv = zuu = zuv = zvv = zu = zv = 0.0
                for k in range(rank):
                    u = points[c, k]
                    v = velocities[c, k]
                    square = squares[k]
                    pairs[c, 0, k] = u
                    pairs[c, 1, k] = v
                    uv = uv + u * v
                    vv = vv + v * v
                    zu = zu + slopes[k] * u
                    zv = zv + slopes[k] * v
                    zuu = zuu + square * u * u
                    zuv = zuv + square * u * v
                    zvv = zvv + square * v * v
                places[c] = WINDOW - int(rng.random() * window)
                furthest = 0.0
                for k in range(window):
                    cos = np.float64(table[places[c] + k, 0])
                    sin = np.float64(table[places[c] + k, 1])
                    radii[c, k] = cos * cos * uu + 2 * cos * sin * uv + sin * sin * vv
                    furthest = max(furthest, radii[c, k])
                    length = cos * (cos * zuu + 2 * sin * zuv + zu) + sin * (sin * zvv + zv) + frame.level
                    priors[c, k] = log_prior(frame, length)
                reaches[c] = blocks_within(frame, math.sqrt(furthest))
                max_reach = max(max_reach, reaches[c])
                for k in range(window):
                    energies[c, k] = frame.beyond[reaches[c]]

            stride = _CACHED_BLOCKS if count > 1 else max_reach + 1
            for block in range(0, max_reach, stride):
                for c in range(count):
                    turns = table[places[c] : places[c] + window]
                    end = min(block + stride, reaches[c])
                    add_energies(frame, block, end, pairs[c], turns, scratch, energies[c])

            for c in range(count):
                for k in range(window):
                    weights[k] = share * (priors[c, k] - lam * energies[c, k])
                    weights[k] -= _log_t(_MOVE_DOF, rank, radii[c, k])
                    if share < 1:
                        weights[k] += (1 - share) * _log_t(dof, rank, radii[c, k])
                own = WINDOW - places[c]
                chain = first + c
                draw = move // moves
                chosen = _opposite(weights, own, rng.random())
                turn = places[c] + chosen
                for k in range(rank):
                    points[c, k] = table[turn, 0] * points[c, k] + table[turn, 1] * velocities[c, k]
                    history.z[chain, draw, k] = points[c, k]
                history.energy[chain, draw] = energies[c, chosen]
                history.acceptance[chain, draw] += (chosen != own) / moves
                history.steps[chain, draw] += reaches[c]


@inner
def _log_t(dof: float, rank: int, squared_radius: float) -> float:
    """Up to a constant."""
    return -0.5 * (dof + rank) * math.log(dof + squared_radius)


@inner
def _opposite(log_weights: np.ndarray, own: int, uniform: float) -> int:
    """Lay the weights around a circle, and go half-way round it from a random spot of `own`.

    That is its own inverse, so it is reversible, and it goes further than an independent pick would.
    """
    top = -np.inf
    total = 0.0
    spot = 0.0
    for value in log_weights:
        top = max(top, value)
    for k in range(len(log_weights)):
        log_weights[k] = math.exp(log_weights[k] - top)
        spot = total + uniform * log_weights[k] if k == own else spot
        total += log_weights[k]
    spot += total / 2 if spot < total / 2 else -total / 2
    for k in range(len(log_weights)):
        spot -= log_weights[k]
        if spot < 0:
            return k
    return own
