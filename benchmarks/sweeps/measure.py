"""Measure what a sweep costs, and how accurate its log Z is.

The data folder holds <task>.train.csv.gz and <task>.test.csv.gz, whose last column is `label`.
The results are printed as Markdown. Every run uses the default options, unless a table says otherwise.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gibbspost as gp
from benchmarks.output import table
from benchmarks.tasks import Task

LAM = 2.0
REPEATS = 5
REFERENCE = {"chains": 8, "particles": 2560}  # 20 times the default's 4 × 256


def seconds(call: Callable[[int], object], seed: int) -> float:
    start = time.perf_counter()
    call(seed)
    return time.perf_counter() - start


def speed_row(task: Task) -> list[str]:
    lams = np.geomspace(LAM / 200, LAM, 50)
    calls = (
        lambda seed: gp.sweep(task.train, lams, seed=seed, progress=False).to_frame(),
        lambda seed: gp.sample(task.train, LAM, seed=seed, progress=False).certificate(),
    )
    times = [[seconds(call, seed) for call in calls] for seed in range(REPEATS + 1)]
    swept, sampled = np.median(times[1:], axis=0)  # The first calls compile.
    return [task.name, f"{swept:.2f}", f"{sampled:.2f}", f"{swept / sampled:.2f}"]


def accuracy_row(task: Task) -> list[str]:
    reference = gp.sweep(task.train, [LAM], seed=REPEATS, progress=False, **REFERENCE)
    runs = [gp.sweep(task.train, [LAM], seed=seed, progress=False) for seed in range(REPEATS)]
    cells = [task.name, f"{reference.log_z[0]:.2f} ± {reference.log_z_se[0]:.2f}"]
    for name in ("log_z", "log_z_ti"):
        errors = np.abs([getattr(run, name)[0] - reference.log_z[0] for run in runs])
        cells += [f"{np.sqrt(np.mean(errors**2)):.2f}", f"{errors.max():.2f}"]
    return cells


PARTS = {
    "speed": (
        f"A sweep of 50 temperatures, and a sample at the highest, {LAM:g} (compiled, medians of {REPEATS})",
        ["task", "sweep (s)", "sample (s)", "ratio"],
        speed_row,
    ),
    "accuracy": (
        f"Errors of log Z({LAM:g}) in nats, over {REPEATS} seeds, against a run 20 times as long",
        ["task", "reference", "SMC, RMS", "SMC, worst", "integration, RMS", "integration, worst"],
        accuracy_row,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", help="the default is wdbc and letter_do")
    options = parser.parse_args()
    known = sorted(path.name.removesuffix(".train.csv.gz") for path in options.data.glob("*.train.csv.gz"))
    if not known:
        parser.error(f"{options.data} has no files named <task>.train.csv.gz")
    names = options.tasks or ["wdbc", "letter_do"]
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"{options.data} has no task {', '.join(unknown)}; it has {', '.join(known)}")
    for part in options.parts:
        title, header, row = PARTS[part]
        table(title, header, (row(Task.load(options.data, name)) for name in names))


if __name__ == "__main__":
    main()
