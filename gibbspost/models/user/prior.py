"""The user's NumPyro prior, checked and put in unconstrained coordinates."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions, handlers, validation_enabled
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

from gibbspost.models.base import Shapes, unflatten
from gibbspost.models.user import coordinates, normalised
from gibbspost.models.user.networks import InitialWeights
from gibbspost.models.user.prior_draws import Misfit

_WHY = "Annealing starts from exact prior draws, which would not match the prior's density"
_AS_FUNCTION = (
    "in a Model the data enter through the loss alone. To keep your likelihood, pass the NumPyro function "
    'itself, as in gibbspost.sample({"x": x, "y": y}, model=function)'
)
_DENSITY = "<gibbspost log density> "
# NumPyro keeps one stack of handlers for all threads, and ours trace the user's functions at the same time.
_HANDLERS = threading.RLock()


@contextmanager
def alone() -> Iterator[None]:
    """Run the user's NumPyro code unseen by the caller's handlers, and by those of our other threads."""
    with _HANDLERS, handlers.block():
        yield


def layers(distribution: Any) -> list[Any]:
    """A distribution, and all that it is made of."""
    held = getattr(distribution, "__dict__", {})
    inner = [
        held.get("base_dist"),
        held.get("_component_distribution"),
        *held.get("_component_distributions", ()),
    ]
    parts = [part for part in inner if isinstance(part, distributions.Distribution)]
    return [distribution, *(layer for part in parts for layer in layers(part))]


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _fault(site: dict[str, Any]) -> tuple[str, str] | None:
    """(what makes this site unfit for a prior, the remedy), if anything does."""
    if site["type"] == "plate":
        size, subsample = site["args"]
        return None if subsample in (None, size) else ("a subsampled plate", "leave out subsample_size")
    if site["type"] in ("param", "mutable"):
        return f"a {site['type']} site", "give it a prior with numpyro.sample, or make it a constant"
    if site["type"] == "prng_key":
        return "a source of random numbers outside any sample site", "draw them with numpyro.sample"
    if site["type"] != "sample":
        return None

    def has(kind: type) -> bool:
        return any(isinstance(layer, kind) for layer in layers(site["fn"]))

    if site["is_observed"]:
        return "a factor" if has(distributions.Unit) else "observed", _AS_FUNCTION
    if has(distributions.ImproperUniform):
        return "improper", "give it a wide proper prior, without which there is no evidence either"
    if has(distributions.MaskedDistribution):
        return "masked", "that leaves it no proper prior, so mask only observed sites, or use obs_mask="
    if site["scale"] is not None:
        return "scaled", "scale only observed sites"
    if site["fn"].support.is_discrete or has(distributions.Delta):
        return "discrete, or has a point mass", "sum it out, as MixtureSameFamily does, or make it a constant"
    if site["kwargs"].get("sample_shape"):
        return "drawn with sample_shape", "use a plate or .expand"
    try:
        biject_to(site["fn"].support)
    except NotImplementedError:
        return "on a support with no unconstrained form", "sample a free vector, and transform that"
    return None


class _Refuse(Messenger):
    def process_message(self, msg: dict[str, Any]) -> None:
        if fault := _fault(msg):
            raise ValueError(f"the prior's site {msg.get('name')!r} is {fault[0]}. {_WHY}: {fault[1]}")


class NoSites(Messenger):
    """Refuses a sample site in `predict`, which no prior draw would cover."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            raise ValueError(f"predict has the site {msg['name']!r}; every sample site belongs in the prior")


def _latent(trace: dict[str, Any]) -> dict[str, Any]:
    return {name: site for name, site in sorted(trace.items()) if site["type"] == "sample"}


