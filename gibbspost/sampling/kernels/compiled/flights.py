"""One exact flight among hyperplanes (after Pakman and Paninski, 2013, and Afshar and Domke, 2015).

Between planes the motion has a closed form. At a plane, the speed v along the normal pays for the rise Δ of
the potential: the point crosses with speed sqrt(v² - 2Δ) if it can, and is reflected otherwise. That kick
changes each plane's speed by one row of the Gram matrix, so an event is one pass over the planes, whatever
the dimension. Each plane's side is state, and is never read back from a margin that is nearly 0.

A flight is reversible only if it meets the planes in a consistent order. Among nearly equal planes float32's
rounding would decide that order, so there the whole flight is made in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gibbspost._support.jit import inner
from gibbspost._support.limits import require_memory
from gibbspost.sampling.kernels.compiled.hyperplanes import Hyperplanes, Incidence
from gibbspost.sampling.kernels.compiled.margins import UNROLL, aligned_zeros

# The paths that a flight can follow. Under N(0, I), z(t) = z cos t + p sin t is an ELLIPSE. Planes through
# the origin see only its direction, z + p tan t, which is a straight line in tan t and cheaper to follow: a
# RAY. A LINE feels no prior at all.
ELLIPSE = 0
RAY = 1
LINE = 2
# A flight with more events than this is dropped. Its reverse has as many, so the move stays exact.
MAX_EVENTS = 1 << 17
# Arrays are padded to a multiple of this many planes, so that the vectorised loops have no remainder.
_PLANE_MULTIPLE = 64
_ZERO = np.float32(0)
_TINY = np.float32(1e-30)
# float32 serves while its rounding would misplace no plane in more than this share of its crossings.
_MAX_MISORDERED = 1e-3
# Two normals with a smaller cosine than this are too far apart to add to that share.
_NEARLY_PARALLEL = 1 - 1e-5


class Field(NamedTuple):
    """Planes as a flight reads them. Padding has no normal, and is never met."""

    normals: np.ndarray
    columns: np.ndarray
    gram: np.ndarray
    offsets: np.ndarray
    jumps: np.ndarray
    constant: float
    incidence: Incidence


class Flight(NamedTuple):
    """The working arrays of a flight.

    Attributes:
        nearness: The bits of a float that is larger the sooner the plane is met.
        pushes: How far the kicks so far move the flight's end along each normal.
        kicks: What they add to its velocity along each normal.
        unmet: For each row of the incidence, how many of its planes are on the wrong side.
        start, end: Room for the margins before and after it.
    """

    margins: np.ndarray
    speeds: np.ndarray
    sides: np.ndarray
    nearness: np.ndarray
    pushes: np.ndarray
    kicks: np.ndarray
    unmet: np.ndarray
    start: np.ndarray
    end: np.ndarray


def field_of(planes: Hyperplanes) -> Field:
    """In float32, unless the planes are too crowded for it."""
    field = _field_in(planes, np.dtype(np.float32))
    if not _is_crowded(field):
        return field
    del field  # Its Gram matrix is large.
    return _field_in(planes, np.dtype(np.float64))


def _field_in(planes: Hyperplanes, dtype: np.dtype) -> Field:
    count, dim = planes.normals.shape
    remedy = 'use sampler="nuts", which needs no such matrix'
    require_memory(dtype.itemsize * count**2, f"exact HMC's Gram matrix of {count:,} hyperplanes", remedy)
    width = math.ceil(max(count, 1) / _PLANE_MULTIPLE) * _PLANE_MULTIPLE
    columns = aligned_zeros(dim + -dim % UNROLL, width, dtype=dtype)
    columns[:dim, :count] = planes.normals.T
    padding = (0, width - count)
    normals = np.ascontiguousarray(columns[:dim].T)
    return Field(
        normals,
        columns,
        np.matmul(normals, columns[:dim], out=aligned_zeros(len(normals), len(normals), dtype=dtype)),
        np.pad(planes.offsets, padding).astype(dtype),
        np.pad(planes.jumps, padding),
        planes.constant,
        planes.incidence._replace(starts=np.pad(planes.incidence.starts, padding, "edge")),
    )


def _is_crowded(field: Field) -> bool:
    """Two planes that lie a distance d apart are met in the wrong order in about eps / d of the crossings."""
    planes = np.column_stack([field.normals, field.offsets])
    for plane, cosines in enumerate(field.gram):
        near = np.flatnonzero(np.abs(cosines) > _NEARLY_PARALLEL)
        if len(near) > 1:
            near = near[near != plane]
            distances = np.linalg.norm(planes[near] * np.sign(cosines[near, None]) - planes[plane], axis=1)
            if (np.finfo(planes.dtype).eps / distances).sum() > _MAX_MISORDERED:
                return True
    return False


def blank_flight(field: Field) -> Flight:
    arrays = aligned_zeros(8, len(field.offsets), dtype=field.gram.dtype)
    margins, speeds, sides, nearness, pushes, kicks, start, end = arrays
    unmet = np.zeros(len(field.incidence.weights), np.int32)
    return Flight(
        margins, speeds, sides, nearness.view(f"i{arrays.itemsize}"), pushes, kicks, unmet, start, end
    )


@inner
def add_offsets(margins: np.ndarray, offsets: np.ndarray, sides: np.ndarray) -> bool:
    """Return whether every margin is then on the side that the flight tracked."""
    lost = np.int32(0)
    for i in range(len(margins)):
        margins[i] += offsets[i]
        lost = max(lost, np.int32((margins[i] > 0) != (sides[i] > 0)))
    return lost == 0


@inner
def energy_at(field: Field, margins: np.ndarray, unmet: np.ndarray) -> float:
    """The energy at these margins. It also fills in `unmet`."""
    jumps = field.jumps
    total = 0.0
    for i in range(len(margins)):
        jump = jumps[i]
        total += 0.0 if margins[i] > 0 else jump
    if len(unmet):
        starts, rows, needs, weights = field.incidence
        for row in range(len(unmet)):
            unmet[row] = 0
        for plane in range(len(margins)):
            for entry in range(starts[plane], starts[plane + 1]):
                unmet[rows[entry]] += (margins[plane] > 0) != (needs[entry] > 0)
        for row in range(len(unmet)):
            total += weights[row] if unmet[row] else 0.0
    return field.constant + total


@inner
def fly(field: Field, flight: Flight, path: int, lam: float, time: float) -> int:
    """Follow the margins and speeds for `time`, and leave the sides and the pushes. Return the events met.

    A LINE also leaves its last margins and its kicks, so that another can go on from there.
    """
    margins, speeds, sides, nearness, pushes, kicks, unmet, _, _ = flight
    gram = field.gram
    offsets = field.offsets
    jumps = field.jumps
    starts, rows, needs, weights = field.incidence
    real = margins.dtype.type
    # An ellipse keeps the cosine and the sine of the time that is left. The others keep their clock.
    cos_left = math.cos(time)
    sin_left = math.sin(time)
    clock = 0.0
    end = math.tan(time) if path == RAY else time
    wait = 0.0
    cos = 1.0
    sin = 0.0
    kick = 0.0
    plane = np.int64(0)
    for events in range(MAX_EVENTS):
        if path == ELLIPSE:
            turn = real(cos), real(sin), real(sin * wait)
            soonest = _along_ellipse(margins, speeds, sides, nearness, offsets, gram, plane, turn, real(kick))
        else:
            soonest = _along_line(margins, speeds, sides, nearness, gram, plane, real(wait), real(kick))
        if soonest == 0:
            _coast(margins, speeds, path, end - clock)
            return events
        wait = 1 / np.float64(_same_bits(soonest))
        plane = _place_of(nearness, soonest)
        speed = np.float64(speeds[plane])
        gain = 2 * lam
        left = end - clock
        if path == ELLIPSE:  # `wait` is the tangent of half the time.
            cos = (1 - wait * wait) / (1 + wait * wait)
            sin = 2 * wait / (1 + wait * wait)
            cos_left, sin_left = cos_left * cos + sin_left * sin, sin_left * cos - cos_left * sin
            speed = speed * cos - (margins[plane] - offsets[plane]) * sin
            lever = sin_left
        else:
            clock += wait
            lever = end - clock
            gain = gain / (1 + clock * clock) if path == RAY else gain
        if not lever > 0:
            _coast(margins, speeds, path, left)
            return events
        side = sides[plane]
        rise = np.float64(side * jumps[plane])
        for entry in range(starts[plane], starts[plane + 1]):
            met = needs[entry] == side
            if unmet[rows[entry]] == (0 if met else 1):
                rise += weights[rows[entry]] if met else -weights[rows[entry]]
        spare = speed * speed - gain * rise
        if spare > 0:
            for entry in range(starts[plane], starts[plane + 1]):
                unmet[rows[entry]] += 1 if needs[entry] == side else -1
            sides[plane] = -side
            kick = -side * math.sqrt(spare) - speed
        else:
            kick = side * abs(speed) - speed
        pushes[plane] += kick * lever
        kicks[plane] += kick
    return MAX_EVENTS


@inner
def _coast(margins: np.ndarray, speeds: np.ndarray, path: int, time: float) -> None:
    if path == LINE:
        for i in range(len(margins)):
            margins[i] += margins.dtype.type(time) * speeds[i]


@inner
def _along_line(
    margins: np.ndarray,
    speeds: np.ndarray,
    sides: np.ndarray,
    nearness: np.ndarray,
    gram: np.ndarray,
    plane: np.int64,
    wait: Any,
    kick: Any,
) -> Any:
    """Go on to the last event, apply its kick, and find the next. A plane's nearness is 1 / its wait.

    Positive floats are ordered as their bits are, and a maximum of integers vectorises.
    """
    real = margins.dtype.type
    soonest = nearness.dtype.type(0)
    for i in range(len(margins)):
        margin = margins[i] + wait * speeds[i]
        speed = speeds[i] + kick * gram[plane, i]
        gap = sides[i] * margin
        bits = _same_bits(real(-sides[i] * speed / (gap if gap > _TINY else _TINY)))
        margins[i] = margin
        speeds[i] = speed
        nearness[i] = bits
        soonest = max(soonest, bits)
    return soonest


@inner
def _along_ellipse(
    margins: np.ndarray,
    speeds: np.ndarray,
    sides: np.ndarray,
    nearness: np.ndarray,
    offsets: np.ndarray,
    gram: np.ndarray,
    plane: np.int64,
    turn: tuple[Any, Any, Any],
    kick: Any,
) -> Any:
    """As `_along_line`. `turn` is (cos t, sin t, 1 - cos t), and a plane's nearness is r = cot(t / 2).

    With the gap g, speed v and offset o signed by the side, r is the larger root of g r² + 2 v r + 2 o - g.
    """
    cos, sin, versine = turn
    real = margins.dtype.type
    soonest = nearness.dtype.type(0)
    for i in range(len(margins)):
        old = margins[i]
        offset = offsets[i]
        side = sides[i]
        margin = old * cos + offset * versine + speeds[i] * sin
        speed = speeds[i] * cos - (old - offset) * sin + kick * gram[plane, i]
        gap = side * margin
        away = side * speed
        pull = gap - side * (offset + offset)
        gap = gap if gap > _TINY else _TINY
        square = away * away + gap * pull
        total = abs(away) + np.sqrt(abs(square))
        # Each sign of the speed has its own form of the root, in which nothing cancels.
        root = (total if away < 0 else pull) / (gap if away < 0 else total)
        bits = _same_bits(real(root if square > 0 else _ZERO))
        margins[i] = margin
        speeds[i] = speed
        nearness[i] = bits
        soonest = max(soonest, bits)
    return soonest


def _bitcast(_: Any, kind: Any) -> Any:
    """A float as the integer of the same bits, or the reverse. Numba's `view` takes no generic type."""
    other = getattr(types, f"{'int' if isinstance(kind, types.Float) else 'float'}{kind.bitwidth}")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(kind), generate


_same_bits: Any = intrinsic(_bitcast)


@inner
def _place_of(values: np.ndarray, wanted: Any) -> Any:
    place = np.int32(0)
    for i in range(len(values)):
        place = max(place, np.int32(i if values[i] == wanted else 0))
    return np.int64(place)
