"""The mean of a prior on the weights of features: a logistic regression, at a length that suits the prior."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr, softmax

from gibbspost.data import Rows
from gibbspost.models.priors.means.held_out import expected_risks, folds_of, folds_to_hold_out, leads
from gibbspost.models.span import RowSpan

_STRENGTHS = 4.0 ** np.arange(-1, 6)  # The logistic regression's values of C.
_FOLDS = 4  # Few, for speed.
_STEPS = 50  # Few, for speed. Any mean is a valid prior, so no fit needs to converge.
# Limits on the held-out margins' standard deviation and root mean square. A longer mean lowers the prior's
# own risk, but the posterior then pays more KL to correct it.
_MAX_SPREAD = 8.0
_MAX_SIZE = 12.0
_SHRINKAGES = 0.7 ** np.arange(8)[::-1]


def learn_logistic_mean(rows: Rows, outputs: int = 1) -> tuple[np.ndarray, tuple[float, ...]]:
    """(the mean w0 of a prior N(w0, I) that errs little on rows like these; its `expected_risks`).

    The direction is that of a logistic regression. Cross-validation within these rows picks its
    regularisation and its length. The result is deterministic, and rotates with the features.

    Args:
        rows: Their `X` holds features, each row of length 1 or all zero.
        outputs: 1 for two classes, where w0 is a vector. For more, w0 is features × classes.
    """
    binary = outputs == 1
    features = np.asarray(rows.X, dtype=np.float64)
    span = RowSpan(features * rows.signs[:, None] if binary else features)
    fold = folds_of(rows, _FOLDS)
    tried = _FOLDS if binary else folds_to_hold_out(fold)
    # The last of these training sets leaves out nothing.
    used = (fold[:, None] != np.append(np.arange(tried), _FOLDS)) * rows.shares[:, None]
    solutions = _paths(span, used, rows.y, outputs)

    def margins_of(chosen: np.ndarray | slice, weights: np.ndarray) -> np.ndarray:
        """rows × strengths, in units of the prior's own noise in a margin."""
        if binary:
            return span.coordinates[chosen] @ weights[..., 0]
        scores = np.tensordot(span.coordinates[chosen], weights, 1).swapaxes(0, 1)
        return math.sqrt(2) * leads(scores, rows.y[chosen]).T

    held_out = np.empty((len(fold), len(_STRENGTHS)))
    for index in range(tried):
        held_out[fold == index] = margins_of(fold == index, solutions[:, index])
    held_out = held_out[fold < tried]
    held = rows.take(fold < tried)
    if not held_out.any():
        guessing = expected_risks(np.full(len(held.y), 1 - 1 / max(outputs, 2)), held, outputs)
        return np.zeros((features.shape[1], *[outputs] * (not binary))), guessing

    size = np.maximum(held_out.std(axis=0) / _MAX_SPREAD, np.sqrt((held_out**2).mean(axis=0)) / _MAX_SIZE)
    margins = held_out / np.maximum(size, 1e-12)
    # Half the length gives a smoother risk, and so a steadier choice.
    best = int(held.mean(ndtr(-margins / 2).T).argmin())
    losses = ndtr(-margins[:, [best]] * _SHRINKAGES).T
    risks = held.mean(losses)
    shortest = int(np.argmax(risks <= 1.01 * risks[-1] + 0.1 / held.examples))

    whole = solutions[:, -1, best]
    fold_length = np.linalg.norm(solutions[:, :-1, best], axis=(0, 2)).mean()
    # Rows that are nearly orthogonal have tiny held-out margins, so their own margins limit the length too.
    own_size = np.sqrt((margins_of(slice(None), whole[:, None]) ** 2).mean())
    scale = _SHRINKAGES[shortest] * min(
        fold_length / max(size[best] * np.linalg.norm(whole), 1e-300), 4 * _MAX_SIZE / max(own_size, 1e-12)
    )
    mean = np.column_stack([span.lift(scale * column) for column in whole.T])
    return mean[:, 0] if binary else mean, expected_risks(losses[shortest], held, outputs)


def _paths(span: RowSpan, used: np.ndarray, y: np.ndarray, outputs: int) -> np.ndarray:
    """Approximate minimisers of C Σ cross-entropy + |w|²/2: coordinates × training sets × C × outputs.

    `used` weighs the rows in each training set. All the problems advance together by accelerated gradient
    steps, so a step is two matrix products. The loss's curvature is at most 1/4 for two classes, whose rows
    carry their signs, and 1/2 for more. That makes the step safe.
    """
    rows = span.coordinates
    sets = used.shape[1]
    strengths = np.tile(np.repeat(_STRENGTHS, outputs), sets)
    weights = np.repeat(used, len(_STRENGTHS) * outputs, axis=1) * strengths
    step = 1 / (1 + span.spectrum[:, None] * strengths / (4 if outputs == 1 else 2))
    pull = _pull(y, outputs)
    current = ahead = np.zeros_like(step)
    for index in range(_STEPS):
        gradient = ahead - rows.T @ (weights * pull(rows @ ahead))
        previous = current
        current = ahead - step * gradient
        ahead = current + index / (index + 3) * (current - previous)
    return current.reshape(len(current), sets, len(_STRENGTHS), outputs)


def _pull(y: np.ndarray, outputs: int) -> Callable[[np.ndarray], np.ndarray]:
    """The cross-entropy's downward slope in the scores, which are rows × (problems · outputs)."""
    if outputs == 1:
        return lambda margins: expit(-margins)
    own = (y[:, None] == np.arange(outputs))[:, None]
    return lambda scores: (own - softmax(scores.reshape(len(y), -1, outputs), axis=2)).reshape(scores.shape)
