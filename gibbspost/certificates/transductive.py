"""The certificate of the rest of a collection, of which the training rows were a random part (T1)."""

import math
from dataclasses import replace
from typing import Any

from gibbspost import bounds
from gibbspost._support.checks import check_count, check_delta
from gibbspost.certificates.certificate import IID_GROUPS, Caution, Certificate
from gibbspost.certificates.evidence import Evidence, checked, value_range
from gibbspost.certificates.gibbs import in_loss_units, in_unit_range
from gibbspost.certificates.terms import IID, NO_UNSEEN_CLASS, Terms
from gibbspost.models.losses.loss import Loss

_RANDOM_PART = (
    "The training {unit} were chosen uniformly at random, without replacement, from a collection that has "
    "{batch:,} other {unit}. The bound is on the mean loss of those others, and on no new data."
)
_NO_OTHER_CLASS = "The collection has no class that the training rows lack."
_ON_AVERAGE = (
    'That loss is averaged over the fresh draws of predict_gibbs. of="draw" bounds one actual labelling.'
)


def transductive_certificate(
    evidence: Evidence, terms: Terms, loss: Loss, delta: float, batch: int, of: str
) -> Certificate:
    """Given the rows that the prior saw, the certified ones are a random subset of all the others."""
    delta = check_delta(delta)
    batch = check_count("batch", batch, 1)
    if loss.kind.ranks:
        raise ValueError("batch= needs a loss of one row, and auc is one of pairs")
    if of == "vote" and not loss.kind.is_error_rate:
        raise ValueError(f'with batch=, of="vote" bounds an error rate, not {loss}; use of="draw"')
    low, high = value_range(loss, evidence.nans)
    unit = "groups" if IID_GROUPS in terms.assumptions else "rows"
    sampling = Caution(_RANDOM_PART.format(unit=unit, batch=batch))
    instead = {IID: sampling, IID_GROUPS: sampling, NO_UNSEEN_CLASS: _NO_OTHER_CLASS}
    terms = replace(terms, assumptions=tuple(instead.get(line, line) for line in terms.assumptions))
    kl, terms = checked(evidence, terms.assuming(*[_ON_AVERAGE] * (of == "gibbs")), loss)
    risk = in_unit_range(evidence.risk, (low, high))
    bound = bounds.transductive(risk, kl + terms.penalty, terms.m, batch, delta)
    bound = bounds.vote_factor_two(bound) if of == "vote" else in_loss_units(bound, (low, high))
    details: dict[str, Any] = {"batch": batch, "batch_unit": unit}
    if (low, high) != (0, 1):
        details["value_range"] = [low, high]
    if loss.kind.is_error_rate and of != "gibbs" and unit == "rows":
        details["most_errors"] = math.floor(bound * batch)
    return terms.issue(
        bound=bound, of=of, risk=evidence.risk, kl=kl, delta=delta, method="transductive", **details
    )
