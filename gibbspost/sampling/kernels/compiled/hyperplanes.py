"""A target's rows as hyperplanes. A point's margin at a plane is `normal`·z + `offset`."""

from typing import NamedTuple

import numpy as np

from gibbspost.models.target import Target

# Normals and offsets are rounded to float32's grid. So rows which differ by rounding alone share a plane, and
# any two planes are far enough apart for float64 to tell which comes first.
_GRID = 2.0**24
# Rows are normalised in parts, which bounds the memory.
_ROWS_PER_PART = 1 << 16


class Incidence(NamedTuple):
    """Which rows need which side of each plane, where a row has several planes.

    The entries of plane j are `starts[j]` to `starts[j + 1]`. A row is an error if any of its needs is unmet.
    """

    starts: np.ndarray
    rows: np.ndarray
    needs: np.ndarray
    weights: np.ndarray


class Hyperplanes(NamedTuple):
    """Distinct planes with unit normals.

    The energy is `constant`, plus the `jumps` of the planes whose margin is not above 0, plus the weights of
    the errors in `incidence`. Two classes use the jumps alone, and more classes the incidence alone.
    """

    normals: np.ndarray
    offsets: np.ndarray
    jumps: np.ndarray
    constant: float
    incidence: Incidence


def hyperplanes(target: Target) -> Hyperplanes:
    rows, weights = target.flat_rows()
    X = rows["X"]
    y = rows["y"]
    offsets = rows.get("offset", np.zeros((len(X), target.outputs), X.dtype))
    least = 0.0
    if target.stakes is not None:
        right, added = (values[target.codes(y)] for values in target.stakes)
        least = float(weights @ right)
        weights = weights * added
    if target.outputs == 1:
        planes = of_two_classes(X * y[:, None], offsets[:, 0] * y, weights)
    else:
        planes = of_many_classes(X, offsets, y, weights)
    return planes._replace(constant=planes.constant + least)


def of_two_classes(signed: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> Hyperplanes:
    """Row i is right where `signed[i]`·z + `offsets[i]` is above 0."""
    weights = weights.astype(np.float64)
    varies = signed.any(axis=1)
    constant = weights[~varies & (offsets <= 0)].sum()
    if not varies.all():
        signed = signed[varies]
        offsets = offsets[varies]
        weights = weights[varies]
    normals, offsets, plane, needs = _merged(signed, offsets)
    above, below = (np.bincount(plane, weights * (needs == side), len(normals)) for side in (1, -1))
    # Each plane faces its cheaper side. No jump is then negative, so no heavy row cancels against the rest.
    turned = below > above
    normals[turned] = -normals[turned]
    offsets[turned] = -offsets[turned]
    jumps = np.abs(above - below).astype(np.float32)
    constant = constant + np.minimum(above, below).sum()
    starts = np.zeros(len(normals) + 1, np.int32)
    no_incidence = Incidence(starts, np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0))
    return Hyperplanes(normals, offsets, jumps, float(constant), no_incidence)


def of_many_classes(X: np.ndarray, offsets: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Hyperplanes:
    """Row i is right where its own class's score leads each of the others. z is features × classes."""
    classes = offsets.shape[1]
    others = (y[:, None] + np.arange(1, classes)) % classes
    leads = np.take_along_axis(offsets, y[:, None], 1) - np.take_along_axis(offsets, others, 1)
    weights = weights.astype(np.float64)
    varies = X.any(axis=1)
    constant = float(weights[~varies & (leads <= 0).any(axis=1)].sum())
    units = np.eye(classes, dtype=X.dtype)
    contrasts = units[y[varies], None] - units[others[varies]]
    signed = np.einsum("nf,nok->nofk", X[varies], contrasts).reshape(-1, X.shape[1] * classes)
    rows = np.arange(len(signed)) // (classes - 1)
    return of_shared_rows(signed, leads[varies].ravel(), rows, weights[varies])._replace(constant=constant)


def of_shared_rows(
    signed: np.ndarray, offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> Hyperplanes:
    """Row i is right where `signed[j]`·z + `offsets[j]` is above 0 for every j at which `rows` holds i."""
    normals, offsets, plane, needs = _merged(signed, offsets)
    order = np.argsort(plane, kind="stable")
    incidence = Incidence(
        np.searchsorted(plane[order], np.arange(len(normals) + 1)).astype(np.int32),
        rows[order].astype(np.int32),
        needs[order],
        weights.astype(np.float64),
    )
    return Hyperplanes(normals, offsets, np.zeros(len(normals), np.float32), 0.0, incidence)


def _merged(signed: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(normals, offsets, each row's plane, the side that it needs). Equal and opposite rows share a plane.

    They would otherwise be crossed at the same instant, in an order that rounding decides.
    """
    normals = np.empty(signed.shape, np.float32)
    distances = np.empty(len(signed), np.float32)
    keys = np.empty(len(signed), np.int64)
    # A key is linear in the row modulo 2^64, so an opposite row has the opposite key.
    mixers = np.random.default_rng(0).integers(1 << 62, size=signed.shape[1] + 1) * 2 + 1
    for start in range(0, len(signed), _ROWS_PER_PART):
        part = slice(start, start + _ROWS_PER_PART)
        rows = signed[part].astype(np.float64)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        whole = np.rint(rows * (_GRID / lengths)[:, None])
        normals[part] = whole / _GRID
        distances[part] = np.rint(offsets[part] / lengths * _GRID) / _GRID
        place = np.abs(distances[part]).view(np.int32) * np.sign(distances[part]).astype(np.int64)
        keys[part] = whole.astype(np.int64) @ mixers[1:] + place * mixers[0]
    _, first, plane = np.unique(np.abs(keys), return_index=True, return_inverse=True)
    needs = np.where(keys == keys[first][plane], np.float32(1), np.float32(-1))
    return normals[first], distances[first], plane, needs
