"""The margins of a point, and their speeds, in one pass over the planes."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gibbspost._support.jit import inner

# The pass takes this many coordinates at a time, so that it loads and stores the margins less often.
UNROLL = 4
_CACHE_LINE_BYTES = 64
_BINS_PER_DEVIATION = 64


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. A vector across two lines is slow to load."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE_BYTES, dtype)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES // memory.itemsize
    return memory[start : start + size].reshape(shape)


def nearest_first(distances: np.ndarray) -> np.ndarray:
    """The order of their sizes. They are sorted by bins, as 16-bit integers, which takes linear time."""
    bins = np.minimum(np.abs(distances) * _BINS_PER_DEVIATION, 2**15).astype(np.uint16)
    return np.argsort(bins, kind="stable")


@inner
def project(
    columns: np.ndarray, point: np.ndarray, velocity: np.ndarray, margins: np.ndarray, speeds: np.ndarray
) -> None:
    """`margins` = normals·`point` and `speeds` = normals·`velocity`. All have one type, and are padded."""
    for i in range(len(margins)):
        margins[i] = 0
        speeds[i] = 0
    for k in range(0, len(columns), UNROLL):
        x0 = point[k]
        x1 = point[k + 1]
        x2 = point[k + 2]
        x3 = point[k + 3]
        v0 = velocity[k]
        v1 = velocity[k + 1]
        v2 = velocity[k + 2]
        v3 = velocity[k + 3]
        c0 = columns[k]
        c1 = columns[k + 1]
        c2 = columns[k + 2]
        c3 = columns[k + 3]
        for i in range(len(margins)):
            n0 = c0[i]
            n1 = c1[i]
            n2 = c2[i]
            n3 = c3[i]
            margins[i] += x0 * n0 + x1 * n1 + x2 * n2 + x3 * n3
            speeds[i] += v0 * n0 + v1 * n1 + v2 * n2 + v3 * n3
