"""`holdout`: the certificate of any fitted predictor, from rows that it has not seen."""

import hashlib
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost._support.checks import check_count, check_delta
from gibbspost._support.keywords import verb
from gibbspost._support.messages import listing
from gibbspost._version import __version__
from gibbspost.certificates.certificate import Caution, Certificate
from gibbspost.certificates.evidence import under_loss, value_range
from gibbspost.certificates.held_out import held_out_certificate
from gibbspost.certificates.pairs import paired
from gibbspost.certificates.questions import stating
from gibbspost.certificates.relative import Contrast, relative_certificate
from gibbspost.certificates.terms import Terms, independence
from gibbspost.data import Dataset, Rows, Unencoded, labels, read_unencoded
from gibbspost.data.arrays import as_matrix
from gibbspost.data.repeats import find_copies
from gibbspost.data.row_values import require_groups
from gibbspost.data.sparse import Matrix, folded
from gibbspost.data.splits import shuffled_examples, split_key
from gibbspost.models.losses.loss import Loss, check_loss, data_task
from gibbspost.models.losses.ranking import class_shares, misranked
from gibbspost.records.contrasts import fixed_difference_law
from gibbspost.results.answers import (
    as_fitted,
    can_predict,
    known_classes,
    losses_of_labels,
    losses_of_numbers,
    ranking_scores,
)
from gibbspost.results.baseline import check_baseline, measure_baseline, require_finite
from gibbspost.results.fitted import fitted_by_us
from gibbspost.tables.libraries import is_pandas

UNSEEN = (
    "The classifier has not seen these rows: it was fitted, tuned and chosen without them, and so was any "
    "preprocessing upstream."
)
UNSEEN_GROUPS = "It has seen no other rows of these groups either."
ROW_BY_ROW = "The classifier treats each row alone."
NO_GROUPS = (
    "The classifier was fitted on groups of rows, and these rows have none. Pass groups=, or groups=False if "
    "these rows are independent."
)
GUESSED_CLASSES = (
    "The loss takes the classes in this order: {}. They were read from these rows and the answers, so no "
    "class may be missing from both."
)
_ZERO_ONE = Loss("zero_one")


@verb
def holdout(
    classifier: Any,
    data: Any,
    *,
    delta: float = 0.05,
    loss: str | Loss = "zero_one",
    given: Any = None,
    against: Any = None,
    target: str | Sequence[str] | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    reserve: int | None = None,
    split_seed: int = 0,
    seed: int = 0,
    progress: bool | None = None,
) -> Certificate:
    """Bound a fitted predictor's error rate, or another bounded loss, from rows that it has not seen.

    The bound is Clopper and Pearson's upper limit if a row's loss takes two values and there are no
    groups. Otherwise it is Chernoff's. To keep the best of K classifiers, pass `delta / K`.

    Args:
        classifier: An object with a `predict` method, or a function, that returns one label for each row. It
            gets your own `X`, or your table's columns without the target and those in `drop`, unencoded.
        data: `(X, y)`, a DataFrame or a file's path. The rows may all be of one class.
        delta: The chance that the bound fails.
        loss: `"zero_one"`, a `Loss.costs`, or a regression loss with a `value_range`. A classification loss
            of your own gets each predicted label as scores: ±1, or an indicator for each class. `"auc"` ranks
            by `decision_function`, or else by `predict_proba`, or else by the answers themselves.
        given: A class label, to bound the risk on that class alone.
        against: A baseline, in the same form as `classifier`, that has not seen these rows either. The bound
            is then on the classifier's risk minus the baseline's, and is negative if it proves a gain.
        target: The column that holds the labels, for a table.
        drop: Columns of a table to leave out.
        groups: A column's name, or one label a row. A group is then one example. The classifier must have
            seen no row of these groups, and it does not get that column. For one of our own results, the
            default is the column that it was fitted with. `False` says that the rows are independent.

    Nothing is fitted, split or drawn, so `reserve`, `split_seed`, `seed` and `progress` have no effect.

    Returns:
        A `Certificate`, whose `of` is `"classifier"`.

    Raises:
        ValueError: If the loss has no range or needs scores, or a predictor does not give one answer a row in
            the labels' own terms.

    Examples:
        >>> rule = lambda X: X[:, 0] > 0
        >>> gp.holdout(rule, (X, y)).method
        'binomial'
        >>> gp.holdout(rule, (X, y), against=lambda X: X[:, 1] > 0).method
        'relative'
    """
    delta = check_delta(delta)
    for name, value in {
        "reserve": 0 if reserve is None else reserve,
        "split_seed": split_seed,
        "seed": seed,
    }.items():
        check_count(name, value, 0)
    if not can_predict(classifier):
        raise ValueError(
            "holdout takes a fitted classifier first, then the data: an object with a predict method, or a "
            f"function; got {type(classifier).__name__}"
        )
    _check_question(loss := check_loss(loss), given)
    if against is not None:
        check_baseline(against, loss)
    task = data_task(loss)
    classes = known_classes(classifier)
    own = fitted_by_us(classifier)
    fitted = None if own is None else own.schema
    rows = read_unencoded(
        data, target=target, drop=drop, task=task, classes=classes, groups=groups, fitted=fitted
    )
    had_groups = any(each is not None and each.had_groups for each in (own, fitted_by_us(against)))
    faults = [NO_GROUPS] * (had_groups and rows.groups is None and not rows.independent)
    return certify_held_out(classifier, rows, delta, *faults, loss=loss, given=given, against=against)


