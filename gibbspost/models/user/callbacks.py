"""Lets `jax.pure_callback` work in the user's `predict` and loss.

We turn float64 on for our own threads only. XLA runs a callback on one of its threads, where JAX rounds the
arguments to float32 and then rejects the result's dtype. So the user's function is traced, and each callback
in it is replaced by one that passes 64-bit values as pairs of 32-bit words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from gibbspost._support.host_calls import call_host
from gibbspost._support.jax_versions import bind, enable_x64
from gibbspost.models.user.behaviour import programs


def run_exactly(function: Callable[[], Any]) -> Any:
    """`function()`, with its callbacks in full precision and able to be batched."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)()
    if not _calls_back(program):
        return function()
    return jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(program.jaxpr, program.consts))


def _calls_back(value: Any) -> bool:
    return any(step.primitive.name == "pure_callback" for part in programs(value) for step in part.eqns)


def _evaluate(program: Jaxpr, constants: Sequence[Any], *inputs: Any) -> list[Any]:
    known = dict(zip([*program.constvars, *program.invars], [*constants, *inputs], strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [variable.val if isinstance(variable, Literal) else known[variable] for variable in variables]

    for step in program.eqns:
        known.update(zip(step.outvars, _apply(step, *read(step.invars)), strict=True))
    return read(program.outvars)


def _apply(step: JaxprEqn, *inputs: Any) -> Sequence[Any]:
    if step.primitive.name == "pure_callback":
        return _call_back(step.params, [jnp.asarray(value) for value in inputs])
    if not _calls_back(list(step.params.values())):
        return _bind(step, step.params, *inputs)
    if step.primitive.name == "custom_jvp_call":  # Its rule is traced later, and has callbacks of its own.
        inner = step.params["call_jaxpr"]
        exact = jax.custom_jvp(lambda *values: _evaluate(inner.jaxpr, inner.consts, *values))
        exact.defjvp(lambda *pair: run_exactly(lambda: jax.jvp(partial(_bind, step, step.params), *pair)))
        return exact(*inputs)
    return _bind(step, {name: _rewritten(value) for name, value in step.params.items()}, *inputs)


def _bind(step: JaxprEqn, params: dict[str, Any], *inputs: Any) -> list[Any]:
    outputs = bind(step.primitive, params, *inputs)
    return list(outputs) if step.primitive.multiple_results else [outputs]


def _rewritten(value: Any) -> Any:
    """A parameter of `jit`, `scan`, `cond` or the like, with the callbacks in its programs replaced."""
    if not _calls_back(value):
        return value
    if isinstance(value, ClosedJaxpr):
        return jax.make_jaxpr(partial(_evaluate, value.jaxpr, value.consts))(*value.in_avals)
    return tuple(map(_rewritten, value)) if isinstance(value, tuple) else value


def _call_back(params: dict[str, Any], inputs: list[jax.Array]) -> list[jax.Array]:
    # JAX's own loop over a batch makes a round trip to Python for each element. Ours makes one in all.
    loops = params["vmap_method"] not in ("expand_dims", "broadcast_all")
    results = tuple((aval.shape, aval.dtype) for aval in params["result_avals"])
    host = _OnHost(params["callback"], tuple((v.ndim, v.dtype) for v in inputs), results, loops)
    words = call_host(
        host,
        [jax.eval_shape(_to_words, jax.ShapeDtypeStruct(*result)) for result in results],
        *(_to_words(jax.lax.stop_gradient(value)) for value in inputs),
        vmap_method="broadcast_all" if loops else params["vmap_method"],
    )
    return [
        jax.lax.bitcast_convert_type(value, dtype) if _is_wide(dtype) else value
        for value, (_, dtype) in zip(words, results, strict=True)
    ]


def _is_wide(dtype: np.dtype) -> bool:
    return dtype.itemsize == 8 and dtype.kind in "fiu"


def _to_words(value: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(value, np.uint32) if _is_wide(value.dtype) else value


@dataclass(frozen=True)
class _OnHost:
    """The user's callback between words. `inputs` are (ndim, dtype), and `results` are (shape, dtype)."""

    callback: Callable[..., Sequence[Any]]
    inputs: tuple[tuple[int, np.dtype], ...]
    results: tuple[tuple[tuple[int, ...], np.dtype], ...]
    loops: bool

    def __call__(self, *words: Any) -> list[np.ndarray]:
        values = [
            np.array(value, order="C").view(dtype)[..., 0] if _is_wide(dtype) else np.asarray(value)
            for value, (_, dtype) in zip(words, self.inputs, strict=True)
        ]
        with enable_x64(True):
            outputs = self._one_by_one(values) if self.loops and values else self.callback(*values)
            arrays = [np.array(out, dtype) for out, (_, dtype) in zip(outputs, self.results, strict=True)]
        return [a[..., None].copy().view(np.uint32) if _is_wide(a.dtype) else a for a in arrays]

    def _one_by_one(self, values: list[np.ndarray]) -> list[np.ndarray]:
        batch = values[0].shape[: values[0].ndim - self.inputs[0][0]]
        calls = [self.callback(*(value[*index, ...] for value in values)) for index in np.ndindex(batch)]
        parts = zip(zip(*calls, strict=True), self.results, strict=True)
        return [np.reshape(np.array(part), batch + shape) for part, (shape, _) in parts]
