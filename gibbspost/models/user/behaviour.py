"""What a function computes now, as a key for compiled code.

JAX caches compiled code by a function's identity. That compiles a rebuilt function again, and gives the old
answer for one whose closure or globals have changed. A key made from the traced program does neither.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

# What JAX raises for code that it cannot differentiate.
NO_GRADIENT = (ValueError, TypeError, NotImplementedError)


def behaviour(function: Callable[..., Any], *arguments: Any) -> Hashable:
    """Equal for two functions only if they trace to the same program, with the same constants."""
    program = jax.make_jaxpr(lambda *values: function(*values))(*arguments)
    digest = hashlib.sha256(str(program).encode())
    callbacks = []
    for part in programs(program):
        constants = list(getattr(part, "consts", ()))
        for equation in part.eqns:
            constants += [operand.val for operand in equation.invars if hasattr(operand, "val")]
            if "callback" in equation.params:  # Python code cannot be read, so it must be the same object.
                callbacks.append(equation.params["callback"])
        constants += [out.val for out in getattr(part, "jaxpr", part).outvars if hasattr(out, "val")]
        for constant in constants:
            is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest(), *callbacks


def behaviour_if_differentiable(gradient: Callable[..., Any], *arguments: Any) -> Hashable:
    try:
        return behaviour(gradient, *arguments)
    except NO_GRADIENT:
        return None


def programs(value: Any) -> Iterator[Any]:
    """Every jaxpr in `value`, the inner ones included."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from programs(item)
    elif hasattr(value, "eqns"):
        yield value
        for equation in value.eqns:
            yield from programs(list(equation.params.values()))
