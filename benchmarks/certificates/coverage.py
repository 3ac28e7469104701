"""Count how often each guaranteed certificate fails, on synthetic data sets whose true risks are known.

A large delta makes a fault show sooner. The result is printed as Markdown. The exit status is 1 if an honest
path fails more often than chance allows, or if a cheating one does not.
"""

import argparse
import sys
import warnings

import numpy as np
from scipy import stats

from tests.statistical import coverage_contrasts, coverage_paths, coverage_rows
from tests.statistical.coverage import SETTINGS, gaps
from tests.statistical.coverage_paths import COMPILING

QUICK = coverage_paths.QUICK + coverage_rows.QUICK + coverage_contrasts.QUICK
SLOW = coverage_paths.SLOW + coverage_rows.SLOW + coverage_contrasts.SLOW


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=80, help="data sets for each quick path and setting")
    parser.add_argument("--slow-sets", type=int, default=30, help="data sets for each slow path")
    parser.add_argument("--delta", type=float, default=0.5)
    parser.add_argument("--full", action="store_true", help="run every path in every setting")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "calibrate: the search did not converge")
    sound = True

    def limit(sets: int) -> int:
        return int(stats.binom.ppf(0.999, sets, options.delta))

    faults = ", or ".join(f"{limit(sets)} of {sets}" for sets in (options.sets, options.slow_sets))
    print(f"Failures at delta = {options.delta:g}. More than {faults}, is a fault.")
    print(f"\n| path | sets | {' | '.join(SETTINGS)} |\n|---|--:{'|--:' * len(SETTINGS)}|")
    for path in (*QUICK, *SLOW, *COMPILING * options.full):
        sets = options.sets if path in QUICK else options.slow_sets
        settings = list(SETTINGS) if options.full or path in QUICK else ["sorted"]
        results = [gaps(path, setting, sets, options.delta) for setting in settings]
        for name in results[0]:
            columns = [result[name] for result in results]
            failures = [int(np.count_nonzero(~(column >= 0))) for column in columns]
            sound &= (max(failures) > limit(sets)) == name.startswith("CHEAT")
            cells = [f"{count} ({np.median(gap):+.2f})" for count, gap in zip(failures, columns, strict=True)]
            cells += ["-"] * (len(SETTINGS) - len(cells))
            print(f"| {name} | {sets} | {' | '.join(cells)} |", flush=True)
    print("\nIn brackets: the median of the bound less the true risk.")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
