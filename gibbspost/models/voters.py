"""The votes of a finite class of the user's classifiers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

_CHECKED_ROWS = 256


def voter_codes(classifiers: Sequence[Any], X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The class code that each voter gives each row: voters × rows. The code -1 is an error on any row.

    A voter returns the user's labels. One whose answers are not labels may return class positions, as the
    trees of a scikit-learn forest do, or ±1 for two classes.
    """
    codes = np.full((len(classifiers), len(X)), -1, dtype=np.int16)
    X = X.view()
    X.flags.writeable = False  # A voter that changed the rows would change what is certified.
    for index, classifier in enumerate(classifiers):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            votes = np.asarray(getattr(classifier, "predict", classifier)(X))
        if votes.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"voter {index} returned shape {votes.shape}; expected {(len(X),)}")
        votes = votes.reshape(-1)
        for code, label in _readings(classifier, classes):
            codes[index, votes == label] = code
        stray = votes[codes[index] < 0]
        if stray.size and not (stray.dtype.kind in "fiu" and (np.isnan(stray) | (stray == 0)).all()):
            raise ValueError(
                f"voter {index} returned {stray.tolist()[0]!r}, "
                f"which is not among the labels {classes.tolist()}"
            )
    return codes


def batch_dependent(classifiers: Sequence[Any], X: np.ndarray, classes: np.ndarray) -> list[int]:
    """The voters whose votes change when some of the rows are shuffled and passed in smaller batches."""
    rows = X[:_CHECKED_ROWS]
    order = np.random.default_rng(0).permutation(len(rows))
    parts = [part for part in np.split(order, [2, 2 + len(rows) // 4]) if len(part)]
    apart = np.hstack([voter_codes(classifiers, rows[part], classes) for part in parts])
    return np.flatnonzero((voter_codes(classifiers, rows, classes)[:, order] != apart).any(axis=1)).tolist()


def _readings(classifier: Any, classes: np.ndarray) -> list[tuple[int, Any]]:
    """(code, answer) pairs, the last winning. They never depend on the rows, so each row is read alone."""
    labels = classes.tolist()
    own = getattr(classifier, "classes_", None)
    positions = list(range(len(labels)))
    if own is not None and np.asarray(own).tolist() == positions:
        return list(enumerate(positions))
    signs = list(enumerate((-1, 1))) if len(labels) == 2 else []
    return signs + list(enumerate(labels))
