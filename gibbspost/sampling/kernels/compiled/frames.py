"""Planes in a fit's whitened coordinates u, sorted by their distance from its centre.

A point at radius ρ cannot flip a plane that is further than ρ. So its energy needs only the first blocks, and
the rest add a sum that is known beforehand. That is exact for every point, however far out.
"""

import math
from typing import NamedTuple

import numpy as np

from gibbspost._support.jit import compiled, inner
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.compiled.hyperplanes import Hyperplanes, of_two_classes
from gibbspost.sampling.kernels.compiled.margins import UNROLL, aligned_zeros, nearest_first, project

# The planes in a block, whose margins and speeds then stay in the fastest cache.
BLOCK = 256
# A block is skipped only if it is this much further than the point, which covers float32's rounding.
_SLACK = 1.001


class Frame(NamedTuple):
    """Blocks of planes with unit normals, and the prior, in u.

    Attributes:
        columns: blocks × coordinates × planes.
        nearest: For each block, the least distance in it or in any later one.
        beyond: For each block, and for the end, the energy of all planes from there on at the centre.
        squares, slopes, level: |z|² = Σ `squares` u² + `slopes`·u + `level`.
        power: On the sphere the prior's density is ∝ |z|^-power. Elsewhere it is normal, and this is 0.
    """

    columns: np.ndarray
    offsets: np.ndarray
    jumps: np.ndarray
    nearest: np.ndarray
    beyond: np.ndarray
    squares: np.ndarray
    slopes: np.ndarray
    level: float
    power: float

    def split(self, blocks: int) -> tuple[Hyperplanes, "Frame"]:
        """(the planes of the first blocks, the frame of the rest). Equal planes are merged again."""
        rank = len(self.squares)
        normals = self.columns[:blocks, :rank].transpose(0, 2, 1).reshape(-1, rank)
        offsets = self.offsets[:blocks].ravel()
        jumps = self.jumps[:blocks].ravel()
        rest = self._replace(**{name: getattr(self, name)[blocks:] for name in self._fields[:5]})
        return of_two_classes(normals, offsets, jumps), rest


def empty_frame() -> Frame:
    """For flights that feel every plane and the prior, and leave nothing to be tested."""
    planes = np.zeros((0, BLOCK), np.float32)
    none = np.zeros(0)
    return Frame(np.zeros((0, 0, BLOCK), np.float32), planes, planes, none, np.zeros(1), none, none, 0.0, 0.0)


def frame_of(planes: Hyperplanes, fit: Fit) -> Frame:
    count = len(planes.normals)
    blocks = -(-count // BLOCK)
    normals = planes.normals @ fit.factor.astype(np.float32)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", normals, normals)), np.float32(1e-20))
    distances = (np.einsum("ij,j->i", planes.normals, fit.center) + planes.offsets) / lengths
    order = nearest_first(distances)
    columns = aligned_zeros(blocks, fit.rank + -fit.rank % UNROLL, BLOCK)
    _gather(normals, lengths, order, columns)
    offsets, jumps = aligned_zeros(2, blocks, BLOCK)
    offsets[-1:] = 1e30  # Padding lies out of reach.
    offsets.ravel()[:count] = distances[order]
    jumps.ravel()[:count] = planes.jumps[order]
    at_center = np.append(np.where(offsets > 0, 0, jumps).sum(axis=1, dtype=np.float64), planes.constant)
    return Frame(
        columns,
        offsets,
        jumps,
        np.minimum.accumulate(np.abs(offsets).min(axis=1)[::-1])[::-1].astype(np.float64) / _SLACK,
        at_center[::-1].cumsum()[::-1].copy(),
        (fit.factor**2).sum(axis=0),
        2 * fit.center @ fit.factor,
        float(fit.center @ fit.center),
        float(len(fit.center) if fit.on_sphere else 0),
    )


@compiled
def _gather(normals: np.ndarray, lengths: np.ndarray, order: np.ndarray, columns: np.ndarray) -> None:
    for place in range(len(order)):
        row = order[place]
        scale = 1 / lengths[row]
        for k in range(normals.shape[1]):
            columns[place // BLOCK, k, place % BLOCK] = normals[row, k] * scale


@inner
def log_prior(frame: Frame, squared_length: float) -> float:
    """Up to a constant."""
    return -0.5 * (frame.power * math.log(squared_length) if frame.power else squared_length)


@inner
def blocks_within(frame: Frame, radius: float) -> int:
    """How many blocks a point of this radius must read. The others add `beyond` at that index."""
    nearest = frame.nearest
    count = 0
    while count < len(nearest) and nearest[count] <= radius:
        count += 1
    return count


@inner
def add_energies(
    frame: Frame,
    first: int,
    end: int,
    pair: np.ndarray,
    turns: np.ndarray,
    scratch: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Add these blocks' energy at `pair[0]` cos + `pair[1]` sin, for each (cos, sin) of `turns`.

    `scratch` is 2 × `BLOCK`.
    """
    along = scratch[0]
    across = scratch[1]
    point = pair[0]
    velocity = pair[1]
    for block in range(first, end):
        project(frame.columns[block], point, velocity, along, across)
        offsets = frame.offsets[block]
        jumps = frame.jumps[block]
        for k in range(len(turns)):
            cos = turns[k, 0]
            sin = turns[k, 1]
            total = np.float32(0)
            for i in range(BLOCK):
                jump = jumps[i]
                total += np.float32(0) if cos * along[i] + sin * across[i] > -offsets[i] else jump
            energies[k] += total
