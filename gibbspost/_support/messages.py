"""Pieces of errors and warnings: short lists, and where rows are in the user's terms."""

import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

LINE_INDEX = "line in file"
"""The name of the index of a frame that was read from a file with numbered lines."""

Locate = Callable[[np.ndarray], str]
"""Says where the rows at some positions are."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def listing(items: Sequence[Any] | np.ndarray, limit: int = 10) -> str:
    """The first few items, for a message."""
    head = items[:limit]
    shown = ", ".join(repr(item)[:60] for item in (head.tolist() if isinstance(head, np.ndarray) else head))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def locate_rows(rows: np.ndarray) -> str:
    return f"row{'s' * (len(rows) > 1)} {listing(rows)} (counting from 0)"


def locator(index: Any) -> Locate:
    """Locates by line number if `index` came from a file, and otherwise by position."""
    if index.name != LINE_INDEX:
        return locate_rows
    return lambda rows: f"line{'s' * (len(rows) > 1)} {listing(np.asarray(index)[rows])}"


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)
