"""Whatever the user passes as data becomes one checked `Dataset`. Nothing is fitted here."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import labels
from .arrays import as_matrix
from .limits import MIN_ROWS
from .schema import Schema

TASKS = ("classification", "regression")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features as a float64 matrix or a DataFrame, and targets as class codes or real numbers."""

    table: Any
    y: np.ndarray
    classes: np.ndarray | None
    target: str | None = None
    drop: tuple[str, ...] = ()

    @property
    def m(self) -> int:
        return len(self.y)

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the contents."""
        return hashlib.sha256(self.table.tobytes() + self.y.tobytes()).hexdigest()

    def take(self, rows: Any) -> "Dataset":
        """The given rows (positions or a mask), with the same classes."""
        rows = np.arange(self.m)[rows]
        table = self.table[rows] if isinstance(self.table, np.ndarray) else self.table.iloc[rows]
        return replace(self, table=table, y=self.y[rows])


def read(
    data: Any, *, target: Any = None, drop: Any = (), task: str = "classification", like: Schema | None = None
) -> Dataset:
    if isinstance(data, Dataset):
        return data
    X, y = data
    values = labels.as_vector(y)
    table = np.empty((len(values), 0)) if X is None else as_matrix(X, len(like.names) if like else None)
    if len(table) != len(values):
        raise ValueError(f"X has {len(table)} rows but y has {len(values)}: their lengths must match.")
    if like is None and len(values) < MIN_ROWS:
        raise ValueError(f"Too few rows: the data has {len(values)}, and at least {MIN_ROWS} are needed.")
    if like is not None and like.classes is not None:
        return Dataset(table, labels.match_classes(values, like.classes, labels.locate_rows), like.classes)
    if like is not None or task == "regression":
        return Dataset(table, labels.real_targets(values, labels.locate_rows), None)
    classes, codes = labels.find_classes(values)
    return Dataset(table, codes, classes)
