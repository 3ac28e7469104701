"""Whether a user's prior has a density that integrates to 1.

Annealing from the prior needs the density only up to a factor. A start from a fit weighs its points by the
density itself, so a factor would shift log Z and the certificate. No test on draws can rule out a small one,
and so only these distributions are trusted. The tests integrate each in the sampler's coordinates.
"""

from typing import Any

from numpyro import distributions as d

KNOWN = (
    d.Beta,
    d.Cauchy,
    d.Chi2,
    d.Dirichlet,
    d.Exponential,
    d.Gamma,
    d.Gumbel,
    d.HalfCauchy,
    d.HalfNormal,
    d.InverseGamma,
    d.Laplace,
    d.LKJCholesky,
    d.Logistic,
    d.LogNormal,
    d.MultivariateNormal,
    d.Normal,
    d.Pareto,
    d.StudentT,
    d.Uniform,
    d.Weibull,
)


def is_normalised(site: dict[str, Any]) -> bool:
    """A subclass, or an instance with methods of its own, may have any density."""
    fn = site["fn"]
    while not vars(fn).keys() & {"log_prob", "sample", "support"}:
        if type(fn) not in (d.ExpandedDistribution, d.Independent):
            return type(fn) in KNOWN
        fn = fn.base_dist
    return False
