"""The margins of a point, and their speeds, in one pass over the planes."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gibbspost._support.jit import inner

# The pass takes this many coordinates at a time, so that it loads and stores the margins less often.
UNROLL = 4
_LINE = 64


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. A vector across two lines is slow to load."""
    size = math.prod(shape)
    memory = np.zeros(size + _LINE, dtype)
    start = -memory.ctypes.data % _LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def padded_columns(normals: np.ndarray, multiple: int) -> np.ndarray:
    """coordinates × planes, with zeros up to multiples of `UNROLL` and of `multiple`."""
    planes, dim = normals.shape
    columns = aligned_zeros(dim + -dim % UNROLL, planes + -planes % multiple, dtype=normals.dtype)
    columns[:dim, :planes] = normals.T
    return columns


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
