"""What a model family provides: a spec, which users name, and the predictor that the spec fits.

Scores keep each row as a batch of one: their shape is draws × rows × 1, or draws × rows × 1 × classes. A
user's loss then gets the same shapes from every model. JAX is imported only in the methods that it traces.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gibbspost.data import Dataset, Prepared, Schema, prepare
from gibbspost.models.losses.loss import Loss

Draws = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]
RowMap = Callable[[Any], Any]

_MAX_SHOWN = 6


class RowsNeeded(NamedTuple):
    """The rows that a prior may see: the reserve, and a `fraction` of all rows to learn its mean on."""

    reserve: bool
    fraction: float = 0.0


class Conditions(NamedTuple):
    """Sentences for a certificate: what is known to fail, and what cannot be checked.

    A learned prior also gives `prior_risks`: the error rates that its own rows, and no others, expect of it
    on each class, and then on all rows.
    """

    faults: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    prior_risks: tuple[float, ...] = ()


class View(NamedTuple):
    """A predictor at some rows. A draw's score is Gaussian, with mean `scores(draws)` and sd `noise`.

    Where that mean is one score, linear in a vector of weights, `affine` is its (matrix, offset).
    """

    scores: Callable[[Any], Any]
    noise: np.ndarray | None = None
    affine: tuple[np.ndarray, np.ndarray] | None = None


class LinearForm(NamedTuple):
    """Scores as `clip(X[:, columns], low, high) @ slopes + intercept`. `slopes` is features × scores."""

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray


@dataclass(frozen=True)
class StandardNormal:
    """The prior of every built-in family, in the sampler's coordinates."""

    dim: int
    is_normalised: ClassVar[bool] = True

    @property
    def log_constant(self) -> float:
        """What `log_density` leaves out."""
        return -0.5 * self.dim * math.log(2 * math.pi)

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.standard_normal((n, self.dim))

    def log_density(self, z: Any) -> Any:
        return -0.5 * (z**2).sum(axis=-1)


class TargetParts(NamedTuple):
    """What the sampler needs of a predictor.

    Attributes:
        prior: A `StandardNormal`, or the user's own prior.
        scorer: `scorer(z, rows)` gives the scores of the points `z`, in JAX. It gets each array with the axis
            of rows last. Equal scorers share compiled code, so it must be hashable and hold no data.
        rows: Arrays with one entry for each row, along the first axis.
    """

    prior: Any
    scorer: Callable[[Any, dict[str, Any]], Any]
    rows: dict[str, np.ndarray]


class Fitted:
    """A part of a prior, which may put conditions on a certificate."""

    @property
    def kept_rows(self) -> np.ndarray | None:
        """The encoded training rows, if it holds them."""
        return None

    def with_rows_mapped(self, change: RowMap) -> Self:
        """With `change` applied to each array that would give training rows away."""
        return self

    def conditions(self, X: np.ndarray) -> Conditions:
        """What its checks on the training rows `X` found."""
        return Conditions()


class Predictor(Fitted, ABC):
    """A fitted prior, as a frozen dataclass. By default its sites are the sampler's coordinates."""

    is_linear: ClassVar[bool] = False  # Whether the scores are linear in the coordinates.

    @property
    @abstractmethod
    def site_shapes(self) -> Shapes:
        """The shape of each sampled parameter, in the order of the sampler's coordinates."""

    @abstractmethod
    def at(self, X: np.ndarray) -> View:
        """The scores of named draws on the encoded rows `X`, in NumPy."""

    @abstractmethod
    def target_parts(self, X: np.ndarray) -> TargetParts:
        """The same scores as a function of the sampler's coordinates."""

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        """The named parameters of the points `z` (n × dim)."""
        return unflatten(z, self.site_shapes)

    def at_coordinates(self, X: np.ndarray) -> Callable[[np.random.Generator], View]:
        """For any generator, a view whose `scores` takes the sampler's coordinates instead of named draws."""
        view = self.at(X)
        return lambda rng: View(lambda z: view.scores(self.draws(z, rng)), view.noise)

    @property
    def draw_size(self) -> int:
        return sum(math.prod(shape) for shape in self.site_shapes.values())

    @property
    def finite_size(self) -> int:
        """The number of members of a finite class, which is summed exactly. It is 0 for a sampled model."""
        return 0

    @property
    def has_fixed_draws(self) -> bool:
        """Whether a draw fixes the score of every row, so that no view has noise."""
        return True

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Labels for the first axis of a parameter."""
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for `print`."""
        return ()

    def completed(self, schema: Schema) -> Schema:
        """The schema, with any of the user's functions that take part in encoding a table."""
        return schema

    def reported(self, draws: Draws) -> Draws:
        """The draws as `summary` reports them."""
        return draws

    def linear_form(self, draw: Draws) -> LinearForm | None:
        """One draw's scores, up to a positive factor for each row, if they are linear in the columns."""
        return None

    def remembering(self, X: np.ndarray) -> "Predictor":
        """The same predictor, for several passes over these rows. One that calls users' code does so now."""
        return self

    def direction(self, draws: Draws) -> Draws:
        """The weights scaled to a fixed length, if they are one named vector."""
        return {}

    def aliased_features(self, schema: Schema) -> list[int]:
        """The places in `feature_names` that no rows can identify, since dummies add up to a constant."""
        return []

    def log_priors(self, draws: Draws) -> Draws:
        """For each sampled site, the prior's log density at each of n draws, up to a constant."""
        return {
            name: -0.5 * (draws[name] ** 2).reshape(len(draws[name]), -1).sum(axis=1)
            for name in self.site_shapes
        }

    def sampled_sites(self, draws: Draws) -> Draws:
        """The draws on which the chains are judged."""
        return draws

    def sampled_part(self, parameters: np.ndarray) -> np.ndarray:
        """Flattened draws (chains × draws × size) without fresh prior noise, which would hide slow mixing."""
        return parameters

    def without_span(self) -> "Predictor":
        """Enough to predict from named draws, but not to sample, or for `sampled_part`."""
        return self

    def sample_sites(self) -> Any:
        """Call `numpyro.sample` for each site, and return the point in the sampler's coordinates."""
        import jax.numpy as jnp
        import numpyro

        normal = numpyro.distributions.Normal()
        shapes = self.site_shapes.items()
        return jnp.concatenate([jnp.ravel(numpyro.sample(k, normal.expand(s).to_event())) for k, s in shapes])

    def site_covariance(self, covariance: np.ndarray) -> np.ndarray:
        """A covariance of the sampler's coordinates, carried to the unconstrained sites."""
        return covariance

    def in_numpyro_coordinates(self) -> "Predictor":
        """The same model, in the unconstrained coordinates that NumPyro would give its sites."""
        return self

    @property
    def users_code(self) -> "UsersCode | None":
        """Itself, if it holds functions of the user's."""
        return self if isinstance(self, UsersCode) else None


