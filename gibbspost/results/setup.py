"""What a result remembers of the problem that it solves."""

from dataclasses import dataclass

import numpy as np

from gibbspost.data import Schema
from gibbspost.models.losses import Loss
from gibbspost.models.predictors import Predictor
from gibbspost.results.certificate import Terms


@dataclass(frozen=True)
class Setup:
    """Everything that is fixed before sampling.

    Attributes:
        model: The model, in words.
        m: The number of rows, certified or not.
        delta: What `delta=None` means on the result.
        baseline: The error of always guessing the largest class. None for regression.
        notes: Sentences for `print`.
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


@dataclass(frozen=True)
class Training:
    """The encoded training rows, and the positions of the certified ones."""

    X: np.ndarray
    y: np.ndarray
    certified: np.ndarray
