"""A start from a fit weighs points by the prior's density, which must therefore integrate to 1."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import gibbspost as gp
from gibbspost.models.user import normalised, prior
from gibbspost.models.user.functions import precision
from tests.exact import noisy_halfplane
from tests.sampling.support import problem_of


class Heavier(dist.Normal):
    def log_prob(self, value):
        return super().log_prob(value) + 0.01


def independent_sites():
    """Every coordinate is independent of the others, those of the broken stick and of LKJ too."""
    return [
        *(kind(2.0, 3.0) for kind in (dist.Beta, dist.Gamma, dist.InverseGamma, dist.Uniform, dist.Weibull)),
        *(kind(0.5, 2.0) for kind in (dist.Cauchy, dist.Gumbel, dist.Laplace, dist.Logistic, dist.LogNormal)),
        *(kind(2.0) for kind in (dist.Exponential, dist.HalfCauchy, dist.HalfNormal)),
        dist.Dirichlet(np.array([1.5, 2.0, 3.0])),
        dist.MultivariateNormal(np.ones(2), np.diag([0.5, 2.0])),
        dist.Chi2(3.0),
        dist.LKJCholesky(3, 2.0),
        dist.Pareto(2.0, 1.5),
        dist.StudentT(3.0, 1.0, 2.0),
        dist.Normal(1.0, 2.0),
    ]


def prior_of(make_sites):
    return lambda: [numpyro.sample(f"site{index}", site) for index, site in enumerate(make_sites())][-1]


def test_the_trusted_distributions_integrate_to_one_in_the_samplers_coordinates():
    assert set(map(type, independent_sites())) == set(normalised.KNOWN)
    model = gp.Model(prior_of(independent_sites), lambda w, X: w * X[:, 0])
    target = problem_of(noisy_halfplane(), model, gp.Loss("logistic")).target
    assert target.prior.is_normalised
    steps = np.linspace(-13, 13, 2001)  # Through sinh they reach far into a Cauchy's tails.
    lines = np.sinh(steps)[:, None] * np.eye(target.dim)[:, None]
    with precision(True):
        logs = np.asarray(jax.jit(target.log_prior)(lines.reshape(-1, target.dim))).reshape(target.dim, -1)
    at_zero = logs[0, len(steps) // 2]
    each = special.logsumexp(logs - at_zero, b=np.cosh(steps) * (steps[1] - steps[0]), axis=1)
    assert at_zero + each.sum() + target.prior.log_constant == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("kind", "trusted"), [(dist.Normal, True), (Heavier, False)])
def test_a_subclass_is_not_trusted(kind, trusted):
    assert prior.is_normalised(prior_of(lambda: [kind(0.0, 1.0).expand([2]).to_event(1)])) == trusted
