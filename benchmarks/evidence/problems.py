"""Problems whose evidence, and the weights of whose modes, are known exactly.

A log likelihood takes the parameters and an array module, so that NumPy's peers and JAX share it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import integrate, special, stats

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Problem:
    """The prior is uniform on a `box`, or else centred normal with these `scales`.

    `region(draws)` numbers each draw's mode, and `weights` are the modes' exact shares.
    """

    dim: int
    log_likelihood: Callable[[Any, Any], Any]
    log_z: float
    box: tuple[float, float] | None = None
    scales: Any = 1.0
    region: Callable[[np.ndarray], np.ndarray] | None = None
    weights: Any = None

    def model(self) -> None:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        prior = dist.Uniform(*self.box) if self.box else dist.Normal(0.0, self.scales)
        theta = numpyro.sample("theta", prior.expand([self.dim]))
        numpyro.factor("likelihood", self.log_likelihood(theta, jnp))

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        return self.box[0] + (self.box[1] - self.box[0]) * u if self.box else self.scales * special.ndtri(u)

    def total_variation(self, draws: np.ndarray) -> float:
        if self.region is None:
            return np.nan
        shares = np.bincount(self.region(draws).astype(int), minlength=len(self.weights)) / len(draws)
        return np.abs(shares - self.weights).sum() / 2


def log_normal(x: Any, scale: Any, xp: Any) -> Any:
    return -0.5 * (x / scale) ** 2 - xp.log(scale) - HALF_LOG_2PI


def eggbox() -> Problem:
    """Feroz, Hobson and Bridges's 18 peaks, of which the box cuts ten."""

    def log_likelihood(theta, xp):
        return (2 + xp.cos(theta[0] / 2) * xp.cos(theta[1] / 2)) ** 5

    def region(draws):
        return np.rint(draws / (2 * np.pi)) @ [6, 1]

    midpoints = (np.arange(1000) + 0.5) * np.pi / 100
    grid = np.stack(np.meshgrid(midpoints, midpoints)).reshape(2, -1)
    heights = log_likelihood(grid, np)
    weights = np.bincount(region(grid.T).astype(int), special.softmax(heights))
    log_z = special.logsumexp(heights) - np.log(heights.size)
    return Problem(2, log_likelihood, log_z, (0.0, 10 * np.pi), region=region, weights=weights)


def shells(dim: int) -> Problem:
    """Two thin spheres of radius 2."""
    center = 3.5 * np.eye(dim)[0]

    def log_likelihood(theta, xp):
        radii = (xp.sqrt(((theta - sign * center) ** 2).sum()) for sign in (1, -1))
        return xp.logaddexp(*(log_normal(radius - 2, 0.1, xp) for radius in radii))

    sphere = 2 * np.pi ** (dim / 2) / special.gamma(dim / 2)
    log_z = np.log(2 * sphere * stats.norm(2, 0.1).moment(dim - 1) / 12.0**dim)
    return Problem(dim, log_likelihood, log_z, (-6.0, 6.0), region=lambda t: t[:, 0] > 0, weights=[0.5, 0.5])


def log_gamma(dim: int) -> Problem:
    """Beaujean and Caldwell's four equal modes, skewed in half of the coordinates."""
    skewed = dim // 2 + 1

    def log_likelihood(theta, xp):
        def gamma(x):
            return x - xp.exp(x)

        normal = partial(log_normal, scale=1.0, xp=xp)
        pairs = sum(xp.logaddexp(f(theta[i] - 10), f(theta[i] + 10)) for i, f in enumerate([gamma, normal]))
        return pairs - np.log(4) + gamma(theta[2:skewed] - 10).sum() + normal(theta[skewed:] - 10).sum()

    def region(draws):
        return 2 * (draws[:, 0] > -5) + (draws[:, 1] > 0)

    return Problem(dim, log_likelihood, -dim * np.log(60), (-30.0, 30.0), region=region, weights=[0.25] * 4)


def funnel(dim: int) -> Problem:
    """Neal's funnel as a likelihood, under a wide prior. One region is its neck."""

    def log_likelihood(theta, xp):
        return log_normal(theta[1:], xp.exp(theta[0] / 2), xp).sum()

    def marginal(v):
        return stats.norm.pdf(v, 0, 3) * stats.norm.pdf(0, 0, np.sqrt(100 + np.exp(v))) ** (dim - 1)

    masses = np.array([integrate.quad(marginal, *ends, epsabs=0)[0] for ends in ((-30, -3), (-3, 30))])
    scales = np.array([3.0] + [10.0] * (dim - 1))
    return Problem(
        dim, log_likelihood, np.log(masses.sum()), None, scales, lambda t: t[:, 0] > -3, masses / masses.sum()
    )


def normals(centers: np.ndarray, widths: np.ndarray, masses: np.ndarray, half: float) -> Problem:
    """A sum of round normal densities, well inside a box of this half width."""
    dim = centers.shape[1]

    def terms(theta, xp):
        return np.log(masses) + log_normal(theta[..., None, :] - centers, widths[:, None], xp).sum(axis=-1)

    def log_likelihood(theta, xp):
        each = terms(theta, xp)
        return each.max() + xp.log(xp.exp(each - each.max()).sum())

    def region(draws):
        return terms(draws, np).argmax(axis=1)

    log_z = np.log(masses.sum()) - dim * np.log(2 * half)
    return Problem(dim, log_likelihood, log_z, (-half, half), region=region, weights=masses / masses.sum())


def spike_and_slab(dim: int) -> Problem:
    """Skilling's phase transition: a spike a tenth as wide as the slab holds 99% of the mass."""
    return normals(np.zeros((2, dim)), np.array([0.01, 0.1]), np.array([100.0, 1.0]), 0.5)


def scattered(dim: int, narrowest: float, widest: float) -> Problem:
    """Twenty modes whose masses fall as 1 / j, while their widths grow."""
    masses = 1 / np.arange(1, 21)
    centers = np.random.default_rng(1).uniform(-7, 7, (20, dim))
    return normals(centers, np.geomspace(narrowest, widest, 20), masses / masses.sum(), 10.0)


def regression(dim: int) -> Problem:
    rng = np.random.default_rng(dim)
    X = rng.normal(size=(1000, dim))
    y = X @ rng.normal(size=dim) + rng.normal(size=1000)
    log_z = stats.multivariate_normal.logpdf(y, cov=X @ X.T + np.eye(1000))
    return Problem(dim, lambda theta, xp: log_normal(y - X @ theta, 1.0, xp).sum(), log_z)


SMALL = {
    "eggbox": eggbox,
    "shells2": partial(shells, 2),
    "shells10": partial(shells, 10),
    "loggamma10": partial(log_gamma, 10),
    "loggamma30": partial(log_gamma, 30),
    "funnel10": partial(funnel, 10),
    "spike10": partial(spike_and_slab, 10),
    "spike20": partial(spike_and_slab, 20),
    "mixture5": partial(scattered, 5, 0.3, 0.3),
    "unequal10": partial(scattered, 10, 0.1, 0.7),
}
LARGE = {"regression100": partial(regression, 100), "regression500": partial(regression, 500)}
