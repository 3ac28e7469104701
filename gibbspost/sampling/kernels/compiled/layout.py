"""The rows as walkers read them: in blocks, sorted by their distance from a fit's centre.

Distances are in the fit's standard deviations. A point within radius ρ of the centre cannot flip a row that
is further than ρ, so the later blocks add a sum that is known beforehand.
"""

from typing import Any, NamedTuple

import numpy as np

from gibbspost._support.jit import inner
from gibbspost.models.factored import Factored
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.compiled.lanes import LANES, filled, if_above, load, store
from gibbspost.sampling.kernels.compiled.margins import aligned_zeros, nearest_first
from gibbspost.sampling.leads import Leads

BLOCK = 256
# A move feels the rows within this distance. A Metropolis test covers the others.
REACH = 3.0
# A block is skipped only if it is this much further than the point, which covers float32's rounding.
_SLACK = 1.01


class Layout(NamedTuple):
    """Scores are the rows times the weights `base` + `table` u, which are features × classes.

    Attributes:
        dense: rows × features. It has no rows if they are sparse.
        starts, columns, values: Sparse rows, as SciPy's CSR format holds them.
        scales, offsets: rows × leads. A lead in standard deviations is `scale` × the scores' gap + `offset`.
        near: How many blocks a move feels.
        nearest: For each block, the least distance in it or in any later one.
        beyond: For each block, and for the end, the energy of all rows from there on at the centre.
    """

    dense: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    stakes: np.ndarray
    table: np.ndarray
    base: np.ndarray
    near: int
    nearest: np.ndarray
    beyond: np.ndarray


class Room(NamedTuple):
    """The working tables of a pass: features × (classes × lanes), but for one block's `scores`."""

    weights: np.ndarray
    pushes: np.ndarray
    part: np.ndarray
    scores: np.ndarray
    sums: np.ndarray


def room_for(layout: Layout) -> Room:
    classes = layout.scales.shape[1]
    tables = aligned_zeros(3, len(layout.base) // classes, classes * LANES)
    return Room(tables[0], tables[1], tables[2], aligned_zeros(BLOCK, classes * LANES), aligned_zeros(LANES))


def layout_of(leads: Leads, fit: Fit) -> Layout:
    means, variances = leads.all_moments(fit.center, fit.factor)
    scales = np.where(np.isfinite(means), variances**-0.5, 1).astype(np.float32)
    distances = (means * scales).min(axis=1)
    order = nearest_first(distances)
    distances = distances[order]
    scales = scales[order]
    stakes = leads.stakes[order]
    firsts = np.arange(0, len(order), BLOCK)
    at_center = np.add.reduceat(np.where(distances > 0, 0, stakes), firsts, dtype=np.float64)
    nearest = np.minimum.accumulate(np.minimum.reduceat(np.abs(distances), firsts)[::-1])[::-1]
    near = int(np.count_nonzero(nearest < REACH))
    affine = np.column_stack([fit.center, fit.factor])
    X = leads.X[order]
    if isinstance(X, Factored):
        dense = np.zeros((0, X.shape[1]), np.float32)
        S = X.entries
        rows = dense, S.indptr.astype(np.int32), S.indices.astype(np.int32), S.data
        affine = (X.table @ affine.reshape(X.shape[1], -1)).reshape(-1, affine.shape[1])
    else:
        rows = X, np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32)
    return Layout(
        *rows,
        leads.labels[order],
        scales,
        leads.offsets[order] * scales,
        stakes,
        np.ascontiguousarray(affine[:, 1:], np.float32),
        affine[:, 0].astype(np.float32),
        near,
        nearest.astype(np.float64) / _SLACK,
        np.append(at_center, leads.constant)[::-1].cumsum()[::-1].copy(),
    )


@inner
def set_weights(layout: Layout, room: Room, u: np.ndarray) -> None:
    weights = room.weights.reshape(len(layout.base), LANES)
    np.dot(layout.table, u, weights)
    for k in range(len(weights)):
        store(weights, k, load(weights, k) + filled(layout.base[k]))