def _abstractly(prior: Callable[[], Any], look: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """What `look` says of each sample site. It may use shapes but no values, and nothing is compiled."""
    seen = {}

    def run() -> None:
        with alone():
            trace = handlers.trace(handlers.seed(_Refuse(InitialWeights(prior)), 0)).get_trace()
            seen.update({name: look(site) for name, site in _latent(trace).items()})

    jax.eval_shape(run)
    return seen


def check_prior(prior: Callable[[], Any], *, rings: bool = True) -> Shapes:
    """The shape of each site's coordinates. Without `rings`, angles have NumPyro's coordinates too."""

    def shape(site: dict[str, Any]) -> tuple[int, ...]:
        return jnp.shape(coordinates.of_value(site)) + ((2,) if rings and coordinates.is_angle(site) else ())

    shapes = _abstractly(prior, shape)
    if not shapes:
        raise ValueError(
            "the prior has no numpyro.sample site, so there is nothing to sample. A network's weights get "
            "theirs from random_flax_module, random_nnx_module or random_eqx_module"
        )
    return shapes


def is_normalised(prior: Callable[[], Any]) -> bool:
    return all(_abstractly(prior, normalised.is_normalised).values())


def record_sites(prior: Callable[[], Any]) -> jax.Array:
    """Run the prior under the caller's handlers, and return its sites in NumPyro's coordinates."""
    with _HANDLERS, handlers.trace() as trace:
        InitialWeights(prior)()
    return jnp.concatenate([jnp.ravel(coordinates.of_value(site)) for site in _latent(trace).values()])


def draw(prior: Callable[[], Any], shapes: Shapes, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One exact draw of the coordinates, and for each site whether it left the domain of a transform."""
    with alone(), handlers.trace() as trace:
        handlers.seed(InitialWeights(prior), key)()
    parts = []
    for index, (name, site) in enumerate(_latent(trace).items()):
        part = coordinates.of_value(site)
        if len(shapes[name]) > jnp.ndim(part):
            # The sites' keys come from `split(key)`, which equals `fold_in` of 0 and 1.
            part = coordinates.on_ring(site["value"], jax.random.fold_in(key, 2 + index))
        parts.append(jnp.ravel(part))
    return jnp.concatenate(parts), jnp.stack([coordinates.left_domain(s) for s in _latent(trace).values()])


def log_density(prior: Callable[[], Any], shapes: Shapes, z: jax.Array) -> jax.Array:
    """The prior's log density at one unconstrained point, Jacobians included."""
    free = unflatten(z, shapes)

    def weigh(site: dict[str, Any]) -> jax.Array | None:
        if not is_latent(site):
            return None
        own = _this_step(site, free[site["name"]])
        value = coordinates.to_value(site, own)
        try:
            density = coordinates.log_density(site, own, value)
        except NotImplementedError:
            raise ValueError(
                f"the prior's site {site['name']!r} has no density, as when a transform is not one-to-one. "
                "Sample the base distribution, and transform it in numpyro.deterministic"
            ) from None
        # Inside NumPyro's `scan`, only a recorded site carries a value out of the loop.
        numpyro.deterministic(_DENSITY + site["name"], density)
        return value

    # Without validation, NumPyro can give a finite density to a point that the prior never draws.
    with _HANDLERS, validation_enabled():
        sites = _run(handlers.substitute(prior, substitute_fn=weigh))[1]
    # The user's `scope` handlers put a prefix on these names.
    return sum((value.sum() for name, value in sites.items() if _DENSITY in name), jnp.zeros(()))


def _run(model: Callable[[], Any]) -> tuple[Any, dict[str, jax.Array]]:
    with alone(), handlers.trace() as trace:
        params = InitialWeights(model)()
    sites = {
        name: site["value"] for name, site in trace.items() if site["type"] in ("sample", "deterministic")
    }
    return sites if params is None else params, sites


def from_coordinates(
    prior: Callable[[], Any], shapes: Shapes, z: jax.Array
) -> tuple[Any, dict[str, jax.Array]]:
    """(what the prior returns, its named sites) at one unconstrained point."""
    return _run(at_coordinates(prior, shapes, z))


def at_coordinates(model: Callable[[], Any], shapes: Shapes, z: jax.Array) -> Callable[[], Any]:
    """The model with its latent sites fixed at one unconstrained point."""
    free = unflatten(z, shapes)

    def constrain(site: dict[str, Any]) -> jax.Array | None:
        if not is_latent(site):
            return None
        return coordinates.to_value(site, _this_step(site, free[site["name"]]))

    return handlers.substitute(model, substitute_fn=constrain)


def _this_step(site: dict[str, Any], value: jax.Array) -> jax.Array:
    """Inside NumPyro's `scan` a site has one value for each step."""
    step = site["infer"].get("_scan_current_index")
    return value if step is None else value[step]


def from_sites(prior: Callable[[], Any], shapes: Shapes, sites: dict[str, jax.Array]) -> Any:
    """What the prior returns when its sample sites take these values."""
    return _run(handlers.substitute(prior, data={name: sites[name] for name in shapes}))[0]


def site_log_densities(prior: Callable[[], Any], sites: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """The log density of each sample site at these values, with no Jacobian."""
    with alone(), handlers.trace() as trace:
        InitialWeights(handlers.substitute(prior, data=sites))()
    return {name: jnp.sum(site["fn"].log_prob(site["value"])) for name, site in _latent(trace).items()}


@contextmanager
def explaining_misfits(prior: Callable[[], Any]) -> Iterator[None]:
    """Turn a `Misfit` into a refusal with the likely remedy."""
    try:
        yield
    except Misfit as misfit:
        name, fault = misfit.args
        remedy = _abstractly(prior, _remedy)[name]
        raise ValueError(f"the prior's site {name!r} {fault}. {_WHY}: {remedy}") from None


def _remedy(site: dict[str, Any]) -> str:
    if any(isinstance(layer, distributions.MixtureGeneral) for layer in layers(site["fn"])):
        return (
            "a mixture takes the support of its first part, so if its parts have different supports, give "
            "MixtureGeneral a support= that covers them all, such as constraints.interval(low, high)"
        )
    return (
        "check its parameters and those of the sites that depend on it. The usual causes are censoring, a "
        "transform that is not one-to-one, a fixed value, and so much mass at the edge that draws underflow"
    )
