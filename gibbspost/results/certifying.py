"""`against=` and `batch=`: the certificates that need more than a result's own record."""

from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost._support.checks import check_option
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import checked, value_range
from gibbspost.certificates.questions import class_code
from gibbspost.certificates.relative import Contrast, relative_certificate
from gibbspost.certificates.transductive import transductive_certificate
from gibbspost.data import Rows
from gibbspost.migrations.faults import faults_of_older_result, was_split_by_place
from gibbspost.records.contrasts import difference_law
from gibbspost.records.differences import MismatchError
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.training import encoded, training_rows
from gibbspost.results.baseline import check_baseline, measure_baseline, require_finite
from gibbspost.results.same_data import as_given, same_data
from gibbspost.storage.withholding import with_rows

Record = PosteriorRecord | SelectionRecord


def other_certificate(
    record: Record,
    delta: float | None,
    theorem: dict[str, Any],
    of: str,
    loss: Any,
    given: Any,
    against: Any,
    data: Any,
    batch: int | None,
) -> Certificate | None:
    """None if neither is asked for. `theorem` holds the options that choose among the usual bounds."""
    if against is None and data is not None:
        raise ValueError("data= gives the training rows to the baseline in against=, which is missing")
    if against is None and batch is None:
        return None
    if against is not None and batch is not None:
        raise ValueError("against= and batch= are two different certificates; ask for one at a time")
    for name in (name for name, value in theorem.items() if value is not None):
        raise ValueError(
            f"{'batch' if against is None else 'against'}= has its own theorem; leave out {name}="
        )
    check_option("of", of, ("gibbs", "draw", "vote"))
    delta = record.setup.delta if delta is None else delta
    if batch is None:
        return _against(record, delta, of, loss, given, against, data)
    if given is not None:
        raise ValueError(
            "batch= cannot take given=, since nobody knows how many other rows are of that class"
        )
    if record.setup.set_aside and was_split_by_place(record.setup):
        raise ValueError(
            "batch= needs a random split, and this result is from a release that split the rows by their "
            "places. Run it again"
        )
    return transductive_certificate(*record.about(of, loss, None), delta, batch, of)


def _against(
    record: Record, delta: float, of: str, loss: Any, given: Any, against: Any, data: Any
) -> Certificate:
    if of == "vote":
        raise ValueError(
            'no theorem bounds the vote\'s gain. Use of="draw", or holdout(against=) on new rows'
        )
    evidence, terms, loss = record.about(of, loss, given)
    check_baseline(against, loss)
    limits = value_range(loss, evidence.nans)
    if data is None:
        raise ValueError("against= needs the training data too, to run the baseline on it. Pass it as data=")
    setup = record.setup
    classes = record.setup.schema.classes
    dataset = same_data(setup, data)
    record = with_rows(record, dataset)
    X = encoded(setup.schema, dataset)
    certified = training_rows(replace(setup, certified_only=False), dataset, X)[0].certified
    if given is not None and classes is not None:
        certified = certified[dataset.y[certified] == class_code(given, classes)]
    rows = Rows(X, dataset.y, groups=dataset.groups).take(certified)
    if rows.examples != terms.m:
        raise MismatchError(
            f"the result states {terms.m} certified examples, and its data gives {rows.examples}"
        )
    if was_split_by_place(setup):
        for post in record.posteriors if isinstance(record, SelectionRecord) else [record]:
            found = dataset.faults + faults_of_older_result(
                post, dataset, encoded(post.setup.schema, dataset)
            )
            terms = replace(terms, faults=tuple(dict.fromkeys(terms.faults + found)))
    y = setup.schema.labels(dataset.y)
    losses, terms = measure_baseline(against, loss, as_given(setup, data), y, classes, terms)
    losses = require_finite(losses[certified])
    laws = []
    for weight, own, ensemble in [record.picked_part] if of == "draw" else record.parts:
        own_X = X if own.schema is setup.schema else encoded(own.schema, dataset)
        laws.append(weight * difference_law(ensemble, loss, rows._replace(X=own_X[certified]), losses))
    kl, terms = checked(evidence, terms, loss)
    contrast = Contrast(np.sum(laws, axis=0), float(rows.mean(losses)))
    return relative_certificate(terms, contrast, kl, delta, limits, of)
