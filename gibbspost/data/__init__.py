"""Arrays, frames and files become checked numeric data, and an encoding to apply to new rows."""

from gibbspost._support.limits import (
    MAX_CLASSES,
    MAX_COLUMNS,
    MAX_LEVELS,
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
    MIN_ROWS,
    require_memory,
)
from gibbspost.tables import read_table
from gibbspost.tables.libraries import as_pandas

from .columns import Column
from .dataset import Dataset, read
from .preparation import Prepared, prepare
from .rows import Rows
from .schema import Schema
from .sources import Unencoded, read_unencoded
from .splits import Split, permutation

__all__ = [
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_LEVELS",
    "MAX_ROWS",
    "MAX_UNPACKED_BYTES",
    "MIN_ROWS",
    "Column",
    "Dataset",
    "Prepared",
    "Rows",
    "Schema",
    "Split",
    "Unencoded",
    "as_pandas",
    "permutation",
    "prepare",
    "read",
    "read_table",
    "read_unencoded",
    "require_memory",
]
