"""The user's baseline: its loss on each row, and what is known against it."""

from typing import Any, NamedTuple

import numpy as np

from gibbspost._support.messages import listing
from gibbspost.certificates.certificate import Caution
from gibbspost.certificates.terms import Terms
from gibbspost.data import Unencoded, labels
from gibbspost.models.losses.loss import Loss
from gibbspost.results import answers
from gibbspost.results.fitted import fitted_by_us

_OWN_LOSS = "The loss gets the baseline's label as its scores: ±1, or an indicator for each class."


class Baseline(NamedTuple):
    """`terms` are the certificate's, with what the baseline adds."""

    losses: np.ndarray
    terms: Terms


def check_baseline(against: Any, loss: Loss) -> None:
    if not answers.can_predict(against):
        raise ValueError(
            "against= takes a fitted baseline: an object with a predict method, or a function that answers "
            f"for each row; got {type(against).__name__}"
        )
    if loss.kind.ranks:
        raise ValueError("against= needs a loss of one row, and auc is one of pairs")


def measure_baseline(
    against: Any, loss: Loss, rows: Unencoded, y: np.ndarray, classes: np.ndarray | None, terms: Terms
) -> Baseline:
    """`y` holds the rows' labels or numbers, and `classes` the labels in the order that `loss` takes them.

    An answer that cannot be read is refused. To count it as an error would invent a gain.
    """
    X = answers.as_fitted(against, rows)
    if classes is None:
        values = answers.losses_of_numbers(against, loss, X, y).values
    elif loss.kind.name and not (loss.kind.is_error_rate or loss.kind.reads_labels):
        codes = labels.match_classes(y, classes, rows.locate)
        values = answers.losses_of_scores(loss, _scores(against, loss, X, len(y), classes), codes).values
    else:
        named = _labels(against, loss, X, y, classes)
        order = None if loss.kind.is_error_rate else classes
        values = answers.losses_of_answers(loss, named, y, order).values
        terms = terms if loss.kind.name else terms.assuming(Caution(_OWN_LOSS))
    if (own := fitted_by_us(against)) is not None:
        for fault in own.faults_on(X, terms.provenance["data_hash"], "baseline"):
            terms = terms.failing(fault)
    return Baseline(values, terms)


def require_finite(losses: np.ndarray) -> np.ndarray:
    if count := np.count_nonzero(~np.isfinite(losses)):
        raise ValueError(f"the baseline's loss is NaN on {count:,} certified rows; repair its answers there")
    return losses


def _labels(against: Any, loss: Loss, X: Any, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    named = answers.labels_from(against, X, len(y))
    allowed = set(classes.tolist())
    known = answers.known_classes(against)
    # It may know a class that these rows lack. That answer is an error, but no other loss has a value for it.
    if loss.kind.is_error_rate and known is not None and allowed <= set(known.tolist()):
        allowed = set(known.tolist())
    if strange := [answer for answer in dict.fromkeys(named.tolist()) if answer not in allowed]:
        raise ValueError(
            f"the baseline answers {listing(strange, 5)}, but the labels are {listing(classes, 5)}. It must "
            "return one of them for every row, not a score or a code"
        )
    return named


def _scores(against: Any, loss: Loss, X: Any, count: int, classes: np.ndarray) -> np.ndarray:
    known = answers.known_classes(against)
    if not hasattr(against, "decision_function") or (
        known is not None and known.tolist() != classes.tolist()
    ):
        raise ValueError(
            f"{loss} is a loss of scores, so the baseline needs a decision_function for the classes "
            f'{listing(classes)}. To compare error rates, pass loss="zero_one"'
        )
    scores = np.asarray(against.decision_function(X), np.float64)
    wanted = (count,) if loss.task == "binary" else (count, len(classes))
    if scores.shape != wanted:
        raise ValueError(f"the baseline's decision_function returned shape {scores.shape}; expected {wanted}")
    return scores
