"""What the certified rows say of a predictor, and the conditions that those numbers must meet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from gibbspost import bounds
from gibbspost.certificates.certificate import Caution
from gibbspost.certificates.counts import Counts, mixed_counts
from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows
from gibbspost.models.losses.loss import Loss

# Under a sound run, Khat falls below minus this with a chance of at most exp(-this).
_IMPOSSIBLE_KHAT = 20.0
NO_CERTIFICATE = (
    "a certificate needs a bounded loss of independent rows, and a NumPyro function states a likelihood. "
    "To get one, write it as model=gibbspost.Model(prior, predict), with loss=gibbspost.Loss(fn, task=..., "
    "value_range=(low, high))"
)


class Measurable(Protocol):
    """A predictor together with the loss to measure, such as an `Ensemble`."""

    def run_losses(self, rows: Rows) -> tuple[np.ndarray, int]:
        """(each independent run's mean loss on each row; how many values were clipped)."""


@dataclass(frozen=True)
class Evidence:
    """What the certified rows say of a predictor.

    Attributes:
        risk: The mean loss of an example.
        kl: KL(Q || P) for an exact sum. For sampled draws, the chains' mean Khat.
        joint_error, disagreement: Of two members: from different chains, or from an exact Q. NaN if unknown.
        runs: The number of independent chains, or 0 for an exact sum.
        clipped: How many loss values lay outside the loss's range.
        nans: How many NaN losses the run met.
        counts: A classifier's, for `loss=` and `given=`. None if not recorded, as on a sweep's path.
    """

    risk: float
    kl: float
    joint_error: float = np.nan
    disagreement: float = np.nan
    runs: int = 1
    clipped: int = 0
    nans: int = 0
    counts: Counts | None = field(default=None, compare=False)


def measure(predictor: Measurable, rows: Rows, *, kl: float, exact: bool, nans: int = 0) -> Evidence:
    """The evidence of these rows. The rows cannot show `kl` or the run's `nans`, so those are passed in.

    `exact` says that the one run is the posterior itself, so that pairs may be drawn from within it.
    """
    run_losses, clipped = predictor.run_losses(rows)
    runs = len(run_losses)
    risk = float(rows.mean(run_losses).mean())
    nans += int(np.isnan(run_losses).sum())
    evidence = Evidence(risk, kl, runs=0 if exact else runs, clipped=clipped, nans=nans)
    return with_joint_error(evidence, float(rows.mean(joint_errors(run_losses, exact))))


def joint_errors(errors: np.ndarray, exact: bool) -> np.ndarray:
    """From each run's chance to err on each row, the chance that two members both do. One chain gives NaN."""
    runs = len(errors)
    squares = (errors**2).sum(axis=0)
    return squares if exact else (errors.sum(axis=0) ** 2 - squares) / (runs * (runs - 1) or np.nan)


def with_joint_error(evidence: Evidence, joint: float) -> Evidence:
    joint = float(np.clip(joint, 0, 1))
    disagreement = float(np.clip(2 * (evidence.risk - joint), 0, 1 - joint))
    return replace(evidence, joint_error=joint, disagreement=disagreement)


def mixed_evidence(parts: Sequence[Evidence], weights: np.ndarray, prior_weights: np.ndarray) -> Evidence:
    """That of a mixture. Pairs across its parts were not measured, so its vote has only the factor 2."""
    return Evidence(
        risk=float(weights @ [part.risk for part in parts]),
        kl=bounds.mixture_kl(weights, prior_weights, np.fmax([part.kl for part in parts], 0)),
        clipped=sum(part.clipped for part in parts),
        nans=sum(part.nans for part in parts),
        counts=mixed_counts([part.counts for part in parts], weights),
    )


def value_range(loss: Loss, nans: int = 0) -> tuple[float, float]:
    """The range of a loss that can be certified. Any other loss raises."""
    if loss.kind.is_likelihood:
        raise ValueError(NO_CERTIFICATE)
    if loss.value_range is None:
        call = f"Loss({loss.fn!r}, " if loss.kind.name else f"Loss(fn, task={loss.task!r}, "
        call = call if loss.kind.tau is None else f"Loss.quantile({loss.kind.tau:g}, "
        classifies = loss.task in ("binary", "multiclass")
        raise ValueError(
            f"a certificate needs a bounded loss, and {loss} has no range. Clip it to one chosen without "
            f"looking at these rows: loss={call}value_range=(0, high))"
            + classifies
            * '. For the error rate, ask a Posterior for certificate(loss="zero_one")'
        )
    if nans:
        raise ValueError(
            f"the loss was NaN {nans} times during the run, so there is no certificate; repair the loss"
        )
    return loss.value_range


def under_loss(terms: Terms, loss: Loss, clipped: int) -> Terms:
    """With what the loss adds. Any loss but an error rate may give a rare class most of its weight."""
    terms = terms if loss.kind.is_error_rate else terms.resting_on()
    if loss.kind.is_chance or loss.kind.reads_labels:
        return terms
    limits = "The bound is on the loss clipped to [{:g}, {:g}]".format(*value_range(loss))
    return terms.assuming(Caution(f"{limits}; {clipped} values on the certified rows were clipped."))


def checked(evidence: Evidence, terms: Terms, loss: Loss) -> tuple[float, Terms]:
    """(the KL that a theorem gets, the terms with what the run's Khat and its loss add)."""
    kl = max(evidence.kl, 0.0) if np.isfinite(evidence.kl) else np.inf
    return kl, under_loss(checking_khat(terms, evidence.kl), loss, evidence.clipped)


def checking_khat(terms: Terms, khat: float) -> Terms:
    if khat > -_IMPOSSIBLE_KHAT:
        return terms
    return terms.failing(f"Khat is {khat:.1f}, which a sound run all but never gives.")
