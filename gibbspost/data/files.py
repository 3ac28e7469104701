"""Read a file into a DataFrame."""

from typing import Any


def read_table(path: Any) -> Any:
    import pandas as pd

    return pd.read_csv(path, float_precision="round_trip")
