"""Frames with a column of bounds. They hold the exact values, and show them rounded up."""

from typing import Any

import pandas as pd

from gibbspost.certificates.certificate import rounded_up


class BoundTable(pd.DataFrame):
    @property
    def _constructor(self) -> type["BoundTable"]:
        return BoundTable

    def _shown(self) -> pd.DataFrame:
        plain = pd.DataFrame(self)
        if list(plain.columns).count("bound") != 1 or plain["bound"].dtype.kind != "f":
            return plain
        return plain.assign(bound=rounded_up(plain["bound"], pd.get_option("display.precision")))

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> Any:
        return pd.DataFrame._repr_html_(self._shown())
