"""Problems of a few hundred rows, beside the baseline: whole calls, the command line and two cores."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.output import table
from benchmarks.speed.bench import Bench, figure, mixing
from benchmarks.speed.workers import Problem, Worker, environment


def calls(bench: Bench) -> dict[str, list[float]]:
    """Returns each posterior's ESS a second: ours, then the baseline's."""
    rates = {}

    def row(case: Problem, lam: float, workers: tuple[Worker, Worker]) -> list[str]:
        ours, theirs = runs = [worker.warm("sample", case, lam=lam) for worker in workers]
        rate = rates[f"{case}, lam = {lam:g}"] = [run["ess"] / run["seconds"] for run in runs]
        times = ours["seconds"], theirs["seconds"], *rate, rate[0] / rate[1]
        return [str(case), f"{lam:g}", mixing(ours), *map(figure, times)]

    with Worker(sys.executable) as first, Worker(bench.baseline) as second:
        header = ["case", "lam", "checks (R-hat, ESS)", "seconds", "baseline", "ESS/s", "baseline", "gain"]
        table("Whole warm calls", header, (row(*each, (first, second)) for each in bench.posteriors))
    print(f"Geometric mean of the gain: {statistics.geometric_mean(a / b for a, b in rates.values()):.1f}\n")
    return rates


def start(bench: Bench) -> None:
    def seconds(python: str, cache: str) -> float:
        command = ["-m", "gibbspost", "sample", bench.task("wdbc").source, "--target", "label", "--quiet"]
        began, variables = time.perf_counter(), environment() | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([python, "-P", *command], env=variables, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    def row(name: str, python: str) -> list[str]:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(python, cache) for _ in range(4))
        return [name, f"{first:.1f}", f"{statistics.median(later):.1f}"]

    rows = map(row, ("this version", "baseline"), bench.pythons)
    table("The whole process of `gibbspost sample` on wdbc", ["version", "first use (s)", "later (s)"], rows)


def cores(bench: Bench) -> None:
    allowed = sorted(os.sched_getaffinity(0))
    longer = [bench.task("waveform", "Stumps"), Problem("overlap", "overlap:200000")]

    def rows(workers: tuple[Worker, Worker]) -> Iterator[list[str]]:
        for case in [*bench.cases, *bench.chosen(longer)]:
            one, two = (worker.warm("sample", case)["seconds"] for worker in workers)
            yield [str(case), f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"]

    with Worker(sys.executable, allowed[:1]) as first, Worker(sys.executable, allowed[:2]) as second:
        table("Two cores over one", ["case", "one core (s)", "two (s)", "gain"], rows((first, second)))


def bounds(bench: Bench) -> None:
    def row(task: Problem, workers: tuple[Worker, Worker]) -> list[str]:
        ours, theirs = (worker.call("sample", task)["bound"] for worker in workers)
        return [task.name, f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs - 1:+.1%}"]

    with Worker(sys.executable) as first, Worker(bench.baseline) as second:
        rows = (row(task, (first, second)) for task in bench.tasks("Linear"))
        table("Default bounds", ["task", "bound", "baseline", "change"], rows)


def checks(bench: Bench) -> None:
    def row(worker: Worker, job: str, model: str) -> list[str]:
        runs = {task.name: worker.call(job, task) for task in bench.tasks(model)}
        slowest = max(runs, key=lambda name: runs[name]["seconds"])
        return [
            f"{job}, {model}",
            f"{sum(run['ok'] for run in runs.values())} of {len(runs)}",
            "; ".join(f"{name}: {run['problems'][0]}" for name, run in runs.items() if not run["ok"]),
            figure(statistics.median(run["seconds"] for run in runs.values())),
            f"{figure(runs[slowest]['seconds'])} ({slowest})",
        ]

    verbs = [("sample", "Linear"), ("sample", "Stumps"), ("sample", "Kernel"), ("sweep", "Linear")]
    with Worker(sys.executable) as worker:
        header = ["call", "pass their checks", "the others", "median seconds", "most seconds"]
        table("Every task, with default options", header, (row(worker, *verb) for verb in verbs))
