"""The sites of a whole NumPyro model. The latent ones are a prior, and the observed ones give the energy."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numpyro import distributions, handlers, validation_enabled
from numpyro.primitives import Messenger

from gibbspost.models.user import prior as user_prior
from gibbspost.models.user.coordinates import Site
from gibbspost.models.user.networks import InitialWeights

Trace = dict[str, Site]


class PlainLatents(Messenger):
    """Gives a latent site a form that a prior may have, where that changes no posterior."""

    def process_message(self, msg: Site) -> None:
        if not user_prior.is_latent(msg):
            return
        fn = msg["fn"]
        # `obs_mask` adds this site, whose masked entries nothing reads. So they may follow its density too.
        if msg["name"].endswith("_unobserved"):
            while isinstance(fn, distributions.MaskedDistribution | distributions.ExpandedDistribution):
                fn = fn.base_dist
            fn = fn.expand(msg["fn"].batch_shape)
        msg["fn"] = fn.expand_by(shape) if (shape := msg["kwargs"].get("sample_shape")) else fn
        msg["kwargs"]["sample_shape"] = ()


class HideObserved(Messenger):
    """What is left for the handlers outside it is the model's prior."""

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["is_observed"]:
            msg["stop"] = True


def trace_of(model: Callable[[], Any]) -> Trace:
    """With validation on, so that a value outside a support has no density."""
    with user_prior.alone(), validation_enabled(), handlers.trace() as trace:
        InitialWeights(model)()
    return dict(trace)


def observed(trace: Trace) -> Trace:
    """The observed sites and the factors."""
    return {name: site for name, site in trace.items() if site["type"] == "sample" and site["is_observed"]}


def is_factor(site: Site) -> bool:
    return any(isinstance(layer, distributions.Unit) for layer in user_prior.layers(site["fn"]))


def log_densities(site: Site) -> jax.Array:
    """One for each entry of the site's batch, scaled and masked as NumPyro would."""
    with validation_enabled():
        values = site["fn"].log_prob(site["value"])
    return jnp.asarray(values if site["scale"] is None else site["scale"] * values, float)


def mask_of(site: Site) -> jax.Array:
    """Which of `log_densities` count."""
    fn = site["fn"]
    kept = jnp.ones(jnp.shape(log_densities(site)), bool)
    while isinstance(fn, distributions.MaskedDistribution | distributions.ExpandedDistribution):
        kept &= vars(fn).get("_mask", True)
        fn = fn.base_dist
    return kept


def values_of(site: Site) -> jax.Array:
    """What was observed, broadcast to the shape of a draw."""
    return jnp.broadcast_to(site["value"], jnp.shape(log_densities(site)) + site["fn"].event_shape)


def replicate(site: Site, key: jax.Array) -> jax.Array:
    """A fresh draw in place of what was observed."""
    return site["fn"].expand(jnp.shape(log_densities(site))).sample(key)
