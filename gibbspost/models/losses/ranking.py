"""The share of (positive, negative) pairs that scores rank wrongly, counted with no table of pairs.

A pair weighs the product of its rows' weights. A tie is wrong, and so is any pair with a NaN.
"""

from functools import partial
from typing import Any

import numpy as np

from gibbspost.data import Rows

Array = Any  # One of NumPy's or JAX's.

# Equal rows can get scores that differ in their last bits. So a positive score must lead by this share of its
# size: when a risk is measured, and in the sampler, which compares scores in single precision.
_TIE_TOLERANCE = 1e-14
_SAMPLER_TIE_TOLERANCE = 2e-6
# The typical size of a score is the median of about this many.
_MEDIAN_SAMPLE_SIZE = 7
_MIN_SCORES_FOR_CALLBACK = 1000  # From here on, counting in bins beats XLA's sort on a CPU.
_MIN_SCORES_FOR_BINS = 100_000  # From here on, it beats NumPy's sort.
# The force reads the density of each class's scores from a histogram, whose bins wrap around.
_BINS = 512


def misranked(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """The share for each of n × rows `scores`. A row has its weight in `positive` or in `negative`."""
    count = _by_bins if scores.size >= _MIN_SCORES_FOR_BINS else partial(_by_sorting, np)
    keys = _keys(np, scores, positive, _TIE_TOLERANCE)
    return _share(np, count(keys, positive, negative), positive, negative)


def misranked_under(weights: np.ndarray, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """sets × n shares, for each of sets × rows `weights`. One sort serves all of the sets."""
    positive, negative = (np.ascontiguousarray((weights * side).T) for side in (y, 1 - y))
    below, wrong = np.zeros((2, len(scores), len(weights)))
    for rows in np.argsort(_keys(np, scores, y, _TIE_TOLERANCE), axis=1).T:
        below += positive[rows]
        wrong += negative[rows] * below
    pairs = positive.sum(axis=0) * negative.sum(axis=0)
    return (wrong / np.where(pairs > 0, pairs, 1)).T


def traced_misranked(scores: Array, positive: Array, negative: Array) -> Array:
    """`misranked` inside compiled code."""
    import jax
    import jax.numpy as jnp

    from gibbspost._support.host_calls import call_host

    def on_host(*arrays: Array) -> Array:
        result = jax.ShapeDtypeStruct(scores.shape[:1], jnp.float32)
        return call_host(_of_batches, [result], *arrays, vmap_method="expand_dims")[0]

    # A callback's thread may lack this one's precision, and single precision passes through either.
    arrays = [values.astype(jnp.float32) for values in (scores, positive, negative)]
    arrays[0] = _keys(jnp, arrays[0], positive, _SAMPLER_TIE_TOLERANCE)
    on_device = partial(_by_sorting, jnp)
    on_cpu = on_host if scores.size >= _MIN_SCORES_FOR_CALLBACK else on_device
    wrong = jax.lax.platform_dependent(*arrays, cpu=on_cpu, default=on_device)
    return _share(jnp, wrong.astype(scores.dtype), positive, negative)


def _keys(xp: Any, scores: Array, positive: Array, tied: float) -> Array:
    """Finite scores, in which no positive row equals a negative one that it was tied with."""
    limits = np.finfo(scores.dtype)
    is_positive = positive > 0
    edge = limits.max / 8
    scores = xp.where(xp.isnan(scores), xp.where(is_positive, -edge, edge), xp.clip(scores, -edge, edge))
    some = xp.abs(scores[:, :: max(scores.shape[1] // _MEDIAN_SAMPLE_SIZE, 1)])
    size = xp.sort(some, axis=1)[:, some.shape[1] // 2, None]
    return scores - (tied * (xp.abs(scores) + size) + 2 * limits.tiny) * is_positive


def _share(xp: Any, wrong: Array, positive: Array, negative: Array) -> Array:
    pairs = positive.sum() * negative.sum()
    return xp.minimum(wrong / xp.where(pairs > 0, pairs, 1), 1)


def _by_sorting(xp: Any, keys: Array, positive: Array, negative: Array) -> Array:
    signed = (positive - negative)[xp.argsort(keys, axis=1)]
    return (xp.maximum(-signed, 0) * xp.cumsum(xp.maximum(signed, 0), axis=1)).sum(axis=1)


def _by_bins(keys: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    from gibbspost.models.losses.pair_counts import wrong_pairs

    wrong = wrong_pairs(np.ascontiguousarray(keys), positive, negative)
    if (crowded := np.isnan(wrong)).any():
        wrong[crowded] = _by_sorting(np, keys[crowded], positive, negative)
    return wrong


def _of_batches(keys: Array, positive: Array, negative: Array) -> list[np.ndarray]:
    """The leading axes are those of a batch, whose members share the weights."""
    table = np.asarray(keys)
    weights = (np.asarray(values).ravel() for values in (positive, negative))
    wrong = _by_bins(table.reshape(-1, table.shape[-1]), *weights)
    return [wrong.astype(np.float32).reshape(table.shape[:-1])]


def smoothed_slopes(scores: Array, positive: Array, negative: Array, width: Array) -> Array:
    """How the share changes with each score, if a pair's step is smoothed over about twice `width`."""
    import jax
    import jax.numpy as jnp

    is_positive = (positive > 0).astype(jnp.int32)
    pairs = positive.sum() * negative.sum()
    weights = positive + negative

    def of_one(own: Array) -> Array:
        centred = own - own.mean()
        step = jnp.maximum(width, 8 / _BINS * jnp.abs(centred).mean())
        bins = jnp.floor(centred / step).astype(jnp.int32) % _BINS
        counts = jnp.zeros(2 * _BINS, own.dtype).at[2 * bins + is_positive].add(weights)
        density = (jnp.roll(counts, 2) + 2 * counts + jnp.roll(counts, -2)) / (4 * step)
        return (negative - positive) * density[2 * bins + 1 - is_positive]

    return jax.vmap(of_one)(scores) / jnp.where(pairs > 0, pairs, 1)


def class_shares(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows' weights as positives and as negatives. A group's rows of one class weigh 1 together."""
    if rows.y.all() or not rows.y.any():
        raise ValueError(
            "the auc loss ranks pairs of a positive and a negative row, and these rows are of one class"
        )
    shares = (rows if rows.groups is None else rows._replace(groups=2 * rows.groups + rows.y)).shares
    return shares * rows.y, shares * (1 - rows.y)
