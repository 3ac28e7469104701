"""A mixture of Student-t fits, for a posterior that has several modes or a scale that varies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from gibbspost.sampling.plan import Tuning

# Densities are computed for about this many points × parts × coordinates at a time, which stay in cache.
_BLOCK_SIZE = 1 << 17


class _Density(NamedTuple):
    log_density: np.ndarray
    chances: np.ndarray  # each part's share of the density
    squares: np.ndarray  # each part's |u|²


@dataclass(frozen=True, eq=False)
class Mixture:
    """With chance `weights[k]`, z = `centers[k]` + `factors[k]` u, where u is a standard t vector.

    Each method handles all parts in one matrix product.
    """

    weights: np.ndarray
    centers: np.ndarray
    factors: np.ndarray
    on_sphere: ClassVar[bool] = False

    @classmethod
    def held_by(cls, tuning: Tuning) -> "Mixture":
        return cls(tuning.scale, tuning.center, tuning.factor)

    def into(self, tuning: Tuning) -> Tuning:
        """The centre and the factor gain an axis of parts. None is diagonal, so `scale` has the weights."""
        return tuning._replace(scale=self.weights, center=self.centers, factor=self.factors)

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """With the other's parts, which get this share of the weight."""
        return Mixture(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.centers, other.centers]),
            np.concatenate([self.factors, other.factors]),
        )

    @property
    def dim(self) -> int:
        return self.centers.shape[1]

    @property
    def dof(self) -> float:
        """Heavy tails, which cost the draws of a normal posterior up to a quarter of their ESS."""
        return self.dim / 2 + 4

    @cached_property
    def _whitening(self) -> np.ndarray:
        """The parts' inverse factors, one above the other."""
        return np.linalg.inv(self.factors).reshape(-1, self.dim)

    @cached_property
    def _colouring(self) -> np.ndarray:
        """The parts' transposed factors, one above the other."""
        return self.factors.swapaxes(1, 2).reshape(-1, self.dim)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.einsum("kij,kj->ki", self._whitening.reshape(self.factors.shape), self.centers)

    @cached_property
    def _log_norms(self) -> np.ndarray:
        gammas = math.lgamma((self.dof + self.dim) / 2) - math.lgamma(self.dof / 2)
        constant = gammas - self.dim / 2 * math.log(self.dof * math.pi)
        return np.log(self.weights) + constant - np.linalg.slogdet(self.factors)[1]

    def whiten(self, z: np.ndarray) -> np.ndarray:
        """points × parts × dim: each point's u in each part."""
        return (z @ self._whitening.T).reshape(len(z), -1, self.dim) - self._offsets

    def colour(self, u: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """The points z, each from its u in its own part."""
        spread = np.zeros((len(u), *self.centers.shape))
        spread[np.arange(len(u)), parts] = u
        return self.centers[parts] + spread.reshape(len(u), -1) @ self._colouring

    def pull_back(self, gradient: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Gradients with respect to z, as those with respect to each point's u in its own part."""
        pulled = (gradient @ self._colouring.T).reshape(len(gradient), -1, self.dim)
        return pulled[np.arange(len(gradient)), parts]

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        parts = rng.choice(len(self.weights), n, p=self.weights)
        z = np.sqrt(self.dof / rng.chisquare(self.dof, (n, 1))) * rng.standard_normal((n, self.dim))
        for part in np.unique(parts):
            own = parts == part
            z[own] = self.centers[part] + z[own] @ self.factors[part].T
        return z

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """It is normalised."""
        return np.concatenate([self._density(self.whiten(some)).log_density for some in self._blocks(z)])

    def assign(self, z: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A part for each point, drawn by the chance that the point came from it."""
        chances = np.concatenate([self._density(self.whiten(some)).chances for some in self._blocks(z)])
        return (chances.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1)

    def log_density_and_gradient(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u = self.whiten(z)
        log_density, chances, squares = self._density(u)
        pulls = u * (chances * (self.dof + self.dim) / (self.dof + squares))[..., None]
        return log_density, -pulls.reshape(len(z), -1) @ self._whitening

    def _density(self, u: np.ndarray) -> _Density:
        squares = np.einsum("nki,nki->nk", u, u)
        terms = self._log_norms - (self.dof + self.dim) / 2 * np.log1p(squares / self.dof)
        top = terms.max(axis=1, keepdims=True)
        shares = np.exp(terms - top)
        total = shares.sum(axis=1, keepdims=True)
        return _Density((top + np.log(total))[:, 0], shares / total, squares)

    def _blocks(self, z: np.ndarray) -> list[np.ndarray]:
        return np.array_split(z, min(math.ceil(len(z) * self.centers.size / _BLOCK_SIZE), len(z)))
