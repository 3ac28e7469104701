"""How often calibrated 95% intervals contain the true value.

python -m benchmarks.calibration.intervals [--datasets 200] [--first 0] [design ...]
"""

import argparse
import sys
import time
import warnings

import numpy as np
import pandas as pd

import gibbspost as gp
from benchmarks.calibration.designs import DESIGNS

# The search has all of its defaults. Only the final chains are fewer and shorter.
OPTIONS = {"target": "y", "chains": 2, "draws": 500, "progress": False}


def trial(name, seed):
    design = DESIGNS[name]
    start = time.process_time()
    with warnings.catch_warnings():  # A search that warns is counted like any other.
        warnings.simplefilter("ignore", UserWarning)
        post = gp.calibrate(design.data(np.random.default_rng(seed)), seed=seed, **design.options, **OPTIONS)
    found = post.summary().loc[design.parameter]
    return {
        "covers": found["lower"] <= design.truth <= found["upper"],
        "length": found["upper"] - found["lower"],
        "lam": post.lam,
        "called_calibrated": found["calibrated"],
        "cpu_seconds": time.process_time() - start,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first data set's seed")
    given = parser.parse_args()
    for name in given.designs:
        trials = []
        for seed in range(given.first, given.first + given.datasets):
            trials.append(trial(name, seed))
            print(name, seed, *trials[-1].values(), file=sys.stderr, flush=True)
        frame = pd.DataFrame(trials).astype(float)
        table = frame.agg(["mean", "sem", "median"]).round(3).to_string()
        print(f"{name}, {given.datasets} data sets\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
