"""Walkers that move in lock-step around a fit, in its whitened coordinates u (rank × lanes).

The density is fit^(1 - share) × posterior^share. A move proposes by a jump, by smoothed HMC or by flights.
The last two feel only the near rows. A Metropolis test ends each move, with the exact energy of all rows that
the proposal has not weighed already.
"""

import math
from typing import NamedTuple

import numpy as np

from gibbspost._support.jit import compiled, inner
from gibbspost.sampling.kernels.compiled.flights import (
    LINE,
    MAX_EVENTS,
    Field,
    Flight,
    add_offsets,
    energy_at,
    fly,
)
from gibbspost.sampling.kernels.compiled.history import History
from gibbspost.sampling.kernels.compiled.lanes import LANES, filled, load, store
from gibbspost.sampling.kernels.compiled.layout import Layout, Room, read, set_weights

# Each path's step varies by this share, so that no length resonates with the posterior.
_JITTER = 0.2
# The share of a smoothed path in each of its two windows.
_WINDOW_SHARE = 0.35
# The smoothing's half-width. A quick row can skip over a narrow one.
_WIDTH_IN_STEPS = 2.0
# What each step of the path adds to it, since a path that needs many steps crosses many rows.
_WIDENING_PER_STEP = 1 / 80


class Density(NamedTuple):
    """The smooth part of the density, and the weight of the energy.

    Attributes:
        squares, slopes, level: |z|² = Σ `squares` u² + 2 `slopes`·u + `level`.
        power: On the sphere the prior's density is ∝ |z|^-power. Elsewhere it is normal, and this is 0.
        dof: The fit's degrees of freedom.
        lam: The posterior's lam, times `share`.
    """

    squares: np.ndarray
    slopes: np.ndarray
    level: float
    power: float
    dof: float
    share: float
    lam: float


class Proposal(NamedTuple):
    """Where the walkers would go.

    Attributes:
        near: The energy of the rows that the proposal has weighed.
        gain: The log of the Metropolis ratio, but for the other rows.
        chance: How likely the move was to go far, for the pilot's tuning.
        steps: Its work, in leapfrog steps or events.
        hamiltonian: At its start, but for the other rows.
    """

    u: np.ndarray
    near: np.ndarray
    gain: np.ndarray
    chance: np.ndarray
    steps: np.ndarray
    hamiltonian: np.ndarray


@compiled
def walk(
    layout: Layout,
    room: Room,
    field: Field | None,
    flight: Flight | None,
    density: Density,
    step: float,
    count: int,
    u: np.ndarray,
    thinning: int,
    rng: np.random.Generator,
    history: History,
    stop: np.ndarray,
) -> None:
    """Fill in the history of each walker. With no `thinning`, only find the energies.

    A move has `count` steps: flights if there is a `field`, and leapfrog steps otherwise. With none it jumps.
    """
    felt = layout.near if field is None and count else 0
    near = np.zeros(LANES)
    far = np.zeros(LANES)
    new_far = np.zeros(LANES)
    new = Proposal(u.copy(), near.copy(), near.copy(), near.copy(), near.copy(), np.full(LANES, np.nan))
    _read_far(layout, room, felt, u, far)
    read(layout, room, 0, felt, 0.0, near)
    for draw in range(history.z.shape[1]):
        for _ in range(thinning):
            if stop[0]:
                return
            if field is not None and flight is not None:
                _flights(field, flight, density, step, count, u, rng, new)
            if field is None and count:
                _smoothed(layout, room, density, step, count, u, rng, new)
            if field is None and not count:
                _jump(density, u, rng, new)
            _read_far(layout, room, felt, new.u, new_far)
            for lane in range(LANES):
                history.hamiltonian[lane, draw] = new.hamiltonian[lane] + density.lam * far[lane]
                gain = new.gain[lane] - density.lam * (new_far[lane] - far[lane])
                if math.log(rng.random()) < gain:
                    _copy_lane(new.u, u, lane)
                    near[lane] = new.near[lane]
                    far[lane] = new_far[lane]
                    history.acceptance[lane, draw] += new.chance[lane] / thinning
                history.steps[lane, draw] += new.steps[lane]
        for lane in range(LANES):
            history.energy[lane, draw] = near[lane] + far[lane]
            for k in range(len(u)):
                history.z[lane, draw, k] = u[k, lane]


@inner
def _copy_lane(source: np.ndarray, into: np.ndarray, lane: int) -> None:
    for k in range(len(source)):
        into[k, lane] = source[k, lane]


@inner
def _squares(table: np.ndarray) -> np.ndarray:
    total = np.zeros(LANES)
    for k in range(len(table)):
        for lane in range(LANES):
            total[lane] += table[k, lane] * table[k, lane]
    return total


@inner
def _normal(rng: np.random.Generator, like: np.ndarray) -> np.ndarray:
    values = np.empty_like(like)
    for k in range(len(like)):
        for lane in range(LANES):
            values[k, lane] = rng.standard_normal()
    return values


