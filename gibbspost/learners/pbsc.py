"""PAC-Bayes sample compression: a vote over a kernel that need not be positive semi-definite."""

import numpy as np

from gibbspost._support.checks import check_number
from gibbspost.learners.newton import check_scale, minimise_kl
from gibbspost.learners.quadratic import least_squares
from gibbspost.learners.vote import Program, WeightedVote
from gibbspost.learners.voter_sets import check_voter_model, has_a_voter_for_each_row
from gibbspost.models.families.kernel import Kernel


class PBSC(WeightedVote):
    """A least-squares vote of k(x_j, ·), for each training row, and a constant.

    Args:
        aligned: If true, minimise Σ (margin_scale - margin)² over quasi-uniform posteriors. Otherwise
            minimise C Σ (1 - margin / margin_scale)² + m KL over all posteriors.
        margin_scale: The margin that the vote aims at.
        C: The weight of the loss when not aligned.
        model: `Kernel("rbf")`, the default, or `Kernel("sigmoid")`.
        reserve: How many rows the scaling and the width are fitted on. They are not certified.
        random_state: The seed of the split. `None` means 0.

    Attributes:
        coef_: The signed weight of each training row's voter, then that of the constant.
        kl_: The posterior's divergence from the uniform prior.
        risk_: Its Gibbs risk on the certified rows, with no voter scored on its own row.

    Raises:
        ValueError: From `fit`, if an option is bad, or the model is not an exact kernel.

    Examples:
        >>> gp.PBSC().fit(X, y).coef_.shape
        (61,)
    """

    _constant_voter = True

    _default_model = Kernel

    def __init__(
        self,
        *,
        aligned: bool = True,
        margin_scale: float = 0.02,
        C: float = 1.0,
        model: Kernel | None = None,
        reserve: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.aligned = aligned
        self.margin_scale = margin_scale
        self.C = C
        self.model = model
        self.reserve = reserve
        self.random_state = random_state

    def _program(self) -> Program:
        if not isinstance(self.aligned, bool | np.bool_):
            raise ValueError(f"aligned must be True or False; got {self.aligned!r}")
        C = check_number("C", self.C, positive=True)
        scale = check_scale(self.margin_scale)
        model = Kernel() if self.model is None else self.model
        if not has_a_voter_for_each_row(model):
            raise ValueError(
                f"PBSC's voters come from the rows: it takes a Kernel with no random features; got {model!r}"
            )

        def solve(margins: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            if self.aligned:
                return least_squares(margins, scale, weights), None
            return minimise_kl(margins, "quadratic", C / weights.sum(), scale, weights, aligned=False)

        return Program(check_voter_model(model, "PBSC"), solve, ("quadratic", scale))
