"""The CPU time of a new process that makes 4 chains of 1,000 draws from a small model."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

HEADER = ["model", "gibbspost", "NumPyro's NUTS", "ratio"]
SETUP = """
import time, numpy as np, numpyro, numpyro.distributions as dist
rng = np.random.default_rng(0)
x, group = rng.normal(size=200), np.arange(200) % 8
data = dict(x=x, group=group, y=0.5 * x + rng.normal(size=8)[group] + rng.normal(size=200))
def model(x, group, y):
    level = numpyro.sample("level", dist.Normal(0, 5))
    slope = numpyro.sample("slope", dist.Normal(0, 5))
    if {hierarchical}:
        spread = numpyro.sample("spread", dist.HalfNormal(2))
        level = numpyro.sample("effect", dist.Normal(level, spread).expand([8]))[group]
    numpyro.sample("y", dist.Normal(level + slope * x, numpyro.sample("noise", dist.HalfNormal(2))), obs=y)
"""
OURS = """
import gibbspost as gp
gp.sample(data, model=model, seed={seed}, progress=False).diagnostics
"""
NUTS = """
import jax
from numpyro.infer import MCMC, NUTS
mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
mcmc.run(jax.random.key({seed}), **data)
jax.block_until_ready(mcmc.get_samples())
"""


def _seconds(program: str, **values: object) -> float:
    code = (SETUP + program).format(**values) + "print(time.process_time())"
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def rows(seeds: int) -> Iterator[list[str]]:
    for name, hierarchical in (("regression", False), ("hierarchy", True)):
        ours, theirs = (
            np.median([_seconds(program, hierarchical=hierarchical, seed=seed) for seed in range(seeds)])
            for program in (OURS, NUTS)
        )
        yield [name, f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}"]