@inner
def _jittered(rng: np.random.Generator, step: float) -> np.ndarray:
    steps = np.empty(LANES, np.float32)
    for lane in range(LANES):
        steps[lane] = step * (1 + _JITTER * (2 * rng.random() - 1))
    return steps


@inner
def _add(into: np.ndarray, factor: float, steps: np.ndarray, rate: np.ndarray) -> None:
    scaled = filled(factor) * load(steps, 0)
    for k in range(len(into)):
        store(into, k, load(into, k) + scaled * load(rate, k))


@inner
def _read_far(layout: Layout, room: Room, first: int, u: np.ndarray, energies: np.ndarray) -> None:
    radius = 0.0
    end = first
    squares = _squares(u)
    for lane in range(LANES):
        radius = max(radius, math.sqrt(squares[lane]))
    while end < len(layout.nearest) and layout.nearest[end] <= radius:
        end += 1
    energies.fill(layout.beyond[end])
    set_weights(layout, room, u)
    read(layout, room, first, end, 0.0, energies)


@inner
def _minus_log_fit(density: Density, squared_radius: float) -> float:
    return 0.5 * (density.dof + len(density.squares)) * math.log1p(squared_radius / density.dof)


@inner
def _smooth_potential(density: Density, u: np.ndarray, force: np.ndarray) -> np.ndarray:
    """Minus the log density without the energy, up to a constant. `force` gets minus its gradient."""
    squares, slopes, level, power, dof, share, _ = density
    potential = _squares(u)
    lengths = np.zeros(LANES)
    stiffness = np.empty((2, LANES), np.float32)
    for k in range(len(u)):
        for lane in range(LANES):
            lengths[lane] += (squares[k] * u[k, lane] + 2 * slopes[k]) * u[k, lane]
    for lane in range(LANES):
        length = level + lengths[lane]
        stiffness[0, lane] = -share * (power / length if power else 1.0)
        stiffness[1, lane] = -(1 - share) * (dof + len(u)) / (dof + potential[lane])
        of_prior = 0.5 * (power * math.log(length) if power else length)
        potential[lane] = share * of_prior + (1 - share) * _minus_log_fit(density, potential[lane])
    for k in range(len(u)):
        pull = filled(squares[k]) * load(u, k) + filled(slopes[k])
        store(force, k, load(stiffness, 0) * pull + load(stiffness, 1) * load(u, k))
    return potential


@inner
def _jump(density: Density, u: np.ndarray, rng: np.random.Generator, new: Proposal) -> None:
    """An independent draw of the fit."""
    for lane in range(LANES):
        scale = math.sqrt(density.dof / rng.chisquare(density.dof))
        for k in range(len(u)):
            new.u[k, lane] = scale * rng.standard_normal()
    force = np.empty_like(u)
    before = _smooth_potential(density, u, force)
    after = _smooth_potential(density, new.u, force)
    old_radii = _squares(u)
    new_radii = _squares(new.u)
    for lane in range(LANES):
        of_fit = _minus_log_fit(density, new_radii[lane]) - _minus_log_fit(density, old_radii[lane])
        new.gain[lane] = before[lane] - after[lane] + of_fit
        new.chance[lane] = 1


@inner
def _steered(
    layout: Layout,
    room: Room,
    density: Density,
    width: float,
    u: np.ndarray,
    force: np.ndarray,
    near: np.ndarray,
) -> np.ndarray:
    """The exact potential of the near rows, whose energy goes to `near`. `force` has smoothed steps."""
    potential = _smooth_potential(density, u, force)
    near.fill(0)
    room.pushes.fill(0)
    set_weights(layout, room, u)
    read(layout, room, 0, layout.near, width, near)
    pushes = np.dot(layout.table.T, room.pushes.reshape(len(layout.base), LANES))
    for k in range(len(u)):
        store(force, k, load(force, k) + filled(density.lam) * load(pushes, k))
    for lane in range(LANES):
        potential[lane] += density.lam * near[lane]
    return potential


