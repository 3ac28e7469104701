"""Records from before format 3, whether a file or a pickle held them. Their terms name no `split_key`."""

from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows
from gibbspost.data.repeats import remember
from gibbspost.models.base import Fitted
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.sweep import SweepRecord


def is_current(terms: Terms) -> bool:
    return "split_key" in terms.provenance


def upgraded_record(record: Any) -> Any:
    if not hasattr(record, "setup") or is_current(record.setup.terms):
        return record
    if isinstance(record, SelectionRecord):
        return replace(
            record,
            posteriors=tuple(map(upgraded_record, record.posteriors)),
            global_terms=upgraded_terms(record.global_terms),
            local_terms=upgraded_terms(record.local_terms),
        ).with_faults_of_models()
    setup = record.setup
    if isinstance(record, SweepRecord) and record.starts is not None:  # It kept one walker at each lam.
        record = replace(record, starts=record.starts[:, :, None])
    rows = record.training.rows if isinstance(record, SweepRecord) else None
    # Without their targets or their groups, rows that repeat need not be copies.
    plain = setup.schema.classes is not None and setup.schema.groups is None
    terms = rechecked(upgraded_terms(setup.terms), setup.predictor, plain, rows, setup.schema.classes)
    # Format 1 had no pairs, and did not state how many examples it had set aside.
    set_aside = setup.set_aside if setup.loss.kind.ranks else setup.m - terms.m
    return replace(record, setup=replace(setup, terms=terms, set_aside=set_aside))


def upgraded_terms(terms: Terms) -> Terms:
    """The permutation was seeded by `split_seed` alone. A pickle of version 0.1.0 lacks some fields."""
    stored = vars(terms)
    version = {} if "method" in stored else {"version": "0.1.0"}
    provenance = {**version, **terms.provenance, "split_key": terms.provenance.get("split_seed")}
    seen = terms.seen if getattr(terms.seen, "bits", 32) == 32 else None
    return replace(terms, provenance=provenance, seen=seen, shares_events=stored.get("shares_events", False))


def rechecked(
    terms: Terms, fitted: Fitted, plain: bool, rows: Rows | None = None, classes: np.ndarray | None = None
) -> Terms:
    """With today's checks on the `rows`, or else on those that the model keeps."""
    kept = fitted.kept_rows
    found = Terms(terms.m)
    if rows is not None:
        found = found.knowing(rows, classes)
    elif kept is not None and plain:
        found = found.knowing(Rows(kept, np.zeros(len(kept))), None)
    elif kept is not None:
        found = replace(found, seen=remember(kept, np.zeros(len(kept), bool)))
    if kept is not None:
        found = found.under(fitted.conditions(kept))
    return replace(terms.with_faults_of(found), seen=terms.seen or found.seen)