def certify_held_out(
    classifier: Any,
    rows: Unencoded,
    delta: float,
    *faults: str,
    loss: Loss = _ZERO_ONE,
    given: Any = None,
    against: Any = None,
    **provenance: Any,
) -> Certificate:
    """The certificate, with any further `faults` and `provenance` of the caller's split."""
    if not len(rows.y):
        raise ValueError("there are no rows to certify")
    require_groups(rows.groups)
    of_numbers = data_task(loss) != "classification"
    y = labels.real_targets(rows.y, rows.locate) if of_numbers else labels.as_vector(rows.y)
    held = Rows(as_fitted(classifier, rows), y, groups=rows.groups)
    limits = value_range(loss)
    terms = _terms(classifier, held, rows.table, of_numbers, provenance)
    terms = replace(terms, faults=(*terms.faults, *faults, *rows.repeat_faults))
    if loss.kind.ranks:
        scores, codes = ranking_scores(classifier, held.X, y)
        # The groups are dealt to the two sides in an order that the data's own cannot affect.
        key = split_key(terms.provenance["data_hash"].encode(), 0)
        order = shuffled_examples(len(y), rows.groups, key)[0]
        scored = Rows(scores, codes, groups=rows.groups).take(order)
        kept, terms = paired(scored, terms)
        risk = misranked(scored.X[None, kept], *class_shares(scored.take(kept)))[0]
        return held_out_certificate(terms, risk, delta, limits, two_valued=False)
    found = (losses_of_numbers if of_numbers else losses_of_labels)(classifier, loss, held.X, y)
    scored = held._replace(X=found.values)
    if found.are_guessed and found.classes is not None:
        terms = terms.assuming(Caution(GUESSED_CLASSES.format(listing(found.classes))))
    # The values that a row's loss can take, where they are few.
    possible = np.ravel(loss.kind.costs or (0, 1)) if loss.kind.reads_labels else np.zeros(0)
    if given is not None:
        scored, given = _of_class(scored, given)
        if found.costs is not None and np.ptp(found.costs[given]):
            possible = np.array(found.costs[given])
            limits = (float(possible.min()), float(possible.max()))
    if given is not None or not loss.kind.counts_errors:
        terms = stating(replace(terms, m=scored.examples), loss, given)
    value_range(loss, int(np.isnan(scored.X).sum()))  # It raises if a loss was NaN.
    two_valued = len(set(possible)) == 2 and rows.groups is None
    terms = under_loss(terms, loss, found.clipped)
    if against is None:
        return held_out_certificate(terms, scored.mean(scored.X), delta, limits, two_valued=two_valued)
    classes = found.classes
    if classes is None and not of_numbers:
        known = known_classes(classifier)
        classes = np.unique(y if known is None else [*y.tolist(), *known.tolist()])
    baseline, terms = measure_baseline(against, loss, rows, y, classes, terms)
    baseline = require_finite(baseline if given is None else baseline[y == given])
    law = fixed_difference_law((scored.X - baseline) / (limits[1] - limits[0]), scored)
    contrast = Contrast(law, float(scored.mean(baseline)))
    return relative_certificate(terms, contrast, 0.0, delta, limits, "classifier")