@inner
def _smoothed(
    layout: Layout,
    room: Room,
    density: Density,
    step: float,
    count: int,
    u: np.ndarray,
    rng: np.random.Generator,
    new: Proposal,
) -> None:
    """Neal's (1994) windowed HMC, which is reversible for the near rows' exact energy under any force.

    A walker takes a random place in the first window. The two windows' weights decide between them, and a
    point of the winner is picked by its own weight.
    """
    window = max(round(_WINDOW_SHARE * count), 1)
    width = (_WIDTH_IN_STEPS + _WIDENING_PER_STEP * count) * step
    momentum = _normal(rng, u)
    steps = _jittered(rng, -step)
    backward = np.empty(LANES, np.int64)
    for lane in range(LANES):
        backward[lane] = int(rng.random() * window)
    x = u.copy()
    p = momentum.copy()
    force = u.copy()
    first_force = u.copy()
    last = u.copy()
    near = np.zeros(LANES)
    last_near = np.zeros(LANES)
    totals = np.full((2, LANES), -np.inf)
    for index in range(count + 1):
        if index:
            _add(p, 0.5, steps, force)
            _add(x, 1.0, steps, p)
        potential = _steered(layout, room, density, width, x, force, near)
        if index:
            _add(p, 0.5, steps, force)
        else:
            first_force = force.copy()
        speeds = _squares(p)
        for lane in range(LANES):
            hamiltonian = potential[lane] + 0.5 * speeds[lane]
            if not index:
                new.hamiltonian[lane] = hamiltonian
            side = 0 if index < window else 1
            if (side == 0 or index > count - window) and math.isfinite(hamiltonian):
                totals[side, lane] = np.logaddexp(totals[side, lane], -hamiltonian)
                if math.log(rng.random()) < -hamiltonian - totals[side, lane]:
                    _copy_lane(x, last if side else new.u, lane)
                    (last_near if side else new.near)[lane] = near[lane]
            if index == backward[lane]:  # The rest of the path goes forward from the start.
                _copy_lane(u, x, lane)
                _copy_lane(momentum, p, lane)
                _copy_lane(first_force, force, lane)
                steps[lane] = -steps[lane]
    for lane in range(LANES):
        gain = totals[1, lane] - totals[0, lane]
        if math.log(rng.random()) < gain:
            _copy_lane(last, new.u, lane)
            new.near[lane] = last_near[lane]
        new.chance[lane] = math.exp(min(gain, 0.0))
        new.steps[lane] = count


@inner
def _flights(
    field: Field,
    flight: Flight,
    density: Density,
    step: float,
    count: int,
    u: np.ndarray,
    rng: np.random.Generator,
    new: Proposal,
) -> None:
    """Exact straight flights among the near planes, between leapfrog kicks of the smooth potential.

    That is reversible and keeps volume whichever planes the field has, so it need only be a guide. A path is
    refused if rounding has left a margin on another side than it tracked, or if a flight was too
    long. Its reverse would be refused too.
    """
    x = new.u
    p = _normal(rng, u)
    force = np.empty_like(u)
    steps = _jittered(rng, step)
    for k in range(len(u)):
        store(x, k, load(u, k))
    margins = _along_planes(field, x)
    sides = np.empty_like(margins)
    total = np.empty(len(u), margins.dtype)
    moved = np.empty_like(total)
    unmet = np.empty((LANES, len(flight.unmet)), np.int32)
    potential = _smooth_potential(density, x, force)
    speeds = _squares(p)
    for lane in range(LANES):
        for i in range(margins.shape[1]):
            margins[lane, i] += field.offsets[i]
            sides[lane, i] = 1 if margins[lane, i] > 0 else -1
        energy_at(field, margins[lane], unmet[lane])
        new.hamiltonian[lane] = potential[lane] + 0.5 * speeds[lane]
        new.gain[lane] = new.hamiltonian[lane]
        new.steps[lane] = 0
    for _ in range(count):
        _add(p, 0.5, steps, force)
        _add(x, 1.0, steps, p)
        rates = _along_planes(field, p)
        for lane in range(LANES):
            own = Flight(margins[lane], rates[lane], sides[lane], *flight[3:6], unmet[lane], *flight[7:])
            events = fly(field, own, LINE, density.lam, steps[lane])
            new.steps[lane] += events
            new.gain[lane] -= np.inf if events == MAX_EVENTS else 0.0
            _apply_kicks(field, own, moved, total)
            for k in range(len(u)):
                x[k, lane] += moved[k]
                p[k, lane] += total[k]
        potential = _smooth_potential(density, x, force)
        _add(p, 0.5, steps, force)
    margins = _along_planes(field, x)
    speeds = _squares(p)
    for lane in range(LANES):
        if not add_offsets(margins[lane], field.offsets, sides[lane]):
            new.gain[lane] = -np.inf
        new.gain[lane] -= potential[lane] + 0.5 * speeds[lane]
        new.chance[lane] = 1


@inner
def _along_planes(field: Field, table: np.ndarray) -> np.ndarray:
    """lanes × planes."""
    return np.dot(table.astype(field.gram.dtype).T, field.columns[: len(table)])


@inner
def _apply_kicks(field: Field, flight: Flight, moved: np.ndarray, sped: np.ndarray) -> None:
    """What the flight's kicks added to its end and to its velocity. They are then cleared."""
    moved.fill(0)
    sped.fill(0)
    pushes = flight.pushes
    kicks = flight.kicks
    for plane in range(len(pushes)):
        push = pushes[plane]
        kick = kicks[plane]
        if push != 0 or kick != 0:
            normal = field.normals[plane]
            for k in range(len(moved)):
                moved[k] += push * normal[k]
                sped[k] += kick * normal[k]
            pushes[plane] = kicks[plane] = 0
