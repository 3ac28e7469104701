"""MinCq: the vote with the least empirical C-bound at a given mean margin."""

from gibbspost._support.checks import check_number
from gibbspost.learners.quadratic import least_variance
from gibbspost.learners.vote import Program, WeightedVote
from gibbspost.learners.voter_sets import check_voter_model
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.families.voters import Voters


class MinCq(WeightedVote):
    """Minimises the mean squared margin over quasi-uniform posteriors whose mean margin is `mu`.

    Args:
        mu: The mean margin. A larger one regularises more, up to the mean of |mean y h(x)| over the voters.
            `None` takes a fifth of that limit.
        model: The voters: `Stumps` (the default), `Kernel` for k(x_j, ·) at each training row, or `Voters`.
        reserve: How many rows the thresholds, scaling and widths are fitted on. They are not certified.
        random_state: The seed of the split. `None` means 0.

    Attributes:
        coef_: Each voter's signed weight, within ±1/n.
        kl_: The posterior's divergence from the uniform prior.
        risk_: Its Gibbs risk on the certified rows.

    Raises:
        ValueError: From `fit`, if an option is bad, or no vote reaches the margin `mu`.

    Examples:
        >>> gp.MinCq().fit(X, y).certificate().of
        'vote'
    """

    _default_model = Stumps

    def __init__(
        self,
        *,
        mu: float | None = None,
        model: Stumps | Kernel | Voters | None = None,
        reserve: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.mu = mu
        self.model = model
        self.reserve = reserve
        self.random_state = random_state

    def _program(self) -> Program:
        mu = None if self.mu is None else check_number("mu", self.mu, positive=True)
        model = check_voter_model(Stumps() if self.model is None else self.model, "MinCq")
        return Program(model, lambda margins, weights: (least_variance(margins, mu, weights), None))
