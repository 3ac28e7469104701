"""A Student-t distribution fitted to a posterior. Chains may start from it, and move along it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from gibbspost.sampling.plan import Tuning, times

# A fit on the sphere sees one hemisphere, so it is used only if every particle is within 60° of its centre.
_MIN_COSINE = 0.5
# No direction is taken to be narrower than this share of the widest, so that collapsed particles still fit.
_MIN_RELATIVE_WIDTH = 1e-6


@dataclass(frozen=True, eq=False)
class Fit:
    """z = `center` + L u, where u is a standard t vector.

    L is `factor` on the leading coordinates and the diagonal `scale` on the rest. A fit with one column fewer
    than z has coordinates is `on_sphere`: it gives the direction of z alone, for a loss that ignores |z|
    under a standard normal prior.
    """

    center: np.ndarray
    factor: np.ndarray
    scale: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, tuning: Tuning) -> "Fit":
        """A tuning's centre and mass."""
        return cls(*(np.asarray(part, np.float64) for part in (tuning.center, tuning.factor, tuning.scale)))

    @classmethod
    def held_by(cls, tuning: Tuning) -> "Fit":
        """The fit that `into` has put in a compiled sampler's tuning, to within rounding."""
        return cls.along_axes(
            tuning.center, tuning.factor if tuning.factor[:, -1].any() else tuning.factor[:, :-1]
        )

    def into(self, tuning: Tuning) -> Tuning:
        """A fit on the sphere is kept with a last column of zeros."""
        factor = np.zeros_like(tuning.factor)
        factor[:, : self.rank] = self.factor
        return tuning._replace(center=self.center.astype(tuning.center.dtype), factor=factor)

    @classmethod
    def along_axes(cls, center: np.ndarray, factor: np.ndarray) -> "Fit":
        """The fit with the covariance that any `factor` gives, whose own has orthogonal columns."""
        axes, lengths, _ = np.linalg.svd(factor.astype(np.float64), full_matrices=False)
        return cls(center.astype(np.float64), axes * np.maximum(lengths, _MIN_RELATIVE_WIDTH * lengths[0]))

    @property
    def rank(self) -> int:
        return self.factor.shape[1] + len(self.scale)

    @property
    def on_sphere(self) -> bool:
        return self.rank < len(self.center)

    @property
    def dof(self) -> float:
        """Tails heavier than a normal's, which widen the spread of |u|² by about a tenth in any dimension."""
        return 4.0 * self.rank + 4

    @cached_property
    def _frame(self) -> np.ndarray:
        return np.column_stack([self.factor, self.center]) if self.on_sphere else self.factor

    @cached_property
    def _inverse(self) -> np.ndarray | None:
        """None for a lower triangular frame, which needs none and may be too large for one."""
        return np.linalg.inv(self._frame).T if np.triu(self._frame, 1).any() else None

    @cached_property
    def _log_norm(self) -> float:
        frame = self._frame
        volume = (
            np.log(np.abs(np.diag(frame))).sum() if self._inverse is None else np.linalg.slogdet(frame)[1]
        )
        gammas = math.lgamma((self.dof + self.rank) / 2) - math.lgamma(self.dof / 2)
        return gammas - self.rank / 2 * math.log(self.dof * math.pi) - volume - np.log(self.scale).sum()

    def whiten(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(u, whether the fit covers each point). Elsewhere u is 0."""
        leading, rest = np.hsplit(z if self.on_sphere else z - self.center, [len(self._frame)])
        if self._inverse is None:
            leading = solve_triangular(self._frame, leading.T, lower=True, check_finite=False).T
        else:
            leading = leading @ self._inverse
        if not self.on_sphere:
            return np.hstack([leading, rest / self.scale]), np.ones(len(z), bool)
        covered = leading[:, -1] > 0
        return leading[:, :-1] / np.where(covered, leading[:, -1], np.inf)[:, None], covered

    def colour(self, u: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The points z. On the sphere each gets a radius from the prior if there is a generator."""
        z = self.center + times(np, u, self.factor.T, self.scale)
        if self.on_sphere and rng is not None:
            z *= np.sqrt(rng.chisquare(z.shape[-1], z.shape[:-1]) / (z * z).sum(axis=-1))[..., None]
        return z

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        scales = np.sqrt(self.dof / rng.chisquare(self.dof, (n, 1)))
        return self.colour(scales * rng.standard_normal((n, self.rank)), rng)

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """The normalised density of z, at the points that `u` whitens. On the sphere, in its plane."""
        return self._log_norm - (self.dof + self.rank) / 2 * np.log1p((u * u).sum(axis=1) / self.dof)

    def log_ratio(self, z: np.ndarray) -> np.ndarray:
        """ln of the fit's density over the standard normal one. Both are normalised."""
        u, covered = self.whiten(z)
        dim = len(self.center)
        squares = (self.colour(u) ** 2).sum(axis=1)
        if self.on_sphere:  # The uniform law on directions, seen in the plane of the fit.
            prior = math.lgamma(dim / 2) - math.log(2) - dim / 2 * np.log(math.pi * squares)
        else:
            prior = -0.5 * (squares + dim * math.log(2 * math.pi))
        return np.where(covered, self.log_density(u) - prior, -np.inf)

    def refitted(self, z: np.ndarray, *, scale_free: bool) -> "Fit":
        """The fit to equally weighted particles. What they cannot tell from noise keeps this fit's shape."""
        center = np.zeros(z.shape[1])
        basis = np.eye(z.shape[1])
        guess = self.factor
        if scale_free and z.shape[1] > 1:
            directions = z / np.linalg.norm(z, axis=1, keepdims=True)
            mean = directions.mean(axis=0)
            cosines = directions @ mean / max(float(np.linalg.norm(mean)), 1e-300)
            if cosines.min() > _MIN_COSINE:
                center = mean / np.linalg.norm(mean)
                basis = np.linalg.svd(center[:, None])[0][:, 1:]
                z = directions / cosines[:, None]
        if self.on_sphere and not center.any():
            guess = np.column_stack([guess, self.center * np.linalg.norm(guess, axis=0).mean()])
        guess = basis.T @ guess
        points = z @ basis
        covariance = guess @ guess.T
        floor = _MIN_RELATIVE_WIDTH**2 * np.trace(covariance)
        root = np.linalg.cholesky(covariance + floor * np.eye(len(guess)))
        middle = points.mean(axis=0)
        change = shrunk_covariance((points - middle) @ np.linalg.inv(root).T)
        return Fit.along_axes(center + basis @ middle, basis @ root @ np.linalg.cholesky(change))


def shrunk_covariance(centred: np.ndarray) -> np.ndarray:
    """Ledoit and Wolf's (2004) estimate, which shrinks towards a multiple of the identity."""
    count, dim = centred.shape
    sample = centred.T @ centred / count
    level = np.trace(sample) / dim
    size = (sample * sample).sum()
    if not level > _MIN_RELATIVE_WIDTH**2:
        return np.eye(dim)
    noise = (((centred * centred).sum(axis=1) ** 2).mean() - size) / count
    share = float(np.clip(noise / max(size - dim * level**2, 1e-300), 0.01, 1))
    return (1 - share) * sample + share * level * np.eye(dim)
