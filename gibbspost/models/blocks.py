"""Rows in blocks of one size, as JAX scans them. The padding repeats a row, and gets no weight."""

import math
from typing import Any

import numpy as np


def in_blocks(values: np.ndarray, dtype: Any, block_rows: int) -> np.ndarray:
    """blocks × ... × rows. Sizes are rounded up, so that similar numbers of rows share compiled code."""
    blocks = max(1, round(len(values) / block_rows))
    size = 16 * math.ceil(len(values) / blocks / 16)
    return padded(values.astype(dtype if values.dtype.kind == "f" else np.int32), blocks, size)


def padded(values: np.ndarray, blocks: int, size: int) -> np.ndarray:
    padding = np.repeat(values[:1], blocks * size - len(values), axis=0)
    stacked = np.concatenate([values, padding]).reshape(blocks, size, *values.shape[1:])
    return np.ascontiguousarray(np.moveaxis(stacked, 1, -1))


def no_weights(blocks: dict[str, np.ndarray], dtype: Any) -> np.ndarray:
    return np.zeros((len(blocks["y"]), blocks["y"].shape[-1]), dtype)
