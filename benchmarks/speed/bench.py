"""What every part of the benchmark is given, and how the parts write their figures."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.speed.workers import Problem, Worker

CASES = {
    "wdbc": "Linear",
    "adult": "Linear",
    "letter_do": "Stumps",
    "tictactoe": "Stumps",
    "mnist_08": "Kernel",
}
COLD = 3.0


@dataclass(frozen=True)
class Bench:
    """`baseline` is the Python of the version to compare with, and `only` names the problems to run."""

    data: Path
    baseline: str | None
    only: tuple[str, ...]

    @property
    def pythons(self) -> list[str]:
        return [sys.executable, *filter(None, [self.baseline])]

    def whole(self, name: str, rows: str = "") -> Problem:
        """A table in `large`, or its first `rows`."""
        return Problem(name, f"{self.data / 'large' / name}.csv.gz{rows and '#'}{rows}")

    @property
    def larger(self) -> list[Problem]:
        cases = self.whole("adult")._replace(name="all of adult"), self.task("waveform", "Stumps")
        return self.chosen([*cases, self.task("ringnorm", "Kernel")])

    def chosen(self, problems: list[Problem]) -> list[Problem]:
        return [problem for problem in problems if not self.only or problem.name in self.only]

    def task(self, name: str, model: str = "Linear") -> Problem:
        return Problem(name, str(self.data / f"{name}.train.csv.gz"), model)

    def tasks(self, model: str) -> list[Problem]:
        names = sorted(path.name.partition(".")[0] for path in self.data.glob("*.train.csv.gz"))
        return self.chosen([self.task(name, model) for name in names])

    @property
    def cases(self) -> list[Problem]:
        return self.chosen([self.task(*case) for case in CASES.items()])

    @property
    def posteriors(self) -> list[tuple[Problem, float]]:
        """Each case at the pilot's lam, and at a colder one. `adult` is too cold there to belong here."""
        both = [(case, lam) for case in self.cases for lam in (pilots_lam(case), COLD)]
        return [(case, lam) for case, lam in both if (case.name, lam) != ("adult", COLD)]


@cache
def pilots_lam(problem: Problem) -> float:
    with Worker(sys.executable) as worker:
        return float(f"{worker.call('sample', problem, draws=1, diagnose=False)['lam']:.3g}")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def mixing(run: dict) -> str:
    if "stopped" in run:
        return "stopped"
    figures = "" if run["rhat"] != run["rhat"] else f" ({run['rhat']:.3f}, {run['ess']:,.0f})"
    return ("ok" if run["ok"] else "**failed**") + figures
