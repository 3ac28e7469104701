"""Cost matrices: losses that depend on the true and the predicted class alone.

Scores that name no single class, through a tie or a NaN, get the code `len(classes)`. They cost the most that
the true class can cost, so the loss is no less than that of any way to break the tie.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbspost._support.checks import check_number
from gibbspost._support.messages import listing
from gibbspost.tables.libraries import as_pandas, is_any_frame

Matrix = tuple[tuple[float, ...], ...]
_SHOWN_CLASSES = 4  # A larger matrix would not fit on a line.


def check_costs(matrix: Any) -> Matrix:
    cells = np.asarray(matrix, dtype=object)
    if cells.ndim != 2 or not 2 <= cells.shape[0] == cells.shape[1]:
        raise ValueError(
            "a cost matrix must be square, with a row for each true class and a column for each predicted "
            f"one, such as [[0, 1], [5, 0]]; got shape {cells.shape}"
        )
    rows = tuple(
        tuple(check_number("each cost", cost, signed=True) for cost in row) for row in cells.tolist()
    )
    if np.min(rows) == np.max(rows):
        raise ValueError(f"every cost in the matrix is {rows[0][0]:g}, so all classifiers have the same risk")
    return rows


def labelled_costs(matrix: Any) -> tuple[Matrix, tuple[Any, ...] | None]:
    """(the costs, the classes that a frame's labels name, in the order of both axes)."""
    if not is_any_frame(matrix):
        return check_costs(matrix), None
    frame = as_pandas(matrix)
    costs = check_costs(frame)
    true = frame.index.tolist()
    predicted = frame.columns.tolist()
    positions = list(range(len(costs)))
    if true == positions == predicted:
        return costs, None
    if true == positions and set(map(str, predicted)) != set(map(str, positions)):
        if predicted != sorted(predicted):
            raise ValueError(
                f"the cost matrix names its columns, {listing(predicted)}, but not its rows, so their order "
                "is unclear. Give it an index of the true classes"
            )
        true = predicted
    places = _places(true, predicted)
    if len(set(places)) < len(places):
        raise ValueError(f"the cost matrix names a class twice: {listing(true)}")
    return tuple(tuple(row[place] for place in places) for row in costs), tuple(true)


def in_order_of(classes: np.ndarray, matrix: Matrix, labels: tuple[Any, ...]) -> Matrix:
    places = _places(classes.tolist(), labels)
    return tuple(tuple(matrix[true][predicted] for predicted in places) for true in places)


def with_other_labels(classes: np.ndarray, labels: tuple[Any, ...]) -> np.ndarray:
    """The `classes`, and any others that a matrix names, since new rows may be of those."""
    known = classes.tolist()
    others = set(range(len(labels))) - set(_places(known, labels))
    return np.unique([*known, *(type(known[0])(labels[place]) for place in others)])


def _places(wanted: Sequence[Any], labels: Sequence[Any]) -> list[int]:
    """A label also matches its own text, as the header of a file has it."""
    place = {key: index for index, label in enumerate(labels) for key in (str(label), label)}
    found = [place.get(label, place.get(str(label), -1)) for label in wanted]
    if -1 in found:
        raise ValueError(
            f"the cost matrix names the classes {listing(labels)}, and needs a row and a column for each of "
            f"{listing(wanted)}. To read it by position, in sorted order, pass its to_numpy()"
        )
    return found


def describe_costs(matrix: Matrix) -> str:
    """It tells any two matrices apart, as a certificate needs."""
    if len(matrix) > _SHOWN_CLASSES:
        return f"{len(matrix)} classes, {hashlib.sha256(repr(matrix).encode()).hexdigest()[:12]}"
    return repr([[int(cost) if cost.is_integer() else cost for cost in row] for row in matrix])


def cost_table(matrix: Any) -> np.ndarray:
    """The matrix with one more column, for scores that name no class."""
    return np.column_stack([matrix, np.max(matrix, axis=1)])


def stakes_of(matrix: Matrix) -> tuple[np.ndarray, np.ndarray] | None:
    """(each class's cost when it is right, what an error adds), if it does not matter which error is made."""
    right = np.diag(matrix)
    worst = np.max(matrix, axis=1)
    even = (np.array(matrix) == worst[:, None]) | np.eye(len(matrix), dtype=bool)
    return (right, worst - right) if even.all() else None


def named_classes(xp: Any, scores: Any) -> Any:
    """The code that each score names, from draws × rows or draws × rows × classes."""
    if scores.ndim == 2:
        return xp.where(scores > 0, 1, xp.where(scores < 0, 0, 2))
    alone = (scores == scores.max(axis=2, keepdims=True)).sum(axis=2) == 1
    return xp.where(alone, scores.argmax(axis=2), scores.shape[2])


def true_classes(scores: Any, y: Any) -> Any:
    """The codes of a loss's targets, which are ±1 where a row has one score."""
    return (y > 0 if scores.ndim == 2 else y).astype("int32")


def costs_of(matrix: Matrix, xp: Any, special: Any, scores: Any, y: Any) -> Any:
    return xp.asarray(cost_table(matrix))[true_classes(scores, y), named_classes(xp, scores)]


def smoothed_costs(matrix: Matrix, scores: Any, y: Any, width: Any) -> Any:
    """The mean cost of a class that is drawn from the softmax of the scores, in JAX."""
    import jax
    import jax.numpy as jnp

    own = jnp.asarray(matrix)[true_classes(scores, y)]
    each = jnp.stack([0 * scores, scores], axis=-1) if scores.ndim == 2 else scores
    # The 4 gives it the steepest slope of the 0-1 loss's smoothed step, for which the pilot tunes the width.
    return (jax.nn.softmax(4 * each / width[:, None]) * own).sum(axis=-1)
