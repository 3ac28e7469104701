"""The squared error of one chain's log Z times its CPU time, beside BlackJAX's SMC."""

import statistics
import sys

import numpy as np

from benchmarks.output import table
from benchmarks.speed.bench import Bench, figure, pilots_lam
from benchmarks.speed.density import posed, signed_rows
from benchmarks.speed.workers import Problem, Worker
from gibbspost.records.diagnostics import pooled_log_z
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.seeds import Seed

# Calls of four chains go on until they have taken this many CPU seconds, but there are two to eight of them.
CPU_SECONDS = 5.0
NO_DRAWS = {"draws": 1, "diagnose": False}


def _chains(worker: Worker, case: Problem, lam: float) -> tuple[np.ndarray, float]:
    """(each chain's log Z, the CPU seconds of a chain with its share of the pilot)."""
    worker.call("warm_up", case)
    runs = []
    while len(runs) < 2 or (len(runs) < 8 and sum(run["cpu"] for run in runs) < CPU_SECONDS):
        runs.append(worker.call("sample", case, lam=lam, seed=len(runs), **NO_DRAWS))
    return np.ravel([run["chain_log_z"] for run in runs]), statistics.median(run["cpu"] for run in runs) / 4


def log_z(bench: Bench) -> None:
    from benchmarks.speed import smc

    gains = []

    def row(worker: Worker, case: Problem, lam: float) -> list[str]:
        long = worker.call("sample", case, lam=lam, seed=99, particles=1024, moves=8, **NO_DRAWS)
        truth, error = pooled_log_z(np.array(long["chain_log_z"]))

        def cost(run: tuple[np.ndarray, float]) -> float:
            return np.mean((run[0] - truth) ** 2) * run[1]

        runs = [_chains(worker, case, lam)]
        problem = posed(case)
        plan = make_plan(problem.target, Goal(lam, fine=True), Run(Seed(1), "hmc"), then_draw=False).plan
        rows = signed_rows(problem)
        cpu = max(runs[0][1], 0.25)
        runs.append(min((smc.estimates(rows, plan, *setting, cpu) for setting in smc.SETTINGS), key=cost))
        gains.append(cost(runs[1]) / cost(runs[0]))
        cells = [f"{np.sqrt(cost(run) / run[1]):.2f} in {figure(run[1])} s" for run in runs]
        return [str(case), f"{lam:g}", f"{truth:.2f} ± {error:.2f}", *cells, figure(gains[-1])]

    header = ["case", "lam", "log Z", "RMS error", "BlackJAX", "gain"]
    with Worker(sys.executable) as worker:
        cases = [(case, pilots_lam(case)) for case in bench.cases]
        table("The error of one chain's log Z", header, (row(worker, *each) for each in cases))
    print(f"Geometric mean of the gain: {figure(statistics.geometric_mean(gains))}\n")