def _check_question(loss: Loss, given: Any) -> None:
    of_numbers = data_task(loss) != "classification"
    if loss.kind.name and not (of_numbers or loss.kind.is_stepped):
        raise ValueError(
            f'holdout sees predicted labels or numbers, and {loss} is a loss of scores. Use "zero_one", '
            '"auc", Loss.costs, a regression loss with a value_range, or a Loss of your own'
        )
    value_range(loss)  # It raises unless the loss is bounded.
    if given is not None and (of_numbers or loss.kind.ranks):
        raise ValueError(f"given= names a class, and the loss {loss} has no risk on one class")


def _of_class(rows: Rows, given: Any) -> tuple[Rows, Any]:
    """(the rows whose label is `given`, that label as they spell it)."""
    present = np.unique(rows.y)
    if np.ndim(given) or given not in present.tolist():
        raise ValueError(
            f"given={given!r} names a class that has no rows here, so there is nothing to certify; the "
            f"labels are {listing(present)}"
        )
    label = present.tolist()[present.tolist().index(given)]
    return rows.take(rows.y == label), label


def _terms(classifier: Any, rows: Rows, table: Any, of_numbers: bool, provenance: dict[str, Any]) -> Terms:
    fingerprint = _fingerprint(table, rows, of_numbers)
    own = fitted_by_us(classifier)
    terms = Terms(
        rows.examples,
        () if own is None else own.faults_on(rows.X, fingerprint),
        (independence(rows.groups), UNSEEN, ROW_BY_ROW),
        provenance={"data_hash": fingerprint, "version": __version__, **provenance},
    )
    if rows.groups is not None:
        terms = terms.assuming(UNSEEN_GROUPS)
    if (numbers := _as_numbers(table)) is None:
        return terms
    classes, y = (None, rows.y) if of_numbers else np.unique(rows.y, return_inverse=True)
    distinct, copies = find_copies(Rows(numbers, y, groups=rows.groups), regression=of_numbers)
    return terms.with_copies(copies, distinct.y, classes)


def _fingerprint(X: Any, rows: Rows, of_numbers: bool) -> str:
    """The hash that the other verbs give these rows, if they can read them."""
    classes, y = (None, rows.y) if of_numbers else np.unique(rows.y, return_inverse=True)
    if is_pandas(X):
        return Dataset(X, y, classes, groups=rows.groups).fingerprint
    if not hasattr(X, "toarray"):
        with suppress(ValueError):
            return Dataset(as_matrix(X), y, classes, groups=rows.groups).fingerprint
    return hashlib.sha256(
        pickle.dumps((X, rows.y) if rows.groups is None else (X, rows.y, rows.groups))
    ).hexdigest()


def _as_numbers(X: Any) -> Matrix | None:
    """The rows as a matrix in which to look for copies. Text gets codes. None for what is no table."""
    if hasattr(X, "tocsr") and X.ndim == 2:
        return folded(X)
    if is_pandas(X) and X.shape[1]:
        from gibbspost.data.encoding import as_marks

        return np.column_stack([as_marks(column) for _, column in X.items()])
    with suppress(ValueError, TypeError):
        if (rows := np.asarray(X)).dtype.kind in "fiu":
            return np.nan_to_num(rows.reshape(len(rows), -1).astype(float))
    return None
