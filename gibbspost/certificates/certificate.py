"""The certificate, and how it is shown. `Terms.issue` makes it, and nothing changes it afterwards."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from gibbspost._support.reports import as_html, report, row

_PREDICTORS = {
    "gibbs": "predict_gibbs, a fresh draw for each row",
    "vote": "predict, the majority vote",
    "draw": "predict_draw, one fixed draw",
    "classifier": "the classifier's own predictions",
}
IID_GROUPS = (
    "The groups are independent draws, and m counts them. The risk is the mean over groups of a group's mean "
    "loss: that of a random row of a new group."
)


class Caution(str):
    """An assumption that `print` shows beside the bound."""


@dataclass(frozen=True, repr=False)
class Certificate:
    """With probability at least 1 - `delta`, the true risk of the predictor `of` is at most `bound`.

    Attributes:
        bound: The bound, in the units of the loss. With `against=`, it is on the risk minus the baseline's,
            so a negative bound proves a gain. With `batch=`, it is on the mean loss of that many other rows.
        of: `"gibbs"` for `predict_gibbs`, `"draw"` for `predict_draw`, `"vote"` for `predict`, and
            `"classifier"` for a hold-out certificate.
        risk: The empirical risk on the certified rows that the bound starts from. With `against=`, it is
            less the baseline's.
        kl: The divergence term. For sampled draws it is Khat, which needs no mixing assumption.
        penalty: What the choices in the ledger cost, in nats.
        m: The number of certified rows.
        delta: The chance that the statement is false.
        method: The theorem used. For `"seeger"` and a loss in [0, 1],
            `bound == bounds.seeger(risk, kl + penalty, m, delta)`.
        guaranteed: Whether every condition of the theorem that can be checked holds. If not, the number is
            an estimate, and `assumptions` starts with the reasons.
        assumptions: What the statement rests on.
        ledger: Each share of `delta` by name. The shares sum to at most `delta`.

    Examples:
        >>> found = gp.holdout(lambda X: X[:, 0] > 0, (X, y))
        >>> found.method, found.m, found.guaranteed
        ('binomial', 60, True)
    """

    bound: float
    of: str
    risk: float
    kl: float
    penalty: float
    m: int
    delta: float
    method: str
    guaranteed: bool
    assumptions: tuple[str, ...]
    ledger: dict[str, float]
    _details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values: the attributes, the theorem's inputs, the data's hash, seeds and version.

        Returns:
            A new dict, which `json.dumps` takes.

        Examples:
            >>> gp.holdout(lambda X: X[:, 0] > 0, (X, y)).to_dict()["m"]
            60
        """
        values = asdict(self)
        details = values.pop("_details")
        vacuous = self.bound >= details.get("value_range", (0, 1))[1]
        return {**values, "assumptions": list(map(str, self.assumptions)), "vacuous": vacuous, **details}

    def __repr__(self) -> str:
        return f"<Certificate of {self.of}: {headline(self)}>"

    def __str__(self) -> str:
        predictor = _PREDICTORS.get(self.of, self.of)
        measured = "difference" if "baseline_risk" in self._details else "risk"
        figures = f"{measured} {self.risk:.4f}, KL {self.kl:.2f}, penalty {self.penalty:.2f}"
        return report(
            [
                f"Certificate of {self.of}: {headline(self)}",
                row("predictor", predictor, plain=f"  predictor: {predictor}"),
                *(row(label, text, plain=f"  {label}: {text}") for label, text in readings(self).items()),
                row("empirical", figures, plain=f"  empirical {figures}"),
                "  Shares of delta:",
                *(row(f"{x:.3g}", name, plain=f"    {x:<10.3g} {name}") for name, x in self.ledger.items()),
                "  Assumptions:",
                *(row("-", line, plain=f"    - {line}") for line in self.assumptions),
            ]
        )

    def _repr_html_(self) -> str:
        return as_html(str(self))


def headline(found: Certificate) -> str:
    details = found.to_dict()
    status = "guaranteed" if found.guaranteed else "an estimate, not guaranteed"
    vacuous = ", vacuous" if details["vacuous"] else ""
    subject = "risk" if details.get("given") is None else f"risk on class {details['given']!r}"
    if "baseline_risk" in details:
        subject += " minus the baseline's"
    if "batch" in details:
        subject += f" on the other {details['batch']:,} {details['batch_unit']}"
    shown = format_bound(found.bound)
    return f"{subject} <= {shown} ({status}{vacuous}; {found.method}, delta = {found.delta:g}, m = {found.m})"


def readings(found: Certificate) -> dict[str, str]:
    """What the bound means for a baseline or a batch, and the counts behind a bound on one class."""
    details = found.to_dict()
    if "baseline_risk" in details:
        gain = -rounded_up(found.bound)
        verdict = f"the gain is at least {gain:.4f}" if gain > 0 else "no gain is proved"
        return {"baseline": f"its empirical risk is {details['baseline_risk']:.4f}, and {verdict}"}
    if "most_errors" in details:
        return {"errors": f"at most {details['most_errors']:,} of the other {details['batch']:,} rows"}
    if details.get("given") is None:
        return {}
    label = f"class {details['given']!r}"
    if IID_GROUPS in found.assumptions:
        return {"counts": f"{found.m:,} certified groups have rows of {label}"}
    rows = f"the {found.m:,} certified rows of {label}"
    total = found.risk * found.m
    if details["loss"] not in ("zero_one", "probit"):
        return {"counts": f"a total loss of {total:.4g} on {rows}"}
    if found.of in ("gibbs", "vote"):
        return {"counts": f"on average, a draw errs on {total:.1f} of {rows}"}
    return {"counts": f"it errs on {round(total):,} of {rows}"}


def spending_note(count: int) -> str:
    """What goes with several bounds that are shown together."""
    return (
        f"Each bound spends the whole of delta. To keep the best of the {count}, or to rely on them all at "
        f"once, ask each for delta / {count}."
    )


def rounded_up(bounds: Any, decimals: int = 4) -> Any:
    """What is shown of a bound must be a bound too."""
    scale = 10**decimals
    nearest = np.round(bounds * scale)
    return (nearest + (nearest / scale < bounds)) / scale


def format_bound(bound: float, decimals: int = 4) -> str:
    return f"{rounded_up(bound, decimals):.{decimals}f}"
