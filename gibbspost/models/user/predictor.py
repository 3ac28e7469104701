"""The predictor of the user's `Model`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gibbspost.data import Rows
from gibbspost.models.base import Conditions, Draws, Predictor, Shapes, TargetParts, UsersCode, View
from gibbspost.models.losses.loss import Loss, function_name, loss_targets
from gibbspost.models.user import prior as user_prior
from gibbspost.models.user.batching import over_draws
from gibbspost.models.user.functions import (
    check_loss_shapes,
    precision,
    require_arguments,
    row_scores,
    tracing,
)
from gibbspost.models.user.networks import require_sampled_weights
from gibbspost.models.user.traced import UserModel

PROBE_ROWS = 16  # Saved files hold the scores on blocks of this size.
_OWN_PRIOR = "Each distribution in the prior draws from the density that its log_prob states."


@dataclass(frozen=True)
class UserPredictor(UsersCode):
    """The user's `Model`. `shapes` are the unconstrained shapes of its sample sites."""

    model: Any
    shapes: Shapes

    @property
    def site_shapes(self) -> Shapes:
        return self.shapes

    def in_numpyro_coordinates(self) -> "UserPredictor":
        """The same model, with each angle cut at ±π as NumPyro cuts it."""
        with precision(double=True):
            return replace(self, shapes=user_prior.check_prior(self.model.prior, rings=False))

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        with precision(double=True):
            sites = jax.vmap(
                lambda point: user_prior.from_coordinates(self.model.prior, self.shapes, point)[1]
            )
            return {name: np.asarray(values) for name, values in sites(jnp.asarray(z)).items()}

    def at(self, X: np.ndarray) -> View:
        def one(sites: dict[str, jax.Array]) -> Any:
            params = user_prior.from_sites(self.model.prior, self.shapes, sites)
            return row_scores(self.model.predict, params, jnp.asarray(X))

        def scores(draws: Draws) -> Any:
            with precision(double=True):
                return jax.tree.map(np.asarray, jax.vmap(one)(jax.tree.map(jnp.asarray, draws)))

        return View(scores)

    def log_priors(self, draws: Draws) -> Draws:
        one = partial(user_prior.site_log_densities, self.model.prior)
        return over_draws(one)({name: draws[name] for name in self.shapes})

    def target_parts(self, X: np.ndarray) -> TargetParts:
        traced = UserModel(self.model, tuple((name, tuple(shape)) for name, shape in self.shapes.items()))
        return TargetParts(traced, traced, {"X": X})

    def sample_sites(self) -> jax.Array:
        return user_prior.record_sites(self.model.prior)

    def conditions(self, X: np.ndarray) -> Conditions:
        return Conditions(assumptions=(_OWN_PRIOR,))

    @property
    def scoring_function(self) -> Any:
        return self.model.predict

    def probe(self, rows: Callable[[int], list[np.ndarray]], points: np.ndarray) -> np.ndarray:
        """The prior's log density and sites, and the scores."""
        with precision(double=True):
            density = jax.jit(jax.vmap(partial(user_prior.log_density, self.model.prior, self.shapes)))
            sites = self.draws(points, np.random.default_rng(0))
            parts = density(points), sites, self.at(np.concatenate(rows(PROBE_ROWS))).scores(sites)
            return np.concatenate([np.asarray(part, np.float64).ravel() for part in jax.tree.leaves(parts)])

    def with_placeholders(self, scoring: Callable[[str], Any], other: Callable[[str], Any]) -> Predictor:
        prior = other(function_name(self.model.prior))
        predict = scoring(function_name(self.model.predict))
        return self.with_model(replace(self.model, prior=prior, predict=predict))

    def with_model(self, model: Any) -> UsersCode:
        return replace(self, model=model)


def checked_predictor(model: Any, loss: Loss, data: Rows, outputs: int) -> UserPredictor:
    """The predictor of the user's model, once its prior and its shapes have passed. Nothing is compiled."""
    require_arguments(model.prior, 0, "the prior is called with no arguments")
    require_arguments(model.predict, 2, "predict is called as predict(params, X)")
    X = data.X
    y = loss_targets(loss, data.y)
    with precision(double=True), user_prior.alone():
        with tracing("the prior"):
            shapes = user_prior.check_prior(model.prior)
        point = np.zeros(sum(int(np.prod(shape)) for shape in shapes.values()))

        def predict(z: jax.Array, rows: jax.Array) -> Any:
            params = user_prior.from_coordinates(model.prior, shapes, z)[0]
            return user_prior.NoSites(model.predict)(params, rows if rows.size else None)

        for count in (len(X), 1):
            with tracing("predict"):
                scores = jax.eval_shape(predict, point, X[:count])
            expected = (count,) if outputs == 1 else (count, outputs)
            shape = getattr(scores, "shape", "no array")
            constant = X.shape[1] == 0 and shape in (expected[1:], (1, *expected[1:]))
            if loss.kind.name and shape != expected and not constant:
                raise ValueError(f"predict returned shape {shape}; the {loss} loss expects {expected}")
            check_loss_shapes(loss, scores, y[:count])

        def everything(prior: Callable[[], Any]) -> Any:
            z = jnp.asarray(point)
            params, sites = user_prior.from_coordinates(prior, shapes, z)
            scores = model.predict(params, jnp.asarray(X[:1]) if X.size else None)
            return scores, sites, user_prior.log_density(prior, shapes, z)

        require_sampled_weights(model.prior, everything)
    return UserPredictor(model, shapes)
