"""The user's `Model` as the sampler sees it: a prior and a scorer on unconstrained points."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from gibbspost.models.user import functions as user_functions
from gibbspost.models.user import prior as user_prior
from gibbspost.models.user import prior_draws
from gibbspost.models.user.behaviour import behaviour, behaviour_if_differentiable

# Draws are made in batches of one size, since their code is slow to compile.
_DRAW_BATCH = 64
_DENSITY_BATCH = 512


@dataclass(frozen=True)
class UserModel:
    """The prior and the scores of the user's `Model`. Two are equal if their priors compute the same."""

    model: Any = field(compare=False)
    sites: tuple[tuple[str, tuple[int, ...]], ...]
    behaviour: Hashable = None
    log_constant: ClassVar[float] = 0.0  # What `log_density` leaves out, if the prior is normalised.

    @property
    def dim(self) -> int:
        return sum(math.prod(shape) for _, shape in self.sites)

    @cached_property
    def is_normalised(self) -> bool:
        """Whether the density is known to integrate to 1."""
        return user_prior.is_normalised(self.model.prior)

    def with_behaviour(self) -> "UserModel":
        point = np.zeros((1, self.dim))
        keys = np.zeros((1, 2), np.uint32)
        values = behaviour(lambda z, keys: (self.log_density(z), self.from_keys(keys)), point, keys)
        slope = behaviour_if_differentiable(jax.grad(lambda z: self.log_density(z)[0]), point)
        return replace(self, behaviour=(values, slope))

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        z = _draw(self, rng, n)[0]
        with user_prior.explaining_misfits(self.model.prior):
            prior_draws.check_edges(z, dict(self.sites))
        return z

    def check_draws(self) -> None:
        """Refuse a prior whose draws do not follow its density. The verdict depends on no seed or data."""
        with user_prior.explaining_misfits(self.model.prior):
            _check_draws(self)

    def log_density(self, z: Array) -> Array:
        return jax.vmap(partial(user_prior.log_density, self.model.prior, dict(self.sites)))(z)

    def __call__(self, z: Array, rows: dict[str, Array]) -> Any:
        def one(point: Array) -> Any:
            return user_functions.row_scores(self.model.predict, self._params(point), rows["X"].T)

        return jax.vmap(one)(z)

    def score_shapes(self, point: Array, rows: dict[str, Array]) -> Any:
        """The shapes that `predict` gives for all these rows in one call."""
        with user_prior.alone():
            return jax.eval_shape(
                lambda z, X: self.model.predict(self._params(z), X if X.size else None), point, rows["X"].T
            )

    def _params(self, point: Array) -> Any:
        return user_prior.from_coordinates(self.model.prior, dict(self.sites), point)[0]

    def from_keys(self, keys: Array) -> tuple[Array, Array]:
        one = partial(user_prior.draw, self.model.prior, dict(self.sites))
        return jax.vmap(lambda key: one(jax.random.wrap_key_data(key, impl="threefry2x32")))(keys)


_from_keys = jax.jit(UserModel.from_keys, static_argnums=0)
_log_density = jax.jit(UserModel.log_density, static_argnums=0)


def _draw(user: UserModel, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    keys = np.resize(
        rng.integers(2**32, size=(n, 2), dtype=np.uint32), (math.ceil(n / _DRAW_BATCH), _DRAW_BATCH, 2)
    )
    z, strays = zip(*(_from_keys(user, batch) for batch in keys), strict=True)
    return np.concatenate(z)[:n], np.concatenate(strays)[:n]


@lru_cache(maxsize=64)
def _check_draws(user: UserModel) -> None:
    def log_density(z: np.ndarray) -> np.ndarray:
        batches = np.resize(z, (math.ceil(len(z) / _DENSITY_BATCH), _DENSITY_BATCH, user.dim))
        return np.concatenate([np.asarray(_log_density(user, batch)) for batch in batches])[: len(z)]

    count = prior_draws.draws_needed(user.dim) // _DRAW_BATCH * _DRAW_BATCH
    z, strays = _draw(user, np.random.default_rng(0), count)
    prior_draws.check_domains(strays, dict(user.sites))
    prior_draws.check_against_density(z, log_density, dict(user.sites))
