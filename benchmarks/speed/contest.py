"""Least ESS a second with 20,000 draws, beside other libraries' gradient-free samplers."""

import statistics
import sys
import time
from itertools import product

import gibbspost as gp
from benchmarks.output import table
from benchmarks.speed import jobs
from benchmarks.speed.bench import Bench, figure
from benchmarks.speed.density import posed
from benchmarks.speed.workers import Problem, Worker

# Of each of four chains.
DRAWS = 5000
# What each peer gets on each posterior.
SECONDS = 2.0


def peers(bench: Bench) -> dict[str, list[float]]:
    """Returns each posterior's ESS a second: ours, then the best peer's."""
    from benchmarks.speed.peers import PEERS, Density, run_peers

    rates = {}

    def row(worker: Worker, case: Problem, lam: float | None) -> list[str]:
        """With no `lam`, the call is a default one, and is timed here as it gives the peers their starts."""
        data = jobs.load(case.source)
        began = time.perf_counter()
        post = gp.sample(data, lam or "auto", model=getattr(gp, case.model)(), progress=False)
        ours = {"ess": post.diagnostics.ess, "seconds": time.perf_counter() - began}
        ours = worker.warm("sample", case, lam=lam, draws=DRAWS) if lam else ours
        lam = float(f"{post.lam:.3g}")
        results = [each for each in run_peers(PEERS, Density(posed(case), post), SECONDS) if not each.skipped]
        best = max(results, key=lambda each: each.rate)
        own, rival = rates[f"{case}, lam = {lam:g}"] = [ours["ess"] / ours["seconds"], best.rate]
        return [
            str(case),
            f"{lam:g}",
            figure(own),
            best.name,
            f"{best.rhat:.2f}",
            *map(figure, (rival, own / rival)),
        ]

    with Worker(sys.executable) as worker:
        header = ["case", "lam", "ESS/s", "best peer", "its R-hat", "its ESS/s", "gain"]
        for title, cases in (
            ("20,000 draws", bench.posteriors),
            ("Default calls", product(bench.larger, [None])),
        ):
            known = len(rates)
            table(f"{title}, beside the best peer", header, (row(worker, *each) for each in cases))
            gains = [own / rival for own, rival in list(rates.values())[known:]]
            print(f"Geometric mean of the gain: {statistics.geometric_mean(gains or [1]):.1f}\n")
    return rates
