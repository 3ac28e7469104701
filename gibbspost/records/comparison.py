"""The record of several methods on one split."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost.certificates.certificate import Certificate
from gibbspost.records.evaluation import Evaluation


@dataclass(frozen=True)
class Row:
    """One method: what it fitted, its certificate, and its risks on the training and the test rows."""

    fitted: Any
    certificate: Certificate
    train: Evaluation
    test: Evaluation | None
    seconds: float
    price: float = math.nan

    def cells(self) -> dict[str, Any]:
        found = self.certificate
        test = self.test or Evaluation(math.nan, math.nan)
        return {
            "train_gibbs_risk": self.train.gibbs_risk,
            "test_gibbs_risk": test.gibbs_risk,
            "train_vote_risk": self.train.vote_risk,
            "test_vote_risk": test.vote_risk,
            "kl": math.nan if found.of == "classifier" else found.kl,
            "bound": found.bound,
            "bound_of": found.of,
            "guaranteed": found.guaranteed,
            "seconds": self.seconds,
            "price": self.price,
        }


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonRecord:
    """`rows` go by a method's name, or by (that name, a lam) if there are `lams`."""

    rows: dict[Any, Row]
    margins: dict[str, np.ndarray]
    model: str
    unit: str = "rows"  # What an example is.
    lams: tuple[float, ...] = ()
