"""The user's NumPyro prior, checked and put in unconstrained coordinates."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers, validation_enabled
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import potential_energy
from numpyro.primitives import Messenger

from gibbspost.models.predictors import unflatten

Shapes = dict[str, tuple[int, ...]]
_WHY = "Annealing starts from exact prior draws, which would not match the prior's density"
# NumPyro keeps one stack of handlers for all threads, and ours trace the user's functions at the same time.
_HANDLERS = threading.RLock()


@contextmanager
def alone() -> Iterator[None]:
    """Run the user's NumPyro code unseen by the caller's handlers, and by those of our other threads."""
    with _HANDLERS, handlers.block():
        yield


def _layers(distribution: Any) -> list[Any]:
    inner = getattr(distribution, "base_dist", None)
    return [distribution, *(_layers(inner) if isinstance(inner, distributions.Distribution) else [])]


def _fault(site: dict[str, Any]) -> str | None:
    """What makes this site unfit for a prior, if anything."""
    if site["type"] == "plate":
        size, subsample = site["args"]
        return None if subsample in (None, size) else "a subsampled plate"
    if site["type"] in ("param", "mutable"):
        return f"a {site['type']} site"
    if site["type"] == "prng_key":
        return "a source of random numbers outside any sample site"
    if site["type"] != "sample":
        return None
    layers = _layers(site["fn"])
    if any(isinstance(layer, distributions.Unit) for layer in layers):
        return "a factor"
    if site["is_observed"]:
        return "observed"
    if any(isinstance(layer, distributions.ImproperUniform) for layer in layers):
        return "improper"
    if any(isinstance(layer, distributions.MaskedDistribution) for layer in layers):
        return "masked"
    if site["scale"] is not None:
        return "scaled"
    if site["fn"].support.is_discrete or any(isinstance(layer, distributions.Delta) for layer in layers):
        return "discrete"
    if site["kwargs"].get("sample_shape"):
        return "drawn with sample_shape (use a plate or .expand)"
    try:
        biject_to(site["fn"].support)
    except NotImplementedError:
        return "on a support with no unconstrained form"
    return None


class _Refuse(Messenger):
    def process_message(self, msg: dict[str, Any]) -> None:
        if fault := _fault(msg):
            raise ValueError(
                f"the prior's site {msg.get('name')!r} is {fault}. {_WHY}: "
                "use only proper, continuous, unobserved sample sites"
            )


class NoSites(Messenger):
    """Refuses a sample site in `predict`, which no prior draw would cover."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            raise ValueError(f"predict has the site {msg['name']!r}; every sample site belongs in the prior")


def _latent(trace: dict[str, Any]) -> dict[str, Any]:
    return {name: site for name, site in sorted(trace.items()) if site["type"] == "sample"}


def _unconstrained(trace: dict[str, Any]) -> dict[str, jax.Array]:
    return {name: biject_to(site["fn"].support).inv(site["value"]) for name, site in _latent(trace).items()}


def check_prior(prior: Callable[[], Any]) -> Shapes:
    """The unconstrained shape of each site. Nothing is compiled."""

    def sites() -> dict[str, jax.Array]:
        with alone():
            return _unconstrained(handlers.trace(handlers.seed(_Refuse(prior), 0)).get_trace())

    shapes = {name: site.shape for name, site in jax.eval_shape(sites).items()}
    if not shapes:
        raise ValueError("the prior has no numpyro.sample site, so there is nothing to sample")
    return shapes


def record_sites(prior: Callable[[], Any]) -> jax.Array:
    """Run the prior under the caller's handlers, and return its sites as one unconstrained vector."""
    with _HANDLERS, handlers.trace() as trace:
        prior()
    return jnp.concatenate([jnp.ravel(value) for value in _unconstrained(trace).values()])


def log_density(prior: Callable[[], Any], shapes: Shapes, z: jax.Array) -> jax.Array:
    """The prior's log density at one unconstrained point, Jacobians included."""
    # Without validation, NumPyro can give a finite density to a point that the prior never draws.
    with alone(), validation_enabled():
        return -potential_energy(prior, (), {}, unflatten(z, shapes))


def _run(model: Callable[[], Any]) -> tuple[Any, dict[str, jax.Array]]:
    with alone(), handlers.trace() as trace:
        params = model()
    sites = {
        name: site["value"] for name, site in trace.items() if site["type"] in ("sample", "deterministic")
    }
    return sites if params is None else params, sites


def from_coordinates(
    prior: Callable[[], Any], shapes: Shapes, z: jax.Array
) -> tuple[Any, dict[str, jax.Array]]:
    """(what the prior returns, its named sites) at one unconstrained point."""
    free = unflatten(z, shapes)

    def constrain(site: dict[str, Any]) -> jax.Array | None:
        if site["type"] != "sample":
            return None
        return biject_to(site["fn"].support)(_this_step(site, free[site["name"]]))

    return _run(handlers.substitute(prior, substitute_fn=constrain))


def _this_step(site: dict[str, Any], value: jax.Array) -> jax.Array:
    """Inside NumPyro's `scan` a site has one value for each step."""
    step = site["infer"].get("_scan_current_index")
    return value if step is None else value[step]


def from_sites(prior: Callable[[], Any], shapes: Shapes, sites: dict[str, jax.Array]) -> Any:
    """What the prior returns when its sample sites take these values."""
    return _run(handlers.substitute(prior, data={name: sites[name] for name in shapes}))[0]


def check_draws(z: np.ndarray, shapes: Shapes) -> None:
    """Refuse prior draws that cannot follow the prior's density."""
    for name, values in unflatten(z, shapes).items():
        if len(values) > 1 and (values == values[0]).all():
            raise ValueError(f"the prior's site {name!r} never varies. {_WHY}: make it a constant instead")
        # NumPyro clips a draw that underflows, which piles up mass where the density has none.
        piled = any(((values == edge).sum(axis=0) > 1).any() for edge in (values.min(0), values.max(0)))
        if piled or not np.isfinite(values).all():
            raise ValueError(
                f"the prior's site {name!r} gave draws that are NaN or on the edge of its support. {_WHY}: "
                "check its parameters, or take a prior with less mass at the edge"
            )
