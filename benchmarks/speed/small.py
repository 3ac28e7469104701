"""Problems of a few hundred rows: whole calls, the command line, and the checks on every task."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import chain

from benchmarks.output import table
from benchmarks.speed.bench import Bench, figure, mixing
from benchmarks.speed.workers import Problem, Worker, environment


def calls(bench: Bench) -> None:
    def row(case: Problem, lam: float, workers: list[Worker]) -> list[str]:
        runs = [worker.warm("sample", case, lam=lam) for worker in workers]
        cells = ([mixing(run), figure(run["seconds"]), figure(run["ess"] / run["seconds"])] for run in runs)
        return [str(case), f"{lam:g}", *chain(*cells)]

    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(python)) for python in bench.pythons]
        header = ["case", "lam", *["checks (R-hat, ESS)", "seconds", "ESS/s"] * len(workers)]
        table("Whole warm calls", header, (row(*each, workers) for each in bench.posteriors))


def start(bench: Bench) -> None:
    def seconds(python: str, cache: str) -> float:
        command = ["-m", "gibbspost", "sample", bench.task("wdbc").source, "--target", "label", "--quiet"]
        began = time.perf_counter()
        variables = environment() | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([python, "-P", *command], env=variables, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    def row(name: str, python: str) -> list[str]:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(python, cache) for _ in range(4))
        return [name, f"{first:.1f}", f"{statistics.median(later):.1f}"]

    rows = map(row, ("this version", "baseline"), bench.pythons)
    table("The whole process of `gibbspost sample` on wdbc", ["version", "first use (s)", "later (s)"], rows)


def checks(bench: Bench) -> None:
    def row(worker: Worker, job: str, model: str, options: dict) -> list[str]:
        runs = {task.name: worker.call(job, task, **options) for task in bench.tasks(model)}
        slowest = max(runs, key=lambda name: runs[name]["seconds"])
        return [
            ", ".join([job, model, *(f"{key}={value}" for key, value in options.items())]),
            f"{sum(run['ok'] for run in runs.values())} of {len(runs)}",
            "; ".join(f"{name}: {run['problems'][0]}" for name, run in runs.items() if not run["ok"]),
            figure(statistics.median(run["seconds"] for run in runs.values())),
            f"{figure(runs[slowest]['seconds'])} ({slowest})",
        ]

    verbs = [("sample", model, {}) for model in ("Linear", "Stumps", "Kernel")]
    verbs += [("sample", "Linear", {"lam": 1.0}), ("sweep", "Linear", {})]
    with Worker(sys.executable) as worker:
        header = ["call", "pass their checks", "the others", "median seconds", "most seconds"]
        table("Every task, with default options", header, (row(worker, *verb) for verb in verbs))
