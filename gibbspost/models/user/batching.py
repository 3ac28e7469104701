"""A function of one draw, applied to many."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gibbspost.models.user.functions import precision

_BATCH_SIZE = 64  # It bounds the memory of one compiled call.


def over_draws(one: Callable[..., Any]) -> Callable[..., Any]:
    """`one` along the first axis of its arguments, in float64, compiled once for any number of draws."""
    compiled = jax.jit(jax.vmap(one))

    def apply(*arguments: Any) -> Any:
        count = len(jax.tree.leaves(arguments)[0])
        batches = np.resize(np.arange(count), (-(-count // _BATCH_SIZE), _BATCH_SIZE))
        with precision(double=True):
            parts = [compiled(*jax.tree.map(lambda x, rows=rows: x[rows], arguments)) for rows in batches]
        return jax.tree.map(lambda *values: np.concatenate(values)[:count], *parts)

    return apply