@inner
def read(layout: Layout, room: Room, first: int, end: int, width: float, energies: np.ndarray) -> None:
    """Add these blocks' energy at `room.weights`.

    With a `width`, also add to `room.pushes` minus the gradient of the energy whose steps are smoothed over
    that distance on each side.
    """
    for block in range(first, end):
        start = block * BLOCK
        stop = min(start + BLOCK, len(layout.stakes))
        scores = room.scores[: stop - start]
        if len(layout.dense):
            np.dot(layout.dense[start:stop], room.weights, scores)
        else:
            _sparse_product(layout, start, room.weights, scores)
        if layout.scales.shape[1] == 1:
            _of_two_classes(layout, start, width, scores, room.sums)
        else:
            _of_many_classes(layout, start, width, scores, room.sums)
        for lane in range(LANES):
            energies[lane] += room.sums[lane]
        if width and len(layout.dense):
            np.dot(layout.dense[start:stop].T, scores, room.part)
            for k in range(len(layout.base)):
                store(room.pushes, k, load(room.pushes, k) + load(room.part, k))
        elif width:
            _add_sparse_pushes(layout, start, scores, room.pushes)


@inner
def _sparse_product(layout: Layout, start: int, weights: np.ndarray, scores: np.ndarray) -> None:
    starts = layout.starts
    columns = layout.columns
    values = layout.values
    classes = layout.scales.shape[1]
    for row in range(len(scores)):
        for k in range(classes):
            total = filled(0)
            for entry in range(np.uint32(starts[start + row]), np.uint32(starts[start + row + 1])):
                total = total + filled(values[entry]) * load(weights, columns[entry] * classes + k)
            store(scores, row * classes + k, total)


@inner
def _add_sparse_pushes(layout: Layout, start: int, slopes: np.ndarray, pushes: np.ndarray) -> None:
    starts = layout.starts
    columns = layout.columns
    values = layout.values
    classes = layout.scales.shape[1]
    for row in range(len(slopes)):
        for k in range(classes):
            slope = load(slopes, row * classes + k)
            for entry in range(np.uint32(starts[start + row]), np.uint32(starts[start + row + 1])):
                place = columns[entry] * classes + k
                store(pushes, place, load(pushes, place) + filled(values[entry]) * slope)


@inner
def _biweight(lead: Any, sharpness: Any) -> Any:
    """The density of Tukey's kernel, whose half-width is 1 / `sharpness`."""
    place = lead * sharpness
    height = filled(1) - place * place
    return if_above(height, filled(0), height * height * (filled(15 / 16) * sharpness), filled(0))


@inner
def _of_two_classes(layout: Layout, start: int, width: float, scores: np.ndarray, sums: np.ndarray) -> None:
    """Sum the errors. With a `width`, put each score's slope in its place."""
    scales = layout.scales[start:]
    offsets = layout.offsets[start:]
    stakes = layout.stakes[start:]
    zero = filled(0)
    total = filled(0)
    sharpness = filled(1 / width)
    for row in range(len(scores)):
        lead = load(scores, row) * filled(scales[row, 0]) + filled(offsets[row, 0])
        total = total + if_above(lead, zero, zero, filled(stakes[row]))
        if width:
            store(scores, row, _biweight(lead, sharpness) * filled(stakes[row] * scales[row, 0]))
    store(sums, 0, total)


@inner
def _of_many_classes(layout: Layout, start: int, width: float, scores: np.ndarray, sums: np.ndarray) -> None:
    """The same. The step lies in a row's least lead, so only that rival and the own class get a slope."""
    scales = layout.scales[start:]
    offsets = layout.offsets[start:]
    stakes = layout.stakes[start:]
    zero = filled(0)
    total = filled(0)
    sharpness = filled(1 / width)
    classes = scales.shape[1]
    for row in range(len(scores)):
        first = row * classes
        label = layout.labels[start + row]
        own = load(scores, first + label)
        least = filled(np.inf)
        scale = zero
        for k in range(classes):
            lead = (own - load(scores, first + k)) * filled(scales[row, k]) + filled(offsets[row, k])
            store(scores, first + k, lead)
            scale = if_above(least, lead, filled(scales[row, k]), scale)
            least = if_above(least, lead, lead, least)
        total = total + if_above(least, zero, zero, filled(stakes[row]))
        if width:
            slope = _biweight(least, sharpness) * scale * filled(stakes[row])
            for k in range(classes):
                store(scores, first + k, if_above(load(scores, first + k), least, zero, zero - slope))
            store(scores, first + label, slope)
    store(sums, 0, total)
