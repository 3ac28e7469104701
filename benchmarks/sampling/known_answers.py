"""Means and log Z against answers that are known in closed form or by quadrature, over ten seeds.

    python benchmarks/sampling/known_answers.py [--data FOLDER] [--seeds 10]

The folder holds `kilpisjarvi.csv` (year, temperature; from posteriordb) and `radiata_pine.csv` (strength,
density, adjusted density; Williams's 42 specimens). Without it, those posteriors are left out.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special, stats

import gibbspost as gp

NORMAL = gp.Loss(lambda s, y: -dist.Normal(*s).log_prob(y), task="regression")


class Known(NamedTuple):
    """A posterior at lam = 1, with its log Z and the mean and deviation of the quantities in `watch`."""

    name: str
    data: tuple
    model: gp.Model
    loss: gp.Loss
    watch: Callable
    log_z: float
    mean: np.ndarray
    sd: np.ndarray


def moments(log_mass, means, variances=0.0):
    """(log Z, means, deviations) of a mixture with one row for each node of a quadrature rule."""
    weights = special.softmax(log_mass)
    mean = weights @ means
    return special.logsumexp(log_mass), mean, np.sqrt(weights @ ((means - mean) ** 2 + variances))


def gaussian(A, y, prior_mean, prior_sd, noise):
    """(log Z, means, variances) of b, where y ~ Normal(A b, noise) and b's entries are Normal a priori."""
    B = A * prior_sd / np.reshape(noise, (-1, 1))
    rest = (y - A @ prior_mean) / noise
    R = np.linalg.qr(np.vstack([B, np.eye(A.shape[1])]), mode="r")
    root = np.linalg.inv(R)
    z = root @ (root.T @ (B.T @ rest))
    log_z = stats.norm.logpdf(y, A @ (prior_mean + prior_sd * z), noise).sum() - z @ z / 2
    return log_z - np.log(np.abs(np.diag(R))).sum(), prior_mean + prior_sd * z, prior_sd**2 * (root**2).sum(1)


def over_scale(scale_prior, given, low, high):
    """Integrate `given(scale)`, a result of `gaussian`, over a scale. It is the last quantity."""
    logs, gap = np.linspace(np.log(low), np.log(high), 1500, retstep=True)
    scales = np.exp(logs)
    log_z, means, variances = map(np.array, zip(*map(given, scales), strict=True))
    log_mass = log_z + scale_prior(scales) + logs + np.log(gap)
    return moments(log_mass, np.c_[means, scales], np.c_[variances, 0 * scales])


def regression(name, A, y, mean, sd, top):
    """Normal coefficients, and a noise scale that is uniform up to `top`."""

    def prior():
        return numpyro.sample("b", dist.Normal(mean, sd)), numpyro.sample("sigma", dist.Uniform(0, top))

    model = gp.Model(prior, lambda p, X: (X @ p[0], p[1] + 0 * X[:, 0]))
    exact = over_scale(lambda s: -np.log(top), lambda s: gaussian(A, y, mean, sd, s), top / 1e4, top)
    return Known(name, (A, y), model, NORMAL, lambda d: np.dstack([d["b"], d["sigma"]]), *exact)


def kilpisjarvi(folder):
    x, y = np.loadtxt(folder / "kilpisjarvi.csv", delimiter=",", skiprows=1).T
    A = np.c_[np.ones(len(x)), x]
    return regression("Kilpisjärvi", A, y, np.array([y.mean(), 0]), np.array([100, 1 / 30]), 100)


def radiata_pine(folder):
    """Friel and Wyse's normal-gamma model of strength on density."""
    y, x, _ = np.loadtxt(folder / "radiata_pine.csv", delimiter=",", skiprows=1).T
    A = np.c_[np.ones(len(x)), x - x.mean()]
    mean = np.array([3000.0, 185])
    unit = np.array([0.06, 6]) ** -0.5

    def prior():
        sigma = numpyro.sample("precision", dist.Gamma(3.0, 2 * 300.0**2)) ** -0.5
        return numpyro.sample("b", dist.Normal(mean, unit * sigma)), sigma

    def scale_prior(s):
        return stats.gamma.logpdf(s**-2, 3, scale=1 / (2 * 300**2)) + np.log(2 / s**3)

    model = gp.Model(prior, lambda p, X: (X @ p[0], p[1] + 0 * X[:, 0]))
    exact = over_scale(scale_prior, lambda s: gaussian(A, y, mean, unit * s, s), 30, 3000)
    return Known(
        "radiata pine", (A, y), model, NORMAL, lambda d: np.dstack([d["b"], d["precision"] ** -0.5]), *exact
    )


