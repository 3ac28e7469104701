"""A plain NumPyro function as a predictor. The sampler sees a prior, and one row whose loss is the energy."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal
from numpyro import handlers

from gibbspost.models.base import Draws, Predictor, Shapes, TargetParts, UsersCode
from gibbspost.models.losses.loss import function_name
from gibbspost.models.user import prior as user_prior
from gibbspost.models.user import sites
from gibbspost.models.user.arguments import Arguments, hash_of
from gibbspost.models.user.batching import over_draws
from gibbspost.models.user.functions import precision, tracing
from gibbspost.models.user.networks import require_sampled_weights
from gibbspost.models.user.traced import UserModel

NEEDS_ARGUMENTS = (
    "this needs the model's data, and the result was saved without it. Give it back with "
    "gibbspost.load(path, model=..., data=...), or save it with include_rows=True"
)


class Parts(NamedTuple):
    """A function with its arguments bound: the `whole` model, and its `prior`."""

    whole: Callable[[], Any]
    prior: Callable[[], Any]

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Arguments) -> "Parts":
        call = arguments.bound_to(function)
        # A handler keeps state while it runs, so each call gets its own.
        return cls(lambda: sites.PlainLatents(call)(), lambda: sites.HideObserved(sites.PlainLatents(call))())

    def at_point(self, shapes: Shapes, z: Array) -> sites.Trace:
        return sites.trace_of(user_prior.at_coordinates(self.whole, shapes, z))

    def at_draw(self, latent: dict[str, Array], key: Array) -> sites.Trace:
        """Sites that the draw lacks are drawn with the key."""
        return sites.trace_of(handlers.substitute(handlers.seed(self.whole, key), data=latent))


@dataclass(frozen=True)
class TracedFunction(UserModel):
    """Its `model` is the function's `Parts`. Its one score is minus the log likelihood."""

    observations: int = field(default=1, compare=False)

    def __call__(self, z: Array, rows: dict[str, Array]) -> Array:
        energy = -sum(jax.vmap(self.log_likelihoods)(z).values(), jnp.zeros(len(z)))
        # As in NumPyro, a point where the density is NaN is a point without density.
        energy = jnp.where(jnp.isfinite(energy), energy, jnp.inf)
        return jnp.broadcast_to(energy[:, None, None], (len(z), rows["y"].shape[-1], 1))

    def log_likelihoods(self, point: Array) -> dict[str, Array]:
        trace = sites.observed(self.model.at_point(dict(self.sites), point))
        return {name: sites.log_densities(site).sum() for name, site in trace.items()}

    def check_draws(self) -> None:
        """No certificate rests on these draws, so the distributions that we know are spared the long test."""
        if not self.is_normalised:
            super().check_draws()


