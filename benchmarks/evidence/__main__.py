"""Log Z and the modes' weights against exact answers, and what they cost beside other samplers.

    python -m benchmarks.evidence --parts accuracy large learning --seeds 10
    python -m benchmarks.evidence --parts peers first_call --seeds 2 --problems eggbox shells2

The last two parts are timed, so they need an idle machine. `peers` needs dynesty and nautilus-sampler.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

import gibbspost as gp
from benchmarks.evidence import first_call, learning, peers
from benchmarks.evidence.problems import LARGE, SMALL
from benchmarks.output import table


def accuracy(names: list[str], seeds: int) -> Iterator[list[str]]:
    for name in names:
        problem = (SMALL | LARGE)[name]()
        posts = [gp.sample({}, model=problem.model, seed=seed, progress=False) for seed in range(seeds)]
        errors = np.abs([post.log_z - problem.log_z for post in posts])
        trusted = np.array([post.diagnostics.log_z_ok for post in posts])
        covered = errors <= 3 * np.array([post.log_z_se for post in posts])
        distance = max(
            problem.total_variation(post.draws["theta"].reshape(-1, problem.dim)) for post in posts
        )
        yield [
            name,
            f"{np.sqrt(np.mean(errors**2)):.3f}",
            f"{errors.max():.3f}",
            f"{distance:.3f}" if problem.region else "",
            f"{sum(post.diagnostics.ok for post in posts)}/{seeds}",
            f"{trusted.sum()}/{seeds}",
            f"{covered[trusted].sum()}/{trusted.sum()}",
        ]


def against_peers(names: list[str], seeds: int) -> Iterator[list[str]]:
    """Our time includes compiling, on the first seed. A peer that runs out of time is left out."""

    def ours(problem, seed):
        return gp.sample({}, model=problem.model, seed=seed, progress=False).log_z

    gains = []
    for name in names:
        problem = SMALL[name]()
        cells = []
        products = []
        for run in (ours, peers.dynesty_log_z, peers.nautilus_log_z):
            began = time.process_time()
            try:
                squared = np.mean([(run(problem, seed) - problem.log_z) ** 2 for seed in range(seeds)])
            except TimeoutError:
                squared = np.inf
            seconds = (time.process_time() - began) / seeds
            products.append(squared * seconds)
            cells.append(
                f"{np.sqrt(squared):.3f} in {seconds:.1f} s" if np.isfinite(squared) else "out of time"
            )
        gains.append(min(products[1:]) / products[0])
        yield [name, *cells, f"{gains[-1]:.3g}"]
    finite = [gain for gain in gains if np.isfinite(gain)]
    yield ["geometric mean", "", "", "", f"{np.exp(np.mean(np.log(finite))):.3g}" if finite else ""]


def main() -> None:
    parts = ["accuracy", "large", "learning", "peers", "first_call"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--problems", nargs="+", choices=list(SMALL), default=list(SMALL))
    options = parser.parse_args()
    seeds = options.seeds
    header = ["problem", "RMS error", "worst error", "worst TV", "`ok`", "`log_z_ok`", "within 3 errors"]
    if "accuracy" in options.parts:
        table("Several modes", header, accuracy(options.problems, seeds))
    if "large" in options.parts:
        table("Many parameters", header, accuracy(list(LARGE), seeds))
    if "learning" in options.parts:
        table("The learning coefficient", learning.HEADER, learning.rows(seeds))
    if "peers" in options.parts:
        header = ["problem", "gibbspost", "dynesty", "nautilus", "gain over the better"]
        table("RMS error and CPU time", header, against_peers(options.problems, seeds))
    if "first_call" in options.parts:
        table("A first call", first_call.HEADER, first_call.rows(seeds))


if __name__ == "__main__":
    main()
