"""A benchmark's posterior as other libraries need it: signed rows under a standard normal prior."""

import numpy as np

import gibbspost as gp
from benchmarks.speed import jobs
from benchmarks.speed.workers import Problem
from gibbspost.api import problem as posing


def posed(case: Problem) -> posing.Problem:
    """What `sample` makes of the case."""
    model = getattr(gp, case.model)()
    loss = gp.Loss("zero_one")
    data = posing.split_for(model, posing.read_for(loss, jobs.load(case.source), None, ()), None, 0)
    return posing.make_problem(model, loss, data, 0)


def signed_rows(problem: posing.Problem) -> np.ndarray:
    """rows × dim. A row is right if its product with z is positive."""
    matrix = problem.setup.predictor.design(problem.training.X)[0]
    return ((2 * problem.training.y - 1)[:, None] * matrix).astype(np.float32)
