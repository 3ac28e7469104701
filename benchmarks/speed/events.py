"""The time of one event of exact HMC, beside one plain vectorised pass over the same arrays."""

import time

import numba
import numpy as np

from benchmarks.output import table
from benchmarks.speed.bench import Bench, figure, pilots_lam
from benchmarks.speed.density import posed
from benchmarks.speed.workers import Problem
from gibbspost.sampling.kernels.compiled.flights import blank_flight, field_of
from gibbspost.sampling.kernels.exact_hmc import ExactHMC

FLIGHTS = 4000
PASSES = 200_000


@numba.njit(fastmath=True)
def _passes(margins: np.ndarray, speeds: np.ndarray, gram: np.ndarray, planes: np.ndarray) -> None:
    """The least that an event must do: update each margin and each speed, with a row of the Gram matrix."""
    for plane in planes:
        for i in range(len(margins)):
            margins[i] += np.float32(1e-3) * speeds[i]
            speeds[i] += np.float32(1e-3) * gram[plane, i]


def _row(case: Problem) -> list[str]:
    sampler = ExactHMC(posed(case).target)
    rng = np.random.default_rng(0)
    z = sampler.target.draw_prior(rng, 1)
    tuning = sampler.init_tuning(z, rng).at(pilots_lam(case))
    z, _ = sampler.draw(z, tuning, [rng], 1, FLIGHTS // 4)
    began = time.perf_counter()
    count = sampler.draw(z, tuning, [rng], 1, FLIGHTS)[1].steps.sum()
    event = (time.perf_counter() - began) / count
    field = field_of(sampler.planes)
    arrays = (*blank_flight(field)[:2], field.gram, rng.integers(len(sampler.planes.jumps), size=PASSES))
    _passes(*arrays)
    began = time.perf_counter()
    _passes(*arrays)
    plain = (time.perf_counter() - began) / PASSES
    figures = len(sampler.planes.jumps), count / FLIGHTS, 1e9 * event, 1e9 * plain, event / plain
    return [str(case), *map(figure, figures)]


def events(bench: Bench) -> None:
    header = ["case", "planes", "events a flight", "ns an event", "ns a plain pass", "ratio"]
    table("One event, with its share of the flight's start and end", header, map(_row, bench.cases))
