"""Voters that read the user's own table, such as estimators that were fitted on a frame.

No encoding can stand in for that table. So their votes are taken when a table is encoded, and travel with the
rows as the last columns of `X`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost._support.messages import listing
from gibbspost.models.quantiles import rough_quantiles
from gibbspost.tables import names
from gibbspost.tables.libraries import is_pandas

# A saved result keeps up to so many texts of a column, and only those that this many rows share.
_MAX_TEXTS = 50
_MIN_ROWS_PER_TEXT = 5


@dataclass(frozen=True)
class FrameVoters:
    """Which voters read the table, and enough about it to make up rows on which `load` can try them.

    Attributes:
        positions: Their places in the list of voters.
        values, dtypes: For each column, its common texts or rough quantiles, and its pandas type.
        unsteady: Those whose votes on the training table changed with the batch.
    """

    positions: tuple[int, ...]
    values: dict[str, np.ndarray]
    dtypes: dict[str, str]
    unsteady: tuple[int, ...] = ()

    @classmethod
    def among(cls, classifiers: Sequence[Any], table: Any) -> "FrameVoters | None":
        if not is_pandas(table):
            return None
        positions = tuple(
            index for index, voter in enumerate(classifiers) if _needs_frame(index, voter, table)
        )
        if not positions:
            return None
        values = {name: _usual_values(column) for name, column in table.items()}
        return cls(positions, values, {name: str(column.dtype) for name, column in table.items()})

    def made_up(self, count: int) -> Any:
        """A table of `count` rows. The old generator's stream is the same under every NumPy."""
        import pandas as pd

        rng = np.random.RandomState(0)
        columns = {name: values[rng.randint(len(values), size=count)] for name, values in self.values.items()}
        return pd.DataFrame(columns).astype(self.dtypes, errors="ignore")

    def own_columns(self, voter: Any, table: Any) -> Any:
        """The columns that the voter was fitted on, or else the training table's, in that order."""
        wanted = [str(name) for name in getattr(voter, "feature_names_in_", self.values)]
        tidied = names.unique_names(wanted)
        found = names.require(tidied, list(table.columns), "a voter was fitted on it")
        return table[[found[name] for name in tidied]].set_axis(wanted, axis=1).copy()


def has_text(table: Any) -> bool:
    return any(dtype.kind not in "biuf" for dtype in table.dtypes)


def _needs_frame(index: int, voter: Any, table: Any) -> bool:
    """Whether it was fitted on named columns, or fails on an array in a way that a frame mends."""
    if hasattr(voter, "feature_names_in_"):
        return True
    predict = getattr(voter, "predict", voter)
    if (on_array := _failure(predict, np.ones((2, table.shape[1])))) is None:
        return False
    if (on_frame := _failure(predict, table.iloc[:2].copy())) is None:
        return True
    lacks_column = type(on_frame) is KeyError and isinstance(on_frame.args[0], str | list)
    if lacks_column or isinstance(on_array, UserWarning):
        raise ValueError(
            f"voter {index} reads columns by name, and cannot read the table's, "
            f"{listing(list(table.columns))}: {type(on_frame).__name__}: {on_frame}"
        ) from on_frame
    return False  # The encoded rows can be wider than the table.


def _failure(predict: Any, rows: Any) -> Exception | None:
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "X does not have valid feature names")
        try:
            predict(rows)
        except Exception as error:  # Whatever the user's code raises.
            return error
    return None


def _usual_values(column: Any) -> np.ndarray:
    present = column.dropna()
    if column.dtype.kind in "biuf" and len(present):
        return rough_quantiles(present.to_numpy(float)[:, None])[:, 0]
    texts = present.astype(str)
    for counts in (texts.value_counts(), texts.str.split().explode().value_counts()):
        if common := counts.index[counts >= _MIN_ROWS_PER_TEXT][:_MAX_TEXTS].tolist():
            return np.array(sorted(common), dtype=str)
    return np.array([""])
