"""What the user's functions answer on made-up inputs. The inputs are part of the saved format.

They come from a hash, so they are the same under every NumPy, and no row of the user's data is among them.
Some lie where the data does, as far as `Setup.quantiles` tells.
"""

import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gibbspost.models.base import Predictor, UsersCode
from gibbspost.models.losses.loss import loss_targets, takes_width
from gibbspost.models.quantiles import between, nearest
from gibbspost.models.scoring.ensemble import map_scores
from gibbspost.records.setup import Setup

_POINTS = 3
_LOSS_ROWS = 256
# The block inside the data's range has this many times the rows, to tell apart cuts 0.1% of the rows apart.
_INSIDE_ROWS_FACTOR = 16


def _uniform(label: str, *shape: int) -> np.ndarray:
    words = np.frombuffer(hashlib.shake_256(label.encode()).digest(4 * math.prod(shape)), "<u4")
    return (words / 2**32).reshape(shape)


def _signed(label: str, rows: int, *shape: int) -> np.ndarray:
    """Whatever the data's units, the rows run through sizes from 1/8 to 4096, most of them near 1."""
    powers = np.resize([0, 1, 2, -1, 3, 5, -3, 8, 0, 1, 2, 4, 6, 7, 10, 12], rows)
    return np.ldexp(2 * _uniform(label, rows, *shape) - 1, powers.reshape(rows, *[1] * len(shape)))


def _levels(label: str, rows: int, width: int) -> np.ndarray:
    """A Latin hypercube, so that no stretch of a column is missed."""
    return (np.argsort(_uniform(label, rows, width), axis=0, kind="stable") + 0.5) / rows


def _row_blocks(setup: Setup, rows: int) -> list[np.ndarray]:
    """Signed, positive, whole and 0-or-1 rows, so that a function of a narrow domain answers some."""
    width = len(setup.schema.names)
    blocks = [
        _signed("signed", rows, width),
        np.abs(_signed("positive", rows, width)),
        np.floor(np.abs(_signed("whole", rows, width))),
        np.round(_uniform("flags", rows, width)),
    ]
    if setup.quantiles is None:
        return blocks
    inside = between(setup.quantiles, _levels("inside", _INSIDE_ROWS_FACTOR * rows, width))
    return [*blocks, inside, nearest(setup.quantiles, _levels("knots", rows, width))]


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def _points(predictor: Predictor) -> np.ndarray:
    return 2 * _uniform("points", _POINTS, predictor.draw_size) - 1


def model_answers(setup: Setup, predictor: UsersCode) -> np.ndarray:
    with _quietly():
        return predictor.probe(partial(_row_blocks, setup), _points(predictor))


def loss_answers(setup: Setup, function: Callable[..., Any]) -> np.ndarray:
    """The values of a loss or of a `steer`. The scores take the shape of the model's."""
    import jax.numpy as jnp

    from gibbspost.models.user.functions import precision, row_values
    from gibbspost.models.user.predictor import PROBE_ROWS

    classes = setup.schema.classes
    leaves = itertools.count()
    outputs = () if classes is None or setup.loss.task != "multiclass" else (len(classes),)
    columns = setup.schema.target_columns
    y = _signed("targets", _LOSS_ROWS)
    if classes is not None:
        y = loss_targets(setup.loss, (len(classes) * _uniform("classes", _LOSS_ROWS)).astype(np.int64))
    knots = setup.target_quantiles
    half = _LOSS_ROWS // 2
    if knots is not None and columns > 1:
        # Such a column may be a flag, so half of the rows are on the knots.
        levels = _levels("targets", half, columns)
        y = np.concatenate([between(knots, levels), nearest(knots, levels)])
    elif knots is not None:
        y[:half] = between(knots, _levels("targets", half, 1))[:, 0]
    widths = [0.5 + _uniform("widths", _LOSS_ROWS)] if takes_width(function) else []

    def made_up(like: np.ndarray) -> Any:
        values = _signed(f"scores {next(leaves)}", _LOSS_ROWS, *like.shape[2:])
        if knots is not None:  # Scores near the targets, where a clipped loss still varies.
            values[:half] = np.resize(np.roll(y[:half], next(leaves)), values[:half].shape)
        return jnp.asarray(values[None].astype(like.dtype))

    with _quietly(), precision(double=True):
        like = np.zeros((1, 1, 1, *outputs))
        own = setup.predictor.users_code
        if own is not None:
            view = own.at(np.concatenate(_row_blocks(setup, PROBE_ROWS)))
            like = view.scores(own.draws(_points(own), np.random.default_rng(0)))
        return np.asarray(row_values(function, map_scores(made_up, like), *map(jnp.asarray, [y, *widths])))[0]


def answers_or_empty(probe: Callable[[], np.ndarray]) -> np.ndarray:
    """A function that refuses the probe inputs has no answers, and must not cost the user the result."""
    try:
        return probe()
    except Exception:
        return np.zeros(0)


def agree(saved: np.ndarray, found: np.ndarray) -> bool:
    """Hashes must be equal. Numbers may differ by as much as single precision does between machines."""
    if saved.shape != found.shape or saved.dtype.kind != "f":
        return np.array_equal(saved, found)
    return np.allclose(found, saved, rtol=1e-5, atol=1e-7, equal_nan=True)
