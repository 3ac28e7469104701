"""Which route each kind of problem takes, and what it gives.

    python benchmarks/sampling/routes.py [--seeds N] [--warm] [case ...]

It uses only the public interface, so it also runs under an older release. With `--warm` each call is made
once before it is timed, which leaves out the compilation.
"""

import argparse
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np

import gibbspost as gp


def classes(rows, columns, count=2, noise=0.5):
    """Normal rows, labelled by the largest of some noisy linear scores."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    scores = X @ rng.standard_normal((columns, count)) / np.sqrt(columns)
    return X, (scores + noise * rng.standard_normal(scores.shape)).argmax(axis=1)


def line(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X.sum(axis=1) + rng.standard_normal(rows)


def hierarchy(columns):
    """A regression whose weights share an unknown scale."""
    import numpyro
    import numpyro.distributions as dist

    def prior():
        scale = numpyro.sample("scale", dist.HalfNormal(2.0))
        return scale * numpyro.sample("w", dist.Normal().expand([columns]).to_event(1))

    return gp.Model(prior, lambda w, X: X @ w)


def regression(columns):
    import numpyro
    import numpyro.distributions as dist

    return gp.Model(
        lambda: numpyro.sample("w", dist.Laplace().expand([columns]).to_event(1)), lambda w, X: X @ w
    )


def sample(data, lam="auto", **options):
    return partial(gp.sample, data, lam, **options)


CASES = {
    "300x30": lambda: sample(classes(300, 30)),
    "stumps": lambda: sample(classes(200, 10), model=gp.Stumps()),
    "kernel": lambda: sample(classes(200, 10), model=gp.Kernel()),
    "1500x10": lambda: sample(classes(1500, 10)),
    "3000x60": lambda: sample(classes(3000, 60)),
    "2500-stumps": lambda: sample(classes(2500, 20), model=gp.Stumps(), draws=500),
    "50000x20": lambda: sample(classes(50_000, 20)),
    "three-classes": lambda: sample(classes(500, 4, 3)),
    "three-classes-3000": lambda: sample(classes(3000, 10, 3), draws=400),
    "sweep-300": lambda: partial(gp.sweep, classes(300, 10)),
    "sweep-20000": lambda: partial(gp.sweep, classes(20_000, 10)),
    "cold-300": lambda: sample(classes(300, 5), 2.0),
    "cold-1500": lambda: sample(classes(1500, 10), 1.0),
    "cold-6000": lambda: sample(classes(6000, 10), 1.0, draws=300),
    "frozen-1500": lambda: sample(classes(1500, 10), 3.0, draws=300),
    "logistic": lambda: sample(classes(500, 20), 1.0, loss="logistic"),
    "logistic-auto": lambda: sample(classes(500, 20), loss="logistic"),
    "hinge": lambda: sample(classes(500, 20), 1.0, loss="hinge"),
    "hinge-cold": lambda: sample(classes(500, 20), 20.0, loss="hinge"),
    "separable": lambda: sample(
        classes(300, 30, noise=0), 1.0, loss="logistic", model=gp.Linear(prior_scale=100)
    ),
    "logistic-kernel": lambda: sample(classes(300, 10), loss="logistic", model=gp.Kernel()),
    "logistic-20000": lambda: sample(classes(20_000, 60), 1.0, loss="logistic"),
    "probit-4000": lambda: sample(classes(4000, 20), loss="probit"),
    "hierarchy": lambda: sample(line(100, 5), 0.5, model=hierarchy(5), loss="squared"),
    "regression-10000": lambda: sample(line(10_000, 8), 0.5, model=regression(8), loss="squared"),
    "regression-130000": lambda: sample(line(130_000, 8), 0.5, model=regression(8), loss="squared"),
    "network": lambda: sample(classes(200, 4), model=gp.MLP(4), draws=200),
    "network-2000": lambda: sample(classes(2000, 40), model=gp.MLP(16), draws=20, chains=2),
}


def measure(case, seed, warm):
    call = partial(CASES[case](), seed=seed, reserve=0, progress=False)
    if warm:
        call()
    began = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - began
    checks = result.diagnostics
    return (
        f"{case:16} seed {seed}  {'passed' if checks.ok else 'FAILED'}  ESS {checks.ess:5.0f}  "
        f"bound {bound_of(result):.4f}  log Z {np.ravel(result.log_z)[-1]:9.2f}  {seconds:5.1f} s  "
        f"{getattr(checks, 'route', '')}"
    )


def bound_of(result):
    """On the sampled loss if it has a range, or else on the error rate. NaN for a regression."""
    for options in ({}, {"loss": "zero_one"}):
        with suppress(ValueError):
            return result.certificate(**options).bound
    return np.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--warm", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        for seed in range(arguments.seeds):
            print(measure(case, seed, arguments.warm), flush=True)
