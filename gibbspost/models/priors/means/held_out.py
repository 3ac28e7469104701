"""Folds within the prior's rows, and what scores on held-out rows say of a mean."""

import numpy as np

from gibbspost.data import Rows
from gibbspost.data.splits import folds

# A few hundred held-out errors rank the means well, so on many rows only the first folds are held out.
_HELD_OUT_ROWS = 2000
_SCORE_SCALES = np.array([0.5, 1.0, 1.5, 2.0, 3.0])


def folds_of(rows: Rows, count: int) -> np.ndarray:
    """Each row's fold. The examples, which are in a random order, are dealt in turn, so groups stay whole."""
    return folds(len(rows.y), rows.groups, count)


def folds_to_hold_out(fold: np.ndarray) -> int:
    """How many of the first folds make enough held-out rows."""
    sizes = np.bincount(fold).cumsum()
    return min(int(np.searchsorted(sizes, _HELD_OUT_ROWS)) + 1, len(sizes))


def signed_targets(y: np.ndarray, outputs: int) -> np.ndarray:
    """rows × outputs: 1 for a row's own class, and -1 for the others. Two classes share one output."""
    return np.where(y[:, None] == (np.arange(outputs) if outputs > 1 else 1), 1.0, -1.0)


def leads(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The margins of scores (... × rows × outputs). Scores equal to `signed_targets` lead by 1."""
    if scores.shape[-1] == 1:
        return scores[..., 0] * (2.0 * y - 1)
    own = y[:, None] == np.arange(scores.shape[-1])
    return ((scores * own).sum(axis=-1) - np.where(own, -np.inf, scores).max(axis=-1)) / 2


def misfit(scores: np.ndarray, rows: Rows) -> float:
    """The squared hinge loss of held-out scores at their best scale. It is steadier than the error rate."""
    return float(rows.mean(np.maximum(1 - _SCORE_SCALES[:, None] * leads(scores, rows.y), 0) ** 2).min())


def expected_risks(losses: np.ndarray, rows: Rows, outputs: int) -> tuple[float, ...]:
    """The mean of held-out losses on each class, and then on all rows.

    Half an error is added to each, since a few rows cannot show a risk of 0.
    """
    subsets = [*(rows.y == label for label in range(max(outputs, 2))), np.ones(len(rows.y), bool)]
    shares = [rows.take(own).shares for own in subsets]
    return tuple(
        float((losses[own] @ w + 0.5) / (w.sum() + 1)) for own, w in zip(subsets, shares, strict=True)
    )
