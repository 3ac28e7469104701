"""Two faults of JAX that threads and a local 64-bit mode bring out. Importing this file mends them.

Neither repair changes what JAX computes, and each is left out of the releases that have mended the fault.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from gibbspost._support.jax_versions import enable_x64

unbatched_lapack = jax.make_user_context(default_value=False)
"""Under `unbatched_lapack(True)`, this thread compiles a batch of factorisations as a loop over them.

jaxlib's LAPACK kernels run on XLA's thread pool, hand the parts of a batch to that same pool, and wait for
them. Once every thread of the pool waits so, none is left to do the work. One program with two independent
factorisations can fill a pool of two, so a lock around our calls would not help. A single matrix is
factorised on the spot.
"""


def _looped(primitive: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering `rule` of a primitive on matrices, with a loop over the first batch axis."""

    def lower(context: Any, *operands: Any, **params: Any) -> Any:
        if not unbatched_lapack.value or max(value.ndim for value in context.avals_in) <= 2:
            return rule(context, *operands, **params)

        def loop(*batches: jax.Array) -> Any:
            return jax.lax.map(lambda matrices: primitive.bind(*matrices, **params), batches)

        return mlir.lower_fun(loop, multiple_results=primitive.multiple_results)(context, *operands)

    return lower


def _loop_over_lapack_batches() -> None:
    from jax._src.interpreters.mlir import _platform_specific_lowerings
    from jax._src.lax import linalg

    on_matrices = {id(value) for value in vars(linalg).values()}
    for primitive, entry in list(_platform_specific_lowerings["cpu"].items()):
        if id(primitive) in on_matrices:
            mlir.register_lowering(primitive, _looped(primitive, entry.rule), platform="cpu")


def _confuses_precisions() -> bool:
    """Whether JAX keeps its 32-bit copy of a NumPy array for 64-bit mode too, and the other way round.

    Indices then raise a `TypeError`, and floats are rounded without a word.
    """
    constant = np.zeros(2)
    programs = []
    for double in (False, True):
        with enable_x64(double):
            programs.append(jax.make_jaxpr(lambda: jax.lax.neg(constant))())
    return programs[0].out_avals[0].dtype == programs[1].out_avals[0].dtype


def _keep_a_copy_for_each_precision() -> None:
    from jax._src.dtypes import canonicalize_value_handlers
    from jax._src.lib import weakref_lru_cache
    from jax._src.literals import TypedNdArray

    def convert(array: np.ndarray) -> Any:
        return TypedNdArray(np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype)))

    cached = {double: weakref_lru_cache.weak_key_weak_value_cache(convert) for double in (False, True)}
    canonicalize_value_handlers[np.ndarray] = lambda array: cached[bool(enable_x64.value)](array)


if jax.__version_info__ < (0, 11, 2):
    _loop_over_lapack_batches()
if _confuses_precisions():
    _keep_a_copy_for_each_precision()
