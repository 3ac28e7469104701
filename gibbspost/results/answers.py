"""What a user's fitted predictor answers on held-out rows, checked, and what those answers cost."""

from typing import Any, NamedTuple

import numpy as np

from gibbspost._support.messages import listing, locate_rows, warn
from gibbspost.data import Unencoded, labels
from gibbspost.models.base import View
from gibbspost.models.losses.costs import cost_table, with_other_labels
from gibbspost.models.losses.loss import Loss, settle_task
from gibbspost.models.scoring.ensemble import expected_losses
from gibbspost.results.base import record_of
from gibbspost.results.predicting import Predicting
from gibbspost.tables.libraries import is_pandas


class Losses(NamedTuple):
    """Each row's loss, and how many were clipped. `costs` has the row of a cost matrix for each label.

    `classes` lists the classes if their order matters, and `are_guessed` says that the predictor does not
    know them.
    """

    values: np.ndarray
    clipped: int = 0
    costs: dict[Any, tuple[float, ...]] | None = None
    classes: np.ndarray | None = None
    are_guessed: bool = False


def known_classes(predictor: Any) -> np.ndarray | None:
    known = getattr(predictor, "classes_", getattr(predictor, "classes", None))
    return labels.as_vector(known) if known is not None and np.ndim(known) == 1 else None


def as_fitted(predictor: Any, rows: Unencoded) -> Any:
    """The rows for this predictor. A scikit-learn estimator that was fitted on an array gets an array."""
    nameless = hasattr(predictor, "n_features_in_") and not hasattr(predictor, "feature_names_in_")
    return rows.table.to_numpy() if nameless and is_pandas(rows.table) else rows.X


def can_predict(predictor: Any) -> bool:
    return callable(getattr(predictor, "predict", predictor)) and not isinstance(predictor, type)


def labels_from(predictor: Any, X: Any, count: int) -> np.ndarray:
    return _one_a_row(getattr(predictor, "predict", predictor)(X), count, "labels")


def losses_of_numbers(predictor: Any, loss: Loss, X: Any, y: np.ndarray) -> Losses:
    predicted = np.asarray(getattr(predictor, "predict", predictor)(X))
    if predicted.dtype.kind not in "biuf":
        raise ValueError(f"the loss {loss} needs predicted numbers, and the answers are {predicted.dtype}")
    # The user's own loss may read several numbers a row, such as the ends of an interval.
    if not (
        callable(loss.fn) and predicted.ndim == 2 and len(predicted) == len(y) and predicted.shape[1] > 1
    ):
        predicted = _one_a_row(predicted, len(y), "numbers")
    return losses_of_scores(settle_task(loss, None), predicted.astype(np.float64), y)


def losses_of_labels(predictor: Any, loss: Loss, X: Any, y: np.ndarray) -> Losses:
    answers = labels_from(predictor, X, len(y))
    known = known_classes(predictor)
    _check_answers(y, known, answers)
    if loss.kind.counts_errors:
        return losses_of_answers(loss, answers, y, None)
    found = losses_of_answers(loss, answers, y, _classes(loss, y, known, answers))
    return found._replace(are_guessed=known is None and loss.kind.labels is None)


def losses_of_answers(loss: Loss, answers: np.ndarray, y: np.ndarray, classes: np.ndarray | None) -> Losses:
    """Only the 0-1 loss does without the `classes`."""
    if classes is None:
        return Losses(np.array([a != b for a, b in zip(answers.tolist(), y.tolist(), strict=True)], float))
    loss = settle_task(loss, classes)
    true = labels.match_classes(y, classes, locate_rows)
    position = {label: code for code, label in enumerate(classes.tolist())}
    named = np.array([position.get(answer, len(classes)) for answer in answers.tolist()])
    if (costs := loss.kind.costs) is not None:
        return Losses(cost_table(costs)[true, named], 0, dict(zip(position, costs, strict=True)), classes)
    votes = np.array([-1.0, 1.0, 0.0]) if loss.task == "binary" else np.eye(len(classes) + 1)[:, :-1]
    return losses_of_scores(loss, votes[named], true)._replace(classes=classes)


def _classes(loss: Loss, y: np.ndarray, known: np.ndarray | None, answers: np.ndarray) -> np.ndarray:
    """A matrix of costs may cover classes that the classifier never saw, or that these rows lack."""
    named = _named(answers) if known is None else known.tolist()
    if loss.kind.labels is not None:
        return with_other_labels(np.unique([*y.tolist(), *named]), loss.kind.labels)
    return np.unique(named if known is not None and loss.kind.costs is None else [*y.tolist(), *named])


def ranking_scores(predictor: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(one score a row, which is high for the second class; the rows' class codes)."""
    known = known_classes(predictor)
    classes = np.unique(y) if known is None else known
    if len(classes) != 2:
        raise ValueError(f"the auc loss needs rows of two classes; got {listing(classes)}")
    if hasattr(predictor, "decision_function"):
        scores = predictor.decision_function(X)
    elif hasattr(predictor, "predict_proba") and not _predicts_scores(predictor):
        scores = np.asarray(predictor.predict_proba(X))[:, 1]
    else:
        scores = getattr(predictor, "predict", predictor)(X)
    scores = _one_a_row(scores, len(y), "scores")
    if scores.dtype.kind not in "biuf":
        raise ValueError(
            "the auc loss needs scores, and these answers are labels; pass a function that scores"
        )
    return scores.astype(np.float64), labels.match_classes(y, classes, locate_rows)


def _predicts_scores(predictor: Any) -> bool:
    """Our own ranking or regression has no chances to give."""
    return isinstance(predictor, Predicting) and (
        predictor.classes is None or record_of(predictor).setup.loss.kind.ranks
    )


def losses_of_scores(loss: Loss, scores: np.ndarray, y: np.ndarray) -> Losses:
    if callable(loss.fn):
        from gibbspost.models.user.functions import check_loss_on_plain_scores

        check_loss_on_plain_scores(loss, y, 1 if scores.ndim == 1 else scores.shape[1])
    values, clipped = expected_losses(loss, View(lambda _: scores[None, :, None]), None, y)
    return Losses(values[0], clipped)


def _one_a_row(predicted: Any, count: int, what: str) -> np.ndarray:
    answers = np.asarray(predicted)
    if answers.shape not in ((count,), (count, 1)):
        raise ValueError(f"the classifier returned shape {answers.shape}; expected {count} {what}, one a row")
    return answers.reshape(count)


def _named(answers: np.ndarray) -> list[Any]:
    return [answer for answer in answers.tolist() if answer is not None and answer == answer]


def _check_answers(y: np.ndarray, known: np.ndarray | None, answers: np.ndarray) -> None:
    """Refuse a classifier that plainly answers in other terms than the labels."""
    names = set(_named(answers) if known is None else known.tolist())
    present = set(y.tolist())
    shown = f"{listing(list(names), 5)}, but the labels are {listing(np.unique(y), 5)}"
    are_scores = sum(isinstance(name, float) and not name.is_integer() for name in names - present) > 1
    other_type = any(isinstance(name, str) != (y.dtype.kind == "U") for name in names)
    if are_scores or (names.isdisjoint(present) and (known is not None or other_type)):
        raise ValueError(
            f"the classifier answers {shown}; it must return labels, not scores or codes. For predicted "
            "numbers, pass a regression loss with a value_range"
        )
    if present - names and (known is not None or (names - present and len(present) > 1)):
        warn(f"The classifier answers {shown}. Rows with any other label count as errors.")
