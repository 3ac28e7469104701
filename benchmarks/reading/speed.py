"""Time the reading of a clean CSV file beside pandas.read_csv. The target is at most 3 times as long.

python -m benchmarks.reading.speed [--rows 1000000] [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gibbspost.data import prepare, read


def write_table(path: Path, rows: int) -> None:
    """Eight columns of decimals, two of integers, two of text and a label."""
    rng = np.random.default_rng(0)
    columns = {f"real{j}": rng.normal(size=rows).round(6) for j in range(8)}
    columns |= {f"count{j}": rng.integers(0, 1000, rows) for j in range(2)}
    columns |= {f"colour{j}": rng.choice(["red", "green", "blue", "black"], rows) for j in range(2)}
    columns["label"] = rng.choice(["no", "yes"], rows)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        write_table(path, options.rows)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:.0f} MB, best of {options.repeats}")
        jobs = {
            "pandas.read_csv": lambda: pd.read_csv(path),
            "gibbspost: read and check": lambda: read(path, target="label"),
            "gibbspost: also encode and hash": lambda: prepare(read(path, target="label")),
        }
        best = np.min([[seconds(job) for job in jobs.values()] for _ in range(options.repeats)], axis=0)
    for name, taken in zip(jobs, best, strict=True):
        print(f"{name:<34}{taken:6.2f} s{taken / best[0]:7.2f} × pandas")


if __name__ == "__main__":
    main()
