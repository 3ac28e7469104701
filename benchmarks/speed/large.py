"""Many rows and cold posteriors, beside the baseline. Each call has a new process, for its peak memory."""

import sys

from benchmarks.output import table
from benchmarks.speed.bench import COLD, Bench, figure, mixing
from benchmarks.speed.workers import Problem, Worker

HEADER = [
    "call",
    "checks (R-hat, ESS)",
    "bound",
    "seconds",
    "GB",
    "baseline: checks",
    "bound",
    "seconds",
    "gain",
]


def _alone(python: str, job: str, problem: Problem, **options) -> dict:
    with Worker(python) as worker:
        return worker.warm(job, problem, **options)


def _row(bench: Bench, job: str, problem: Problem, *, patience: float | None = None, **options) -> list[str]:
    """The baseline is stopped once it has taken `patience` times our time. With 0 it is not run."""
    ours = _alone(sys.executable, job, problem, **options)
    name = ", ".join([f"{job}: {problem}", *(f"{key} = {value:g}" for key, value in options.items())])
    cells = [name, mixing(ours), f"{ours['bound']:.4f}", figure(ours["seconds"]), f"{ours['gb']:.2f}"]
    if patience == 0:
        return [*cells, *"––––"]
    theirs = _alone(bench.baseline, job, problem, limit=patience and patience * ours["seconds"], **options)
    times = theirs["seconds"], theirs["seconds"] / ours["seconds"]
    over, bound = ("over ", "–") if "stopped" in theirs else ("", f"{theirs['bound']:.4f}")
    return [*cells, mixing(theirs), bound, *(over + figure(value) for value in times)]


def _synthetic(noise: str, count: int) -> Problem:
    return Problem(f"{noise} {count:,}", f"{noise}:{count}")


def rows(bench: Bench) -> None:
    runs = [
        ("sample", _synthetic("overlap", 100_000), 0),
        ("sample", _synthetic("overlap", 200_000), None),
        ("sample", _synthetic("flips", 200_000), None),
        ("sample", _synthetic("overlap", 1_000_000), 0),
        ("sweep", _synthetic("overlap", 200_000), 5),
    ]
    table("Many rows", HEADER, (_row(bench, job, problem, patience=most) for job, problem, most in runs))


def real(bench: Bench) -> None:
    names = ("adult", "spambase", "svmguide1", "mammography")
    problems = [Problem(name, str(bench.data / "large" / f"{name}.csv.gz")) for name in names]
    problems = bench.chosen([*problems, bench.task("ringnorm", "Kernel")])
    table("Larger real data", HEADER, (_row(bench, "sample", problem, patience=11) for problem in problems))


def cold(bench: Bench) -> None:
    runs = [(_synthetic("overlap", 20_000), 1.0), (bench.task("adult"), COLD)]
    table("Cold posteriors", HEADER, (_row(bench, "sample", problem, lam=lam) for problem, lam in runs))