class UsersCode(Predictor):
    """A predictor that holds the user's functions. A file keeps placeholders, and the functions' answers."""

    @property
    @abstractmethod
    def scoring_function(self) -> Any:
        """The function whose placeholder keeps the answers."""

    @abstractmethod
    def probe(self, rows: Callable[[int], list[np.ndarray]], points: np.ndarray) -> np.ndarray:
        """The answers on the made-up blocks `rows(size)` and coordinates `points`. Files depend on them."""

    @abstractmethod
    def with_placeholders(self, scoring: Callable[[str], Any], other: Callable[[str], Any]) -> Predictor:
        """With `scoring(name)` in place of the scoring function, and `other(name)` for any other."""

    @abstractmethod
    def with_model(self, model: Any) -> "UsersCode":
        """With the functions of this spec."""


class ModelSpec(ABC):
    """A model as users name it: a frozen dataclass that has seen no data."""

    is_finite: ClassVar[bool] = False  # A finite class has no parameters, and is summed exactly.
    reads_sparse_rows: ClassVar[bool] = False

    def rows_needed(self) -> RowsNeeded:
        """Which rows must be set aside for the prior."""
        return RowsNeeded(reserve=True)

    def prepared(
        self, dataset: Dataset, reserve: int | None, split_seed: int, fraction: float = 0.0
    ) -> Prepared:
        """The encoded rows, with those that the prior may see set aside: at least a `fraction` of them."""
        fits, own = self.rows_needed()
        # Sparse sums round otherwise, so they would give another basis than an older checkpoint has.
        sparse = self.reads_sparse_rows and dataset.classes is not None and dataset.resumed is None
        return prepare(
            dataset,
            reserve=reserve,
            split_seed=split_seed,
            fits=fits,
            prior_fraction=fraction or own,
            sparse=sparse,
        )

    @abstractmethod
    def fit(self, data: Prepared, loss: Loss) -> Predictor:
        """The predictor, for the package's own use. Its prior may depend on `data.prior_rows` alone."""

    def describe(self) -> str:
        """The model as the user would write it, with its defaults left out."""
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))  # type: ignore[arg-type]
        shown = (
            f"{name}={_brief(value)}" for name, value, usual in given if usual is MISSING or value != usual
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __str__(self) -> str:
        """Unlike `repr`, this may abbreviate."""
        return self.describe()

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _require_columns(self, data: Prepared) -> None:
        if not data.schema.names:
            raise ValueError(f"{type(self).__name__} needs at least one feature column, and X has none")


def _brief(value: Any) -> str:
    """`repr`, but for a long tuple of real numbers, such as a prior's mean."""
    if not (isinstance(value, tuple) and len(value) > _MAX_SHOWN and isinstance(value[0], float)):
        return repr(value)
    size = " × ".join(f"{length:,}" for length in getattr(value, "shape", [len(value)]))
    return f"({', '.join(f'{entry:.3g}' for entry in value[:3])}, ... {size} numbers)"


def score_count(data: Prepared, loss: Loss) -> int:
    """The number of scores that each row needs."""
    return len(np.asarray(data.schema.classes)) if loss.task == "multiclass" else 1


def unflatten(z: Any, shapes: Shapes) -> dict[str, Any]:
    """Cut the last axis of `z` into named arrays."""
    parts = {}
    start = 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        parts[name] = z[..., start:stop].reshape(*z.shape[:-1], *shape)
        start = stop
    return parts


def as_batches_of_one(scores: Any) -> Any:
    """From draws × rows × outputs to the shape of scores."""
    return scores if scores.shape[-1] == 1 else scores[:, :, None]


def times_rows(weights: Any, rows: Any) -> Any:
    """draws × outputs × rows, from draws × inputs × outputs and inputs × rows, as one matrix product."""
    draws, inputs, outputs = weights.shape
    return (weights.swapaxes(1, 2).reshape(-1, inputs) @ rows).reshape(draws, outputs, -1)
