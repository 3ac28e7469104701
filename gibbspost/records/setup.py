"""What a result remembers of the problem that it solves."""

from dataclasses import dataclass

import numpy as np

from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows, Schema
from gibbspost.models.base import Predictor
from gibbspost.models.losses.loss import Loss

NEEDS_ROWS = (
    "this needs the training rows, and the result was saved without them. Give them back with "
    "gibbspost.load(path, data=...), or save it with include_rows=True"
)


@dataclass(frozen=True)
class Setup:
    """Everything that is fixed before sampling.

    Attributes:
        model: The model, in words.
        m: The number of examples, certified or not: of groups if there are groups, and otherwise of rows.
        delta: What `delta=None` means on the result.
        baseline: The error of always guessing the largest class. None for regression.
        notes: Sentences for `print`.
        quantiles: Those of each feature, if the model is the user's own.
        target_quantiles: Those of a regression's target, if the loss is the user's own.
        rows: The number of rows, if there are groups.
        weight: The sum of the rows' weights in the energy, if `sample_weight` was given or rows are left out.
        certified_only: Whether the energy leaves out the rows that are not certified.
        set_aside: How many examples, the first of the split, are not certified.
    """

    predictor: Predictor
    loss: Loss
    schema: Schema
    terms: Terms
    model: str
    m: int
    delta: float
    baseline: float | None
    notes: tuple[str, ...]
    quantiles: np.ndarray | None = None
    target_quantiles: np.ndarray | None = None
    rows: int | None = None
    weight: float | None = None
    certified_only: bool = False
    set_aside: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "schema", self.predictor.completed(self.schema))

    @property
    def mass(self) -> float:
        """The energy is this many times the empirical risk."""
        return self.m if self.weight is None else self.weight

    @property
    def lam_unit(self) -> float:
        """The lam at which a certified example weighs about 1 in the exponent. Searches scale by it."""
        return (self.terms.m if self.certified_only or self.loss.kind.ranks else self.m) / self.mass

    @property
    def local_refusal(self) -> str | None:
        """Why Catoni's local bounds do not apply, if they do not."""
        if self.loss.kind.ranks:
            return (
                "a local bound needs a loss of one row, and auc is one of pairs; the global certificates hold"
            )
        if self.weight is None:
            return None
        return (
            "a local bound needs the energy to be the plain sum of the losses, and sample_weight changes it; "
            "the global certificates hold"
        )

    def require_local(self) -> None:
        if self.local_refusal:
            raise ValueError(self.local_refusal)


@dataclass(frozen=True)
class Training:
    """The encoded training rows, and the positions of the certified ones."""

    X: np.ndarray
    y: np.ndarray
    certified: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.y, self.weights, self.groups)

    @property
    def certified_rows(self) -> Rows:
        return self.rows.take(self.certified)

    def only_certified(self) -> "Training":
        rows = self.certified_rows
        return Training(rows.X, rows.y, np.arange(len(rows.y)), rows.weights, rows.groups)


# A NumPyro function holds its own data. To the sampler it has one row, whose loss is the whole energy.
ONE_ROW = Training(np.empty((1, 0)), np.zeros(1), np.zeros(1, int))
