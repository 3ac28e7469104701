"""Flax and Equinox networks as priors. One linear layer has a Gaussian posterior under the squared loss."""

from contextlib import suppress

import equinox as eqx
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from numpyro.contrib import module
from numpyro.handlers import scope

import gibbspost as gp
from tests.models.user.test_closed_forms import X, assert_gaussian, gaussian_posterior, y
from tests.sampling.support import LIMIT, thorough, tiny, z_misfit

EQX = eqx.nn.Linear(2, 1, key=jax.random.key(0))
# For each library: the helper given a prior, and the name of the layer's slopes.
HELPERS = {
    "flax": (
        lambda prior: module.random_flax_module("net", linen.Dense(1), prior, input_shape=(2,)),
        "kernel",
    ),
    "eqx": (lambda prior: module.random_eqx_module("net", EQX, prior), "weight"),
}
# NNX reads JAX's private names, so it may not import beside the newest JAX. Its test is then skipped.
with suppress(ImportError):
    from flax import nnx

    NNX = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
    HELPERS["nnx"] = (lambda prior: module.random_nnx_module("net", NNX, prior), "kernel")


def predict(net, X):
    return jax.vmap(net)(X)[:, 0]


def layers(scale):
    """The sum of one layer from each library, on powers of the rows. It is linear, and is compiled once."""

    def prior():
        return [scope(helper, library)(dist.Normal(0, scale)) for library, (helper, _) in HELPERS.items()]

    return gp.Model(prior, lambda nets, X: sum(predict(net, X**k) for k, net in enumerate(nets, 1)))


def test_linear_layers_match_their_closed_form_and_survive_a_file(tmp_path):
    design = np.column_stack([part for k in range(len(HELPERS)) for part in (X ** (k + 1), np.ones(len(X)))])
    post = thorough((X, y), 0.1, model=layers(1.0), loss="squared", draws=100)
    names = [f"{library}/net/{part}" for library, (_, slopes) in HELPERS.items() for part in (slopes, "bias")]
    w = np.concatenate([post.draws[name].reshape(24, 100, -1) for name in names], axis=-1)
    mean, covariance, log_z = gaussian_posterior(design, y, 0.1)
    assert_gaussian(w, mean, covariance)
    without_a_layer = gaussian_posterior(design[:, 3:], y, 0.1)[2]
    assert z_misfit(post, log_z) < LIMIT < z_misfit(post, without_a_layer)
    np.testing.assert_allclose(post.predict(X), design @ w.mean(axis=(0, 1)))
    assert len(post.summary()) == 3 * len(HELPERS)

    post.save(path := tmp_path / "net.nc")
    np.testing.assert_array_equal(gp.load(path, model=layers(1.0)).predict(X), post.predict(X))
    with pytest.raises(ValueError, match="does not reproduce"):
        gp.load(path, model=layers(2.0))


@pytest.mark.parametrize("library", ["flax", "eqx", "nnx"])
def test_a_weight_with_no_prior_is_refused_by_name(library, compilations):
    if library not in HELPERS:
        pytest.skip("flax.nnx does not import beside this JAX")
    helper, slopes = HELPERS[library]
    model = gp.Model(lambda: helper({slopes: dist.Normal()}), predict)
    with pytest.raises(ValueError, match=r"'net\$params' is a param site .* no prior: bias\."):
        tiny((X, y), model=model, loss="squared")
    assert compilations == []


def plain_network():
    scale = numpyro.sample("scale", dist.Normal())
    net = module.eqx_module("net", EQX)
    return lambda row: scale * net(row)


def centred_on_initial_weights():
    start = module.flax_module("start", linen.Dense(1), X).args[0]["kernel"]
    w = numpyro.sample("w", dist.Normal(start).to_event())
    return lambda row: row @ w


def with_batch_statistics():
    net = linen.Sequential([linen.BatchNorm(use_running_average=False), linen.Dense(1)])
    return module.random_flax_module("net", net, dist.Normal(), X, mutable=["batch_stats"])


def with_a_key_of_its_own():
    net = HELPERS["flax"][0](dist.Normal())
    noise = jax.random.normal(numpyro.prng_key())
    return lambda row: net(row) + noise


def with_a_param():
    net = HELPERS["eqx"][0](dist.Normal())
    shift = numpyro.param("shift", 1.0)
    return lambda row: net(row) + shift


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (plain_network, "no prior: weight, bias"),
        (lambda: module.eqx_module("net", EQX), "no numpyro.sample site.*random_eqx_module"),
        (centred_on_initial_weights, r"'start\$params' .* no prior: kernel"),
        (with_batch_statistics, "'net' has a mutable state"),
        (with_a_key_of_its_own, "random numbers outside any sample site"),
        (with_a_param, "'shift' is a param site"),
    ],
)
def test_whatever_is_not_sampled_stays_refused(prior, cause):
    with pytest.raises(ValueError, match=cause):
        tiny((X, y), model=gp.Model(prior, predict), loss="squared")
