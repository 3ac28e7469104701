"""The learning coefficient from a default sweep, on a regular model and on a singular one."""

import time
from collections.abc import Iterator

import numpy as np
import numpyro
import numpyro.distributions as dist

import gibbspost as gp

HEADER = ["model", "theory", "least", "most", "mean stated error", "`ok`", "CPU seconds"]


def linear(x, y):
    numpyro.sample("y", dist.Normal(x @ numpyro.sample("w", dist.Normal().expand([3, 3]))), obs=y)


def reduced_rank(x, y):
    first, second = (numpyro.sample(name, dist.Normal().expand([3, 3])) for name in ("first", "second"))
    numpyro.sample("y", dist.Normal(x @ (first @ second)), obs=y)


def rows(seeds: int) -> Iterator[list[str]]:
    """With 3 inputs, outputs and hidden units and a true rank of 1, Aoyagi and Watanabe (2005) give 4."""
    for model, theory in ((linear, 4.5), (reduced_rank, 4.0)):
        began = time.process_time()
        found = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            x = rng.normal(size=(500, 3))
            y = x @ np.outer(*rng.normal(size=(2, 3))) + rng.normal(size=(500, 3))
            found.append(
                gp.sweep({"x": x, "y": y}, model=model, seed=seed, progress=False).learning_coefficient()
            )
        values, errors, passed = np.array(found).T
        figures = (f"{each:.2f}" for each in (theory, values.min(), values.max(), errors.mean()))
        yield [
            model.__name__,
            *figures,
            f"{passed.sum():.0f}/{seeds}",
            f"{(time.process_time() - began) / seeds:.0f}",
        ]
