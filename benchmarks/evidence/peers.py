"""Nested samplers, with their default options."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.evidence.problems import Problem

MOST_CPU_SECONDS = 90


def _limited(problem: Problem) -> Callable[[np.ndarray], float]:
    deadline = time.process_time() + MOST_CPU_SECONDS

    def log_likelihood(theta: np.ndarray) -> float:
        if time.process_time() > deadline:
            raise TimeoutError
        return float(problem.log_likelihood(theta, np))

    return log_likelihood


def dynesty_log_z(problem: Problem, seed: int) -> float:
    from dynesty import NestedSampler

    rng = np.random.default_rng(seed)
    sampler = NestedSampler(_limited(problem), problem.from_unit_cube, problem.dim, rstate=rng)
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1]


def nautilus_log_z(problem: Problem, seed: int) -> float:
    from nautilus import Sampler

    sampler = Sampler(problem.from_unit_cube, _limited(problem), problem.dim, seed=seed)
    sampler.run(discard_exploration=True)
    return sampler.log_z
