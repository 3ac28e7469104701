"""The fitted encoding: what turns any new row into the numbers that the model saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbspost.tables.notation import Notation

from .arrays import as_matrix, is_table
from .columns import Column
from .sparse import Matrix, held

Target = str | tuple[str, ...] | None  # The name of the target's column, or those of its columns.


@dataclass(frozen=True, eq=False)
class Schema:
    """Everything needed to encode new rows and to name predictions, in plain values that can be saved.

    `names` are the encoded features and `source_columns` the user's column behind each. `columns` is
    empty unless the data was a table. `notes` are for display and never affect the encoding.
    `groups` and `sample_weight` are what reads the training data again: a column's name, or one value a row.
    `groups` is False if the user said that the rows are independent.
    `notations` say how the training file wrote its columns. None lets each new file speak for itself.
    `appended` gives more columns from the table itself. It is the user's code, so no file holds it.
    `sparse` says that the model reads `SparseRows`.
    """

    names: tuple[str, ...]
    source_columns: tuple[str, ...]
    from_table: bool
    classes: np.ndarray | None
    target: Target = None
    drop: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    groups: str | np.ndarray | bool | None = None
    sample_weight: str | np.ndarray | None = None
    target_columns: int = 1
    appended: Callable[[Any], np.ndarray] | None = None
    notations: dict[str, Notation] | None = None
    sparse: bool = False

    def encode(self, X: Any) -> Matrix:
        """New rows (an array, a list, a DataFrame or a path) as a finite float64 matrix.

        A table's columns are matched by name. An array holds the columns as they were before encoding.
        """
        if X is None and not self.names:  # With no features, one row stands for all.
            return np.empty((1, 0))
        if not (self.from_table or self.appended or is_table(X)):
            return held(as_matrix(X, len(self.names)), sparse=self.sparse)
        from . import encoding

        if self.appended is not None:
            table = encoding.whole_table(X, self.columns, self.names, self.notations)
            return np.hstack([replace(self, appended=None).encode(table), self.appended(table)])
        if self.from_table:
            return encoding.by_name(X, self.columns, self.notations, sparse=self.sparse)
        return held(encoding.by_position(X, self.names, self.notations), sparse=self.sparse)

    def labels(self, codes: Any) -> np.ndarray:
        """The user's labels for class codes. Regression values pass through."""
        if self.classes is None:
            return np.asarray(codes)
        return np.asarray(self.classes)[np.asarray(codes, dtype=np.int64)]
