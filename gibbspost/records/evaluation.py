"""What `evaluate` returns."""

import math
from dataclasses import InitVar, asdict, dataclass, field


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Mean losses on the given rows, by attribute or by key.

    Attributes:
        gibbs_risk: That of `predict_gibbs`, averaged exactly over the draws.
        vote_risk: That of `predict`. For classification it is the error rate, and a tie is an error. Under
            `Loss.costs` it is the mean cost.
        draw_risk: That of `predict_draw`, in the units of its certificate: the loss, or the error rate if a
            classification loss has no range. NaN if there is no such predictor. `keys()` lists only the
            other two, which every result has.

    Where an error rate stands beside the mean of another loss, `print` marks it.

    Examples:
        >>> risks = gp.PBGD().fit(X, y).evaluate(X, y)
        >>> risks["gibbs_risk"] == risks.gibbs_risk
        True
    """

    gibbs_risk: float
    vote_risk: float
    draw_risk: float = field(default=math.nan, compare=False)
    error_rates: InitVar[tuple[str, ...]] = ()

    def __post_init__(self, error_rates: tuple[str, ...]) -> None:
        object.__setattr__(self, "_marked", error_rates)

    def keys(self) -> list[str]:
        return ["gibbs_risk", "vote_risk"]

    def __getitem__(self, name: str) -> float:
        return asdict(self)[name]

    def __repr__(self) -> str:
        marked = vars(self).get("_marked", ())
        shown = (
            f"{name}={value!r}{' (error rate)' * (name in marked)}" for name, value in asdict(self).items()
        )
        return f"Evaluation({', '.join(shown)})"
