"""Logistic regression as a user's `Model` on 100,000 × 20, beside NumPyro's own NUTS and nutpie.

Each sampler has a fresh process, its own defaults, and the same posterior. Compilation and warm-up count.
Only gibbspost also gives log Z. It takes a few minutes.
"""

import argparse
import json
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import gibbspost as gp
from gibbspost._support.limits import core_count
from gibbspost.records.diagnostics import chain_statistics

COLUMNS = 20
CHAINS = 4


def make_data(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    chances = 1 / (1 + np.exp(-X @ rng.normal(0, 0.5, COLUMNS)))
    return X, np.where(rng.random(rows) < chances, 1.0, -1.0)


def prior():
    return numpyro.sample("w", dist.Normal(0.0, 1.0).expand([COLUMNS]).to_event(1))


def log_likelihood(w, X, y):
    return -jnp.logaddexp(0, -y * (X @ w)).sum()


def ours(X, y, draws):
    model = gp.Model(prior, lambda w, X: X @ w)
    post = gp.sample((X, y), 1.0, model=model, loss="logistic", chains=CHAINS, draws=draws, progress=False)
    return post.draws["w"]


def numpyro_nuts(X, y, draws):
    numpyro.set_host_device_count(CHAINS)

    def model(X, y):
        numpyro.factor("rows", log_likelihood(prior(), X, y))

    kernel = numpyro.infer.NUTS(model)
    run = numpyro.infer.MCMC(
        kernel, num_warmup=draws // 2, num_samples=draws, num_chains=CHAINS, progress_bar=False
    )
    run.run(jax.random.key(0), jnp.asarray(X), jnp.asarray(y))
    return np.asarray(run.get_samples(group_by_chain=True)["w"])


def nutpie_nuts(X, y, draws):
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    rows = jnp.asarray(X), jnp.asarray(y)
    both = jax.jit(jax.value_and_grad(lambda w, X, y: log_likelihood(w, X, y) - w @ w / 2))

    def density(w):
        value, gradient = both(w, *rows)
        return float(value), np.asarray(gradient, np.float64)

    model = from_pyfunc(
        COLUMNS, lambda: density, lambda *_: lambda w: {"w": w}, [np.dtype(float)], [(COLUMNS,)], ["w"]
    )
    found = nutpie.sample(model, draws=draws, chains=CHAINS, cores=core_count(), seed=0, progress_bar=False)
    return found.posterior["w"].to_numpy()


SAMPLERS = {"gibbspost": ours, "numpyro": numpyro_nuts, "nutpie": nutpie_nuts}


def measure(name, rows, draws):
    data = make_data(rows)
    wall = time.perf_counter()
    cpu = time.process_time()
    w = SAMPLERS[name](*data, draws)
    wall = time.perf_counter() - wall
    cpu = time.process_time() - cpu
    rhat, bulk, tail = chain_statistics(w)
    return {
        "wall": wall,
        "cpu": cpu,
        "ess": min(bulk.min(), tail.min()),
        "rhat": rhat.max(),
        "sd": float(w[..., 0].std()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samplers", nargs="*", default=list(SAMPLERS))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--here", action="store_true", help="run the first sampler in this process")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.samplers[0], options.rows, options.draws)))
        sys.exit()
    print("| sampler | seconds | CPU seconds | least ESS | R-hat | sd of w[0] | ESS/s | ESS/CPU s |")
    print("|---" + "|--:" * 7 + "|")
    sizes = f"--rows={options.rows}", f"--draws={options.draws}"
    for name in options.samplers:
        printed = subprocess.check_output([sys.executable, __file__, name, "--here", *sizes])
        found = json.loads(printed.splitlines()[-1])
        cells = "{wall:.1f} | {cpu:.1f} | {ess:.0f} | {rhat:.3f} | {sd:.4f}".format(**found)
        rates = " | ".join(f"{found['ess'] / found[clock]:.0f}" for clock in ("wall", "cpu"))
        print(f"| {name} | {cells} | {rates} |", flush=True)
