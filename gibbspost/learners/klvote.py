"""Votes that minimise a convex margin loss plus their KL, or plus its l2 relaxation."""

import numpy as np

from gibbspost._support.checks import check_number, check_option
from gibbspost.learners.newton import check_scale, minimise_kl, minimise_l2
from gibbspost.learners.vote import Program, WeightedVote
from gibbspost.learners.voter_sets import check_voter_model
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.families.voters import Voters


class KLVote(WeightedVote):
    """Minimises C Σ loss(y w·h(x) / margin_scale) + KL over quasi-uniform posteriors.

    Args:
        loss: `"quadratic"` is (1 - a)², and `"exponential"` is exp(-a).
        C: The weight of the loss.
        margin_scale: The margin that counts as 1 in the loss. A larger one regularises more.
        penalty: `"l2"` puts |w|² in place of the KL and frees w from its box. That is ridge regression, or
            l2-regularised boosting.
        model: The voters: `Stumps` (the default), `Kernel` for k(x_j, ·) at each training row, or `Voters`.
        reserve: How many rows the thresholds, scaling and widths are fitted on. They are not certified.
        random_state: The seed of the split. `None` means 0.

    Attributes:
        coef_: Each voter's signed weight.
        kl_: The posterior's divergence from the uniform prior. If an l2 solution lies outside ±1/n, the
            posterior is that solution shrunk to fit.
        risk_: Its Gibbs risk on the certified rows.

    Raises:
        ValueError: From `fit`, if an option is bad.

    Examples:
        >>> gp.KLVote(penalty="l2").fit(X, y).certificate().of
        'vote'
    """

    _default_model = Stumps

    def __init__(
        self,
        *,
        loss: str = "quadratic",
        C: float = 0.1,
        margin_scale: float = 0.1,
        penalty: str = "kl",
        model: Stumps | Kernel | Voters | None = None,
        reserve: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.C = C
        self.margin_scale = margin_scale
        self.penalty = penalty
        self.model = model
        self.reserve = reserve
        self.random_state = random_state

    def _program(self) -> Program:
        loss = check_option("loss", self.loss, ("quadratic", "exponential"))
        penalty = check_option("penalty", self.penalty, ("kl", "l2"))
        C = check_number("C", self.C, positive=True)
        scale = check_scale(self.margin_scale)
        model = check_voter_model(Stumps() if self.model is None else self.model, "KLVote")

        def solve(margins: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, None]:
            if penalty == "l2":
                return minimise_l2(margins, loss, C, scale, weights), None
            return minimise_kl(margins, loss, C, scale, weights, aligned=True)[0], None

        return Program(model, solve, (loss, scale))
