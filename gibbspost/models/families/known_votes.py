"""The votes that a finite class has already given, since a voter may be costly to call."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost.data.repeats import row_hashes


@dataclass(frozen=True, eq=False)
class KnownVotes:
    """`codes` is voters × rows, in the order of the rows' sorted `hashes`."""

    hashes: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, codes: np.ndarray) -> "KnownVotes":
        hashes, first = np.unique(row_hashes(X), return_index=True)
        return cls(hashes, codes[:, first])

    def on(self, X: np.ndarray) -> np.ndarray | None:
        """voters × rows, if every row is known."""
        hashes = row_hashes(X)
        places = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return self.codes[:, places] if (self.hashes[places] == hashes).all() else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no value for each row, so it gets None."""
        return type(None), ()
