"""`verify`: recompute a result's certificate from its data."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gibbspost._support.keywords import verb
from gibbspost.api.load import load
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.terms import Terms
from gibbspost.data import Dataset, Rows
from gibbspost.migrations.faults import faults_of_older_result, was_split_by_place
from gibbspost.records.differences import Differences, MismatchError
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.training import encoded
from gibbspost.records.verifying import training_of, verified_posterior, verified_selection, verified_sweep
from gibbspost.results.base import Savable, record_of
from gibbspost.results.continuing import replay_particles
from gibbspost.results.same_data import same_data
from gibbspost.storage.withholding import Record, with_rows
from gibbspost.views.report import usual_certificates


@verb
def verify(
    result: Any,
    data: Any,
    *,
    target: str | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
) -> Certificate:
    """Recompute a result's certificate from the data that it was made from, and return it.

    It checks the data's hash, the certified rows, their risk and counts by class, each draw's energy, Khat
    and the ledger's sums. That covers every `of=`, `loss=` and `given=` of the result. log Zhat is taken from
    the file, since only running the sampler again can check it. So are the prior, the draws, and the list of
    choices that the ledger pays for. If the data shows a fault that the run did not look for, the certificate
    is not guaranteed.

    Args:
        result: A `Posterior`, `Selection`, `Sweep` or fitted `GibbsClassifier`, or a saved result's path. One
            that has your own functions needs them: pass `load(path, model=..., loss=...)`.
        data: The training data, with its rows in the same order.
        target: As for `sample`. The default is what the result was made with.
        drop: Likewise.
        groups: Likewise. A file does not keep groups that were given as one value a row.
        sample_weight: Likewise.

    Raises:
        ValueError: If anything differs. The message names each thing, with both values.

    Returns:
        The recomputed `Certificate` of `predict_gibbs`.

    Examples:
        >>> post = gp.sample((X, y), 1.0, draws=10)
        >>> gp.verify(post, (X, y)).guaranteed
        True
    """
    return usual_certificates(verified(result, data, target, drop, groups, sample_weight))["gibbs"]


def verified(
    result: Any, data: Any, target: Any, drop: Sequence[str], groups: Any = None, sample_weight: Any = None
) -> Record:
    """The result's record, with the numbers that the data gives."""
    result = load(result) if isinstance(result, str | os.PathLike) else getattr(result, "posterior_", result)
    if not isinstance(result, Savable):
        raise ValueError(
            "verify takes a Posterior, Selection, Sweep or fitted GibbsClassifier, or the path of a saved "
            f"result; got {type(result).__name__}"
        )
    found = Differences()
    try:
        dataset = same_data(record_of(result).setup, data, target, drop, groups, sample_weight)
    except MismatchError as error:
        raise MismatchError(f"the certificate is not verified: {error}") from None
    record = _asked_afresh(with_rows(record_of(result), dataset), dataset)
    if isinstance(record, SelectionRecord):
        record = verified_selection(record, dataset, found)
    elif isinstance(record, PosteriorRecord):
        record = verified_posterior(record, training_of(record.setup, dataset, found), found)
    else:
        training = training_of(record.setup, dataset, found)
        found.compare("the stored rows", record.training, training)
        found.raise_any()
        best = None if record.path.exact else replay_particles(record, float(record.lams[record.index(None)]))
        record = verified_sweep(record, training, best, found)
    record = _with_conditions_checked(record, dataset, found)
    found.raise_any()
    return record


def _asked_afresh(record: Any, data: Dataset) -> Any:
    """Nothing that the run remembers of its voters is taken on trust."""
    if isinstance(record, SelectionRecord):
        return replace(record, posteriors=tuple(_asked_afresh(post, data) for post in record.posteriors))
    setup = record.setup
    predictor = setup.predictor.remembering(encoded(setup.schema, data))
    return replace(record, setup=replace(setup, predictor=predictor))


def _with_conditions_checked(record: Any, data: Dataset, found: Differences) -> Record:
    """A fault that the run must have seen is a difference. Any other ends the guarantee."""
    if isinstance(record, SelectionRecord):
        posteriors: Any = tuple(_with_conditions_checked(post, data, found) for post in record.posteriors)
        return replace(record, posteriors=posteriors).with_faults_of_models()
    setup = record.setup
    X = encoded(setup.schema, data)
    due = Terms(setup.terms.m, data.faults).knowing(Rows(X, data.y, groups=data.groups), setup.schema.classes)
    due = due.under(setup.predictor.conditions(X))
    if was_split_by_place(setup):
        due = replace(due, faults=due.faults + faults_of_older_result(record, data, X))
    else:
        key = data.split_key(setup.terms.provenance["split_seed"])
        found.require(
            setup.terms.provenance["split_key"] == key, "the split is not the one that the data gives"
        )
        for fault in () if setup.terms.faults else due.faults:
            found.require(False, f"it is stated to be guaranteed, but: {fault}")
    return replace(record, setup=replace(setup, terms=setup.terms.with_faults_of(due)))