@dataclass(frozen=True, eq=False)
class FunctionPredictor(UsersCode):
    """A NumPyro function with its data.

    Attributes:
        shapes: The unconstrained shapes of its latent sites.
        observations: How many scalars it observes. A factor counts only if it has several entries.
        revealing: The deterministic sites that may show the data.
        observed_hash: That of the observed values, or None if factors or latent sites make them.
        arrays_hash: That of the arrays among the arguments.
        arguments: None in a result that was loaded without them.
        answers: What `probe` gave when the result was saved.
    """

    function: Any
    shapes: Shapes
    observations: int
    revealing: tuple[str, ...]
    observed_hash: str | None
    arrays_hash: str
    arguments: Arguments | None
    answers: np.ndarray | None = None

    @property
    def site_shapes(self) -> Shapes:
        return self.shapes

    @property
    def parts(self) -> Parts:
        if self.arguments is None:
            raise ValueError(NEEDS_ARGUMENTS)
        return Parts.of(self.function, self.arguments)

    def target_parts(self, X: np.ndarray) -> TargetParts:
        shapes = tuple((name, tuple(shape)) for name, shape in self.shapes.items())
        traced = TracedFunction(self.parts, shapes, observations=max(self.observations, 1))
        return TargetParts(traced, traced, {})

    @cached_property
    def _naming(self) -> Callable[[np.ndarray], Draws]:
        prior = self.parts.prior
        return over_draws(lambda point: user_prior.from_coordinates(prior, self.shapes, point)[1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_naming"}

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        """The latent sites, and then the deterministic ones."""
        named = self._naming(z)
        return {name: named[name] for name in self.shapes} | named

    def sampled_sites(self, draws: Draws) -> Draws:
        return {name: draws[name] for name in self.shapes}

    def at(self, X: np.ndarray) -> NoReturn:
        raise ValueError("a NumPyro function gives no scores of rows. Use a Posterior's predict(dict)")

    def log_priors(self, draws: Draws) -> Draws:
        return over_draws(partial(user_prior.site_log_densities, self.parts.prior))(self.sampled_sites(draws))

    def deterministic(self, draws: Draws) -> Draws:
        """The deterministic sites of n draws."""
        parts = self.parts

        def one(latent: dict[str, Array]) -> dict[str, Array]:
            trace = parts.at_draw(latent, jax.random.key(0))
            return {name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"}

        return over_draws(one)(self.sampled_sites(draws))

    def predictive(self, draws: Draws, arguments: Arguments, rng: np.random.Generator) -> Draws:
        """For each of n draws: its deterministic sites, and a fresh draw of each site that it lacks."""
        parts = Parts.of(self.function, arguments)

        def one(latent: dict[str, Array], keys: Array) -> dict[str, Array]:
            key, other = jax.random.split(jax.random.wrap_key_data(keys, impl="threefry2x32"))
            trace = parts.at_draw(latent, key)
            _require_same_sites(trace, latent)
            kinds = ("sample", "deterministic")
            found = {
                name: site for name, site in trace.items() if site["type"] in kinds and name not in latent
            }
            values = {name: site["value"] for name, site in found.items() if not site.get("is_observed")}
            for index, (name, site) in enumerate(sites.observed(found).items()):
                if not sites.is_factor(site):
                    values[name] = sites.replicate(site, jax.random.fold_in(other, index))
            return values

        latent = self.sampled_sites(draws)
        keys = rng.integers(2**32, size=(len(next(iter(latent.values()))), 2), dtype=np.uint32)
        with tracing("the model"):
            return over_draws(one)(latent, keys)

    def log_likelihoods(self, draws: Draws) -> Draws:
        """For each observed site and factor, each of n draws' log density of each entry."""
        parts = self.parts

        def one(latent: dict[str, Array]) -> dict[str, Array]:
            trace = sites.observed(parts.at_draw(latent, jax.random.key(0)))
            return {name: sites.log_densities(site) for name, site in trace.items()}

        return over_draws(one)(self.sampled_sites(draws))

    def observed(self) -> tuple[Draws, Draws]:
        """(each observed site's values, which entries of it or of a factor are not masked)."""
        return _observed(self.parts, self.shapes)

    @property
    def scoring_function(self) -> Any:
        return self.function

    def probe(self, rows: Callable[[int], list[np.ndarray]], points: np.ndarray) -> np.ndarray:
        """The prior's log density and each site's log likelihood, on its own data."""
        traced = self.target_parts(points)[0]
        assert isinstance(traced, TracedFunction)
        found = over_draws(lambda z: (traced.log_density(z[None])[0], traced.log_likelihoods(z)))(points)
        return np.concatenate(jax.tree.leaves(found))

    def with_placeholders(self, scoring: Callable[[str], Any], other: Callable[[str], Any]) -> Predictor:
        return self.with_model(scoring(function_name(self.function)))

    def with_model(self, model: Any) -> "FunctionPredictor":
        return replace(self, function=model)


def _require_same_sites(trace: sites.Trace, latent: dict[str, Array]) -> None:
    for name, value in latent.items():
        if name not in trace or trace[name]["type"] != "sample":
            raise ValueError(f"with these arguments the model lacks the site {name!r}, which the draws have")
        if (shape := trace[name]["fn"].shape()) != value.shape and math.prod(shape) != value.size:
            raise ValueError(
                f"with these arguments the site {name!r} has shape {shape}, and its draws {value.shape}. "
                "Give its plate the size that it had in training, as an argument of its own"
            )


def _observed(parts: Parts, shapes: Shapes) -> tuple[Draws, Draws]:
    def look(z: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        trace = sites.observed(parts.at_point(shapes, z))
        values = {name: sites.values_of(site) for name, site in trace.items() if not sites.is_factor(site)}
        return values, {name: sites.mask_of(site) for name, site in trace.items()}

    with precision(double=True), warnings.catch_warnings(action="ignore"):
        return jax.device_get(jax.jit(look)(_origin(shapes)))


def _origin(shapes: Shapes) -> np.ndarray:
    return np.zeros(sum(math.prod(shape) for shape in shapes.values()))


def _sources(parts: Parts, shapes: Shapes) -> tuple[set[str], set[str]]:
    """(the deterministic sites that read a constant array, the observed ones whose values read a latent).

    The data reaches the traced program as such constants. A loop counts as reading all that it is given.
    """

    def values(z: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        trace = parts.at_point(shapes, z)
        derived = {name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"}
        return derived, {name: site["value"] for name, site in sites.observed(trace).items()}

    with warnings.catch_warnings(action="ignore"):
        closed, outputs = jax.make_jaxpr(values, return_shape=True)(_origin(shapes))
    program = closed.jaxpr
    reads = {variable: {"data"} for variable in program.constvars} | {program.invars[-1]: {"latent"}}

    def read_by(variable: Any) -> set[str]:
        if isinstance(variable, Literal):
            return {"data"} if np.ndim(variable.val) else set()
        return reads.get(variable, {"data"})

    for step in program.eqns:
        reads |= dict.fromkeys(step.outvars, set().union(*map(read_by, step.invars)))
    derived, seen = jax.tree.unflatten(jax.tree.structure(outputs), list(map(read_by, program.outvars)))
    return {k for k in derived if "data" in derived[k]}, {k for k in seen if "latent" in seen[k]}


def checked_function(function: Callable[..., Any], arguments: Arguments) -> FunctionPredictor:
    """The predictor, once the function's sites have passed."""
    parts = Parts.of(function, arguments)
    with precision(double=True), user_prior.alone(), tracing("the model"):
        shapes = user_prior.check_prior(parts.prior)
        require_sampled_weights(parts.whole, partial(_log_likelihoods, shapes))
        revealing, varying = _sources(parts, shapes)
        values, masks = _observed(parts, shapes)
    if not masks:
        raise ValueError(
            f"the model {function_name(function)} observes nothing with the data's keys "
            f"{list(arguments.values)}. Pass the argument that it gives to obs=, or add a numpyro.factor"
        )
    counted = {name: own[masks[name]] for name, own in values.items()}
    for name in counted.keys() - varying:
        if np.isnan(counted[name]).any():
            raise ValueError(
                f"the model's site {name!r} observes NaN. Leave those values out, or hide them with "
                "obs_mask= or numpyro.handlers.mask"
            )
    in_factors = sum(int(mask.sum()) for name, mask in masks.items() if name not in values and mask.size > 1)
    observations = sum(own.size for own in counted.values()) or in_factors
    # The same values may be split among sites in any way, or have passed through float32.
    flat = np.sort(np.concatenate([np.zeros(0), *(own.ravel() for own in counted.values())]))
    is_known = bool(values) and not varying and not in_factors
    return FunctionPredictor(
        function,
        shapes,
        observations,
        tuple(sorted(revealing)),
        hash_of([flat.astype(np.float32)]) if is_known else None,
        arguments.fingerprint_of_arrays,
        arguments,
    )


def _log_likelihoods(shapes: Shapes, whole: Callable[[], Any]) -> list[Array]:
    trace = sites.trace_of(user_prior.at_coordinates(whole, shapes, jnp.asarray(_origin(shapes))))
    return [sites.log_densities(site) for site in sites.observed(trace).values()]
