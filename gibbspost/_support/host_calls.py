"""NumPy code inside compiled code.

`jax.pure_callback` copies its arguments on XLA's thread pool, and on a CPU it may itself run on that pool.
Once every thread waits for such a copy, none is left to make it. A callback on XLA's own buffers needs none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback


def call_host(
    function: Callable[..., Sequence[np.ndarray]], results: list[Any], *inputs: Any, vmap_method: str
) -> list[jax.Array]:
    """As `jax.pure_callback`, for a `function` that returns one array for each of the `results`."""
    if jax.default_backend() != "cpu":
        return jax.pure_callback(function, results, *inputs, vmap_method=vmap_method)
    return buffer_callback(_InPlace(function), results, vmap_method=vmap_method)(*inputs)


@dataclass(frozen=True)
class _InPlace:
    function: Callable[..., Sequence[np.ndarray]]

    def __call__(self, context: Any, outputs: list[Any], *inputs: Any) -> None:
        # XLA reuses its buffers, and the function may keep what it is given.
        values = self.function(*(np.asarray(buffer).copy() for buffer in inputs))
        for output, value in zip(map(np.asarray, outputs), values, strict=True):
            if value.shape != output.shape:
                raise ValueError(f"a callback gave shape {value.shape}, where {output.shape} was expected")
            output[...] = value
