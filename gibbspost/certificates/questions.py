"""`loss=` and `given=`: the evidence about another loss (S6) or about one class (S7), from a run's counts.

Neither changes Khat, which always subtracts the energy that was sampled.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost._support.messages import listing
from gibbspost.certificates.certificate import Caution
from gibbspost.certificates.evidence import Evidence, with_joint_error
from gibbspost.certificates.terms import Terms
from gibbspost.models.losses.costs import cost_table
from gibbspost.models.losses.loss import Loss, check_loss, in_class_order, settle_task
from gibbspost.models.scoring.ensemble import NoClassesError

NOT_RECORDED = "this result did not record what {} needs. Run it again with the same data and options"
_ASKED_BLIND = "The loss and the class were chosen without looking at these rows."


def narrowed(
    evidence: Evidence, terms: Terms, sampled: Loss, classes: np.ndarray | None, loss: Any, given: Any
) -> tuple[Evidence, Terms, Loss]:
    """The evidence, terms and loss of the question. `loss=None` is the sampled one, `given=None` all rows."""
    asked = (
        sampled if is_sampled(loss, sampled, classes) else _check_asked(check_loss(loss), sampled, classes)
    )
    if asked is sampled and given is None:
        return evidence, terms, sampled
    if sampled.kind.ranks:
        raise ValueError(
            "a ranking names no class, so its only certificate is for auc, on both classes together"
        )
    if classes is None:
        raise ValueError("given= names a class, and this result is a regression")
    if (counts := evidence.counts) is None:
        raise ValueError(NOT_RECORDED.format("loss=" if given is None else "given="))
    code = None if given is None else class_code(given, classes)
    place, label = (-1, None) if code is None else (code, classes.tolist()[code])
    if not counts.sizes[place]:
        raise ValueError(
            f"the class {label!r} has no certified rows, since all of its rows were set aside for the "
            "prior. Get more rows of it, or set fewer rows aside"
        )
    risk = float(counts.risks[place])
    if asked is not sampled:
        if counts.confusion is None:
            raise NoClassesError
        risk = counts.mean_cost(cost_table(asked.kind.costs or 1 - np.eye(len(classes))), code)
    evidence = with_joint_error(replace(evidence, risk=risk), float(counts.joint_errors[place]))
    if terms.prior_risks:
        terms = replace(terms, prior_risks=(terms.prior_risks[place],))
    return evidence, stating(replace(terms, m=int(counts.sizes[place])), asked, label), _on_class(asked, code)


def stating(terms: Terms, loss: Loss, label: Any) -> Terms:
    """With the loss that is bounded, and the class unless `label` is None."""
    stated = {"loss": repr(loss)}
    subject = f"The bound is on the loss {loss}"
    if label is not None:
        terms = terms.resting_on(label)
        stated["given"] = label
        subject += f", among rows whose true class is {label!r}; m counts the examples that have such a row"
    terms = replace(terms, provenance={**terms.provenance, **stated})
    return terms.assuming(Caution(f"{subject}."), _ASKED_BLIND)


def is_sampled(loss: Any, sampled: Loss, classes: np.ndarray | None) -> bool:
    """Whether `loss=` names the loss that was sampled, as None does."""
    if loss is None:
        return True
    asked = in_class_order(check_loss(loss), classes)
    return sampled.task in asked.kind.tasks and replace(asked, task=asked.task or sampled.task) == sampled


def _check_asked(asked: Loss, sampled: Loss, classes: np.ndarray | None) -> Loss:
    if classes is None:
        raise ValueError(f"a regression is certified only for the loss that was sampled, {sampled}")
    if not asked.kind.reads_labels:
        raise ValueError(
            f'the run kept the counts for loss="zero_one", any Loss.costs and the sampled loss, {sampled}. '
            f"To certify {asked}, sample it"
        )
    return settle_task(asked, classes)


def _on_class(loss: Loss, code: int | None) -> Loss:
    """One class meets only its own row of costs, whose narrower range gives a tighter bound."""
    if code is None or (costs := loss.kind.costs) is None or min(costs[code]) == max(costs[code]):
        return loss
    low = min(costs[code])
    high = max(costs[code])
    others = np.where(np.eye(len(costs), dtype=bool), low, high)
    return replace(Loss.costs([*others[:code], costs[code], *others[code + 1 :]]), task=loss.task)


def class_code(given: Any, classes: np.ndarray) -> int:
    labels = classes.tolist()
    if np.ndim(given) or given not in labels:
        raise ValueError(f"given= takes one of the classes, {listing(classes)}; got {given!r}")
    return labels.index(given)
