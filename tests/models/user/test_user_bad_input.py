"""Priors, scores and losses that cannot be sampled soundly are refused by name."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers

import gibbspost as gp
from gibbspost.models.user import prior as user_prior
from tests.exact import noisy_halfplane
from tests.sampling.support import tiny

DATA = noisy_halfplane()


def good_prior():
    return numpyro.sample("w", dist.Normal().expand([2]))


def linear(w, X):
    return X @ w


def normal():
    return numpyro.sample("bad", dist.Normal())


def subsampled():
    with numpyro.plate("bad", 10, subsample_size=3):
        numpyro.sample("inner", dist.Normal())


def with_site(site):
    def prior():
        site()
        return good_prior()

    return gp.Model(prior, linear)


@pytest.mark.parametrize(
    ("site", "fault"),
    [
        (lambda: numpyro.sample("bad", dist.ImproperUniform(dist.constraints.real, (), ())), "improper"),
        (lambda: numpyro.sample("bad", dist.Bernoulli(0.5).expand([3])), "discrete"),
        (lambda: numpyro.sample("bad", dist.Delta(1.0)), "discrete"),
        (lambda: numpyro.sample("bad", dist.Normal(), obs=1.0), "observed"),
        (handlers.condition(normal, {"bad": 1.0}), "observed"),
        (lambda: numpyro.factor("bad", -1.0), "a factor"),
        (handlers.scale(normal, 2.0), "scaled"),
        (handlers.mask(normal, False), "masked"),
        (lambda: numpyro.sample("bad", dist.Normal().mask(False).expand([2]).to_event()), "masked"),
        (subsampled, "a subsampled plate"),
        (lambda: numpyro.param("bad", 1.0), "a param site"),
        (lambda: numpyro.sample("bad", dist.Normal(), sample_shape=(2,)), "drawn with sample_shape"),
    ],
)
def test_an_unsound_site_is_refused_by_name(site, fault, compilations):
    with pytest.raises(ValueError, match=f"site 'bad' is {fault}"):
        tiny(DATA, model=with_site(site))
    assert compilations == []


@pytest.mark.parametrize(
    ("site", "fault"),
    [
        (handlers.substitute(normal, {"bad": 1.0}), "never varies"),
        (lambda: numpyro.sample("bad", dist.Gamma(0.001, 0.001)), "edge of its support"),
    ],
)
def test_a_site_whose_draws_do_not_follow_its_density_is_refused(site, fault):
    with pytest.raises(ValueError, match=f"site 'bad' .*{fault}"):
        tiny(DATA, model=with_site(site))


def binary(fn, **options):
    return gp.Loss(fn, task="binary", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": gp.Model(lambda: 1.0, linear)}, "no numpyro.sample site"),
        ({"model": gp.Model(good_prior, lambda w, X: X * w)}, r"shape \(48, 2\).*expects \(48,\)"),
        ({"model": gp.Model(good_prior, lambda w, X: (X @ w)[:, None])}, r"shape \(48, 1\).*expects \(48,\)"),
        ({"model": gp.Model(good_prior, lambda w, X: jnp.squeeze(X @ w))}, r"shape \(\).*expects \(1,\)"),
        ({"model": gp.Model(good_prior, lambda w, X: np.tanh(X @ w))}, "predict cannot be traced"),
        ({"loss": binary(lambda s, y: jnp.mean(s * y))}, r"loss returned shape \(\); expected \(48,\)"),
        ({"loss": binary(lambda s, y: s[:, None] * y)}, r"shape \(48, 48\); expected \(48,\)"),
        ({"loss": binary(lambda s, y: s if s[0] > 0 else y)}, "the loss cannot be traced"),
        ({"loss": binary(jnp.multiply, steer=lambda s, y: s.sum())}, "steer returned shape"),
        ({"model": gp.Model(lambda X: good_prior(), linear)}, "prior.* no arguments"),
        ({"model": gp.Model(good_prior, lambda w: w)}, r"predict\(params, X\)"),
        ({"model": gp.Model(good_prior, lambda w, X: X @ w + normal())}, "predict has the site 'bad'"),
        ({"loss": binary(lambda s: s)}, r"fn\(scores, y\)"),
    ],
)
def test_bad_functions_are_refused_before_any_compilation(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        tiny(DATA, **options)
    assert compilations == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gp.Loss(jnp.multiply), "'regression', 'binary', 'multiclass'"),
        (lambda: gp.Loss("hinge", task="regression"), "task for the hinge loss"),
        (lambda: gp.Loss(3, task="binary"), "a function"),
        (lambda: gp.Loss("hinge", value_range=(1, 1)), "low < high"),
        (lambda: gp.Loss("hinge", value_range=(0, np.inf)), "finite"),
        (lambda: gp.Loss("hinge", value_range=2), "a pair"),
        (lambda: gp.Loss("zero_one", value_range=(0, 0.5)), "its own range"),
        (lambda: gp.Loss("hinge", steer=1), "steer must be"),
        (lambda: gp.Loss.quantile(1), "tau"),
        (lambda: gp.Model(good_prior, None), "two functions"),
        (lambda: gp.MLP(0), "hidden"),
    ],
)
def test_bad_descriptions(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_threads_do_not_share_numpyros_handlers():
    inside = []
    crowded = []
    arrived = threading.Event()

    def prior():
        inside.append(1)
        if len(inside) > 1:
            crowded.append(1)
            arrived.set()
        arrived.wait(0.2)  # Gives the other thread the time to barge in.
        inside.pop()
        return good_prior()

    def trace(function):
        return jax.eval_shape(lambda z: function(prior, {"w": (2,)}, z), np.zeros(2))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trace, [user_prior.log_density, user_prior.from_coordinates]))
    assert not crowded
