"""The benchmark's tasks, and the cross-validation that chooses each method's settings."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

TUNING_ROWS = 600


@dataclass(frozen=True, eq=False)
class Task:
    """One task's training and test rows, each as (X, y) with y in ±1."""

    name: str
    train: tuple
    test: tuple

    @classmethod
    def load(cls, folder: Path, name: str) -> "Task":
        frames = [pd.read_csv(folder / f"{name}.{part}.csv.gz") for part in ("train", "test")]
        return cls(name, *[(f.drop(columns="label").to_numpy(float), f["label"].to_numpy()) for f in frames])

    @property
    def is_image(self) -> bool:
        return self.name.startswith("mnist")

    @cached_property
    def scaled(self) -> "Task":
        """The task as kernels see it: pixels over 255, columns within ±1 as they are, others as z-scores."""
        X = self.train[0]
        if self.is_image or (np.abs(X).max() <= 1 and (np.round(X) == X).all()):
            center = 0.0
            scale = np.abs(X).max()
            limit = np.inf
        else:
            center = X.mean(axis=0)
            scale = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
            limit = 3
        parts = [(np.clip((X - center) / scale, -limit, limit), y) for X, y in (self.train, self.test)]
        return Task(self.name, *parts)

    @property
    def gammas(self) -> list[float]:
        """RBF widths of the published form k²/(2 × columns)."""
        return [
            k * k / (2 * self.train[0].shape[1]) for k in ((2, 4, 6) if self.is_image else (0.5, 1, 2, 4))
        ]

    @property
    def tuning(self) -> tuple:
        """The rows that settings are chosen on. The large tasks' files are shuffled, so any rows will do."""
        return tuple(part[:TUNING_ROWS] for part in self.train)


def errors(classifier, X, y) -> int:
    """A tie is an error."""
    return int((y * classifier.decision_function(X) <= 0).sum())


def fit_best(candidates: list, task: Task):
    """The candidate with the fewest cross-validation errors, fitted on all the training rows.

    Of equal candidates the first wins, so list the most regularised first.
    """
    X, y = task.tuning
    folds = list(KFold(3 if task.is_image else 5, shuffle=True, random_state=0).split(X))

    def held_out_errors(candidate) -> float:
        total = 0
        for fit, held in folds:
            if not _fits(candidate, X[fit], y[fit]):
                return np.inf
            total += errors(candidate, X[held], y[held])
        return total

    return next(c for c in sorted(candidates, key=held_out_errors) if _fits(c, *task.train))


def _fits(candidate, X, y) -> bool:
    """Fit the candidate, unless it is a MinCq whose margin these rows cannot reach."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            candidate.fit(X, y)
        except ValueError as error:
            if "infeasible" not in str(error):
                raise
            return False
    return True
