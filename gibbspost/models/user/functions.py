"""The user's `predict` and loss. Each sees one row at a time, so it cannot fit anything to the data."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gibbspost._support.forks import require_unforked
from gibbspost._support.jax_repairs import unbatched_lapack
from gibbspost._support.jax_versions import enable_x64
from gibbspost.models.losses.loss import Loss, loss_targets, takes_width
from gibbspost.models.user import prior as user_prior
from gibbspost.models.user.callbacks import run_exactly


@contextmanager
def precision(double: bool) -> Iterator[None]:
    """JAX settings for this thread alone. The user's own are untouched.

    A GPU's default matrix product rounds its inputs, which would make the energy inexact.
    """
    require_unforked()
    with (
        enable_x64(double),
        unbatched_lapack(True),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Turn JAX's complaint about untraceable code into ours."""
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"{what} cannot be traced by JAX ({type(error).__name__}); write it with jax.numpy, "
            "and use jnp.where in place of a Python `if` on its inputs"
        ) from error


def require_arguments(function: Callable[..., Any], count: int, usage: str) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError as error:
        raise ValueError(f"{usage}; yours does not fit that call: {error}") from None
    except ValueError:  # It has no signature to read.
        pass


def row_scores(predict: Callable[..., Any], params: Any, X: jax.Array) -> Any:
    """The scores of one draw: rows × whatever `predict` gives for a batch of one."""

    def one(row: jax.Array) -> Any:
        rows = row[None] if row.size else None
        return run_exactly(lambda: jax.tree.map(jnp.atleast_1d, predict(params, rows)))

    with user_prior.alone():
        return jax.vmap(one)(X)


def row_values(function: Callable[..., Any], scores: Any, *per_row: jax.Array) -> jax.Array:
    """`function(scores, y, ...)` for each draw and each row alone: draws × rows."""

    def one(row: Any, *rest: jax.Array) -> jax.Array:
        loss = run_exactly(lambda: function(row, *(value[None] for value in rest)))
        return jnp.reshape(loss, ()).astype(float)

    return jax.vmap(lambda draw: jax.vmap(one)(draw, *per_row))(scores)


def batch_values(function: Callable[..., Any], scores: Any, batch: Any, y: jax.Array) -> jax.Array:
    """As `row_values`, but with all rows in one call. `batch` has the shapes of one draw's scores there."""

    def join(rows: jax.Array, like: Any) -> jax.Array:
        if rows[0].size == like.size:  # It has no axis of rows.
            return rows[0].reshape(like.shape)
        pairs = zip(rows.shape[1:], like.shape, strict=False)
        axis = next((index for index, (one, many) in enumerate(pairs) if one != many), 0)
        return jnp.resize(jnp.moveaxis(rows, 0, axis), like.shape)

    def one(draw: Any) -> jax.Array:
        return run_exactly(lambda: function(jax.tree.map(join, draw, batch), y)).astype(float)

    return jax.vmap(one)(scores)


def made_up_scores(scores: Any, y: jax.Array) -> Any:
    """Scores of the same shapes, of all sizes and both signs. Every other draw is centred on the target."""
    rng = np.random.default_rng(0)

    def like(real: jax.Array) -> jax.Array:
        ones = [1] * (real.ndim - 2)
        noise = np.ldexp(rng.standard_normal(real.shape), rng.integers(-20, 30, (*real.shape[:2], *ones)))
        centre = (np.arange(len(real)) % 2)[:, None] * y.reshape(len(y), -1)[:, 0]
        return jnp.asarray(centre.reshape(*centre.shape, *ones) + noise, real.dtype)

    return jax.tree.map(like, scores)


def loss_values(loss: Loss, scores: Any, y: np.ndarray) -> np.ndarray:
    """The user's loss, unclipped, in float64."""
    assert callable(loss.fn)
    with precision(double=True):
        return np.asarray(row_values(loss.fn, jax.tree.map(jnp.asarray, scores), jnp.asarray(y)))


def check_loss_shapes(loss: Loss, scores: Any, y: np.ndarray) -> None:
    """Refuse a loss or a `steer` that does not give one value for each row of these scores."""
    for what, function in (("the loss", loss.fn), ("steer", loss.steer)):
        if callable(function):
            widths = (np.ones(len(y)),) if what == "steer" and takes_width(function) else ()
            usage = f"{what} is called as {'steer' if what == 'steer' else 'fn'}(scores, y)"
            require_arguments(function, 2 + len(widths), usage)
            with tracing(what):
                shape = getattr(jax.eval_shape(partial(function), scores, y, *widths), "shape", "no array")
            if shape != (len(y),):
                raise ValueError(
                    f"{what} returned shape {shape}; expected {(len(y),)}, one value for each row"
                )


def check_loss_on_plain_scores(loss: Loss, y: np.ndarray, outputs: int) -> None:
    """The same, for a built-in model's scores."""
    with precision(double=True):
        shape = (len(y),) if outputs == 1 else (len(y), outputs)
        check_loss_shapes(loss, np.zeros(shape), loss_targets(loss, y))
