"""Large problems and cold posteriors. Each call has a new process, for its peak memory."""

import sys

from benchmarks.output import table
from benchmarks.speed.bench import COLD, Bench, figure, mixing
from benchmarks.speed.workers import Problem, Worker

HEADER = ["call", "checks (R-hat, ESS)", "bound", "seconds", "GB"]
BASELINE = ["baseline: checks", "bound", "seconds", "GB", "gain"]


def _cells(run: dict) -> list[str]:
    if "stopped" in run:
        return ["stopped", "–", f"over {figure(run['seconds'])}", "–"]
    return [mixing(run), f"{run['bound']:.4f}", figure(run["seconds"]), f"{run['gb']:.2f}"]


def _row(bench: Bench, job: str, problem: Problem, patience: float, options: dict) -> list[str]:
    """The baseline is stopped once it has taken `patience` times our time."""
    with Worker(sys.executable) as worker:
        ours = worker.warm(job, problem, **options)
    cells = [", ".join([f"{job}: {problem}", *(f"{key} = {value:g}" for key, value in options.items())])]
    if bench.baseline is None:
        return cells + _cells(ours)
    with Worker(bench.baseline) as worker:
        theirs = worker.warm(job, problem, limit=patience * ours["seconds"], **options)
    gain = "over " * ("stopped" in theirs) + figure(theirs["seconds"] / ours["seconds"])
    return [*cells, *_cells(ours), *_cells(theirs), gain]


def _table(bench: Bench, title: str, runs: list[tuple[str, Problem, float, dict]]) -> None:
    rows = (_row(bench, *run) for run in runs if bench.chosen([run[1]]))
    table(title, HEADER + BASELINE * bool(bench.baseline), rows)


def _overlap(count: int) -> Problem:
    return Problem(f"{count:,} × 20", f"overlap:{count}")


def large(bench: Bench) -> None:
    runs = [("sample", problem, 50) for problem in (*bench.larger, _overlap(1_000_000))]
    runs += [("sweep", _overlap(200_000), 50), ("sample", Problem("five classes", "classes:2048"), 50)]
    runs += [("sample", Problem("100,000 × 500, sparse", "one-hot:100000"), 2)]
    runs += [("sample", Problem("digits", "digits"), 5), ("sample", bench.whole("letter", "2000"), 4)]
    _table(bench, "Large problems", [(*run, {}) for run in runs])


def cold(bench: Bench) -> None:
    runs = [(_overlap(20_000), 1.0), (bench.task("adult"), COLD)]
    _table(bench, "Cold posteriors", [("sample", problem, 2, {"lam": lam}) for problem, lam in runs])