def quartic():
    """Raw powers of x between 10 and 20: columns of very different sizes, and nearly collinear."""
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 20, 40)
    y = np.sin(x / 2) + 0.3 * rng.standard_normal(40)
    return regression("raw quartic", x[:, None] ** np.arange(5), y, np.zeros(5), np.ones(5), 10)


def eight_schools():
    """Rubin's data, in non-centred form."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    sd = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def prior():
        mu = numpyro.sample("mu", dist.Normal(0, 5))
        tau = numpyro.sample("tau", dist.HalfCauchy(5))
        return mu + tau * numpyro.sample("offset", dist.Normal().expand([8]))

    def given(tau):
        return gaussian(np.ones((8, 1)), y, np.zeros(1), np.full(1, 5.0), np.hypot(sd, tau))

    model = gp.Model(prior, lambda theta, X: (theta[X[:, 0].astype(int)], X[:, 1]))
    exact = over_scale(stats.halfcauchy(scale=5).logpdf, given, 1e-5, 1e3)
    data = (np.c_[np.arange(8), sd], y)
    return Known("eight schools", data, model, NORMAL, lambda d: np.dstack([d["mu"], d["tau"]]), *exact)


def poisson_rates():
    """Six rates, from 0.001 to 100, with gamma priors."""
    exposure = 10.0 ** np.arange(4, -2, -1)
    y = np.random.default_rng(0).poisson(10, 6).astype(float)
    model = gp.Model(
        lambda: numpyro.sample("rate", dist.Gamma(1.0, 0.1).expand([6])),
        lambda rate, X: rate[X[:, 0].astype(int)] * X[:, 1],
    )
    loss = gp.Loss(lambda mean, y: -dist.Poisson(mean, validate_args=False).log_prob(y), task="regression")
    log_z = stats.nbinom.logpmf(y, 1, 0.1 / (0.1 + exposure)).sum()
    exact = log_z, (1 + y) / (0.1 + exposure), np.sqrt(1 + y) / (0.1 + exposure)
    return Known(
        "Poisson rates", (np.c_[np.arange(6), exposure], y), model, loss, lambda d: d["rate"], *exact
    )


def uncentred_logistic():
    """A logistic regression on a column whose mean is 20 of its deviations from 0."""
    rng = np.random.default_rng(0)
    x = rng.normal(100, 5, 60)
    y = np.where(rng.random(60) < special.expit((x - 100) / 4), 1, -1)
    model = gp.Model(
        lambda: numpyro.sample("b", dist.Normal(0, np.array([50.0, 1]))), lambda b, X: b[0] + b[1] * X[:, 0]
    )
    loss = gp.Loss(lambda s, y: -dist.Bernoulli(logits=s).log_prob(y > 0), task="binary")
    levels = np.linspace(-3, 3, 201)
    slopes = np.linspace(-0.3, 1.2, 201)
    level, slope = (axis.ravel() for axis in np.meshgrid(levels, slopes))
    b = np.c_[level - 100 * slope, slope]
    log_mass = special.log_expit(y * (b[:, :1] + b[:, 1:] * x)).sum(1) + stats.norm.logpdf(b, 0, [50, 1]).sum(
        1
    )
    exact = moments(log_mass + np.log(np.diff(levels)[0] * np.diff(slopes)[0]), b)
    return Known("uncentred logistic", (x[:, None], y), model, loss, lambda d: d["b"], *exact)


def row(known, seeds):
    runs = [
        gp.sample(known.data, 1.0, model=known.model, loss=known.loss, seed=seed, progress=False)
        for seed in range(seeds)
    ]
    misses = [np.abs(known.watch(run.draws).mean(axis=(0, 1)) - known.mean) / known.sd for run in runs]
    errors, bars = np.array([(run.log_z - known.log_z, run.log_z_se) for run in runs]).T
    cells = [
        known.name,
        sum(run.diagnostics.ok for run in runs),
        f"{np.max(misses):.2f}",
        f"{known.log_z:.2f}",
        f"{errors.mean():+.3f}",
        f"{np.sqrt(np.mean(errors**2)):.3f}",
        f"{bars.mean():.3f}",
        f"{np.max(np.abs(errors) / bars):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    cases = [kilpisjarvi(options.data), radiata_pine(options.data)] if options.data else []
    cases += [quartic(), uncentred_logistic(), poisson_rates(), eight_schools()]
    print(
        "| posterior | mixed | worst mean | log Z | mean error | RMS error | mean `log_z_se` | worst ratio |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for case in cases:
        print(row(case, options.seeds), flush=True)
