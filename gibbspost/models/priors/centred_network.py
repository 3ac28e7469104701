"""A network under a Gaussian prior around trained weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost.models.base import Conditions, Draws, TargetParts, unflatten
from gibbspost.models.families.network import NetworkPredictor


@dataclass(frozen=True)
class CentredNetwork(NetworkPredictor):
    """Its weights are `mean` + `spread` z. `Conditions` describes `prior_risks`."""

    mean: np.ndarray
    spread: float
    prior_risks: tuple[float, ...]

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        return unflatten(self.mean + self.spread * z, self.site_shapes)

    def log_priors(self, draws: Draws) -> Draws:
        means = unflatten(self.mean, self.site_shapes)
        return super().log_priors({name: (draws[name] - mean) / self.spread for name, mean in means.items()})

    def conditions(self, X: np.ndarray) -> Conditions:
        return Conditions(prior_risks=self.prior_risks)

    def target_parts(self, X: np.ndarray) -> TargetParts:
        prior, scorer, rows = super().target_parts(X)
        # A checkpoint knows a target by its rows, so they must change if training gives another mean.
        at_mean = self.at(X).scores(unflatten(self.mean[None], self.site_shapes))
        rows = {**rows, "at_mean": at_mean.reshape(len(X), -1)[:, :1]}
        return TargetParts(prior, _CentredScorer(scorer, self.mean.tobytes(), self.spread), rows)

    def sample_sites(self) -> Any:
        import jax.numpy as jnp
        import numpyro

        normal = numpyro.distributions.Normal
        means = unflatten(self.mean, self.site_shapes).items()
        sites = [numpyro.sample(name, normal(mean, self.spread).to_event()) for name, mean in means]
        return (jnp.concatenate([jnp.ravel(site) for site in sites]) - self.mean) / self.spread

    def site_covariance(self, covariance: np.ndarray) -> np.ndarray:
        return self.spread**2 * covariance


@dataclass(frozen=True)
class _CentredScorer:
    """The mean is held as bytes, which can be compared, so that no other mean shares its compiled code."""

    scorer: Any
    mean: bytes
    spread: float

    def __call__(self, z: Any, rows: dict[str, Any]) -> Any:
        return self.scorer(np.frombuffer(self.mean).astype(z.dtype) + self.spread * z, rows)
