"""The state of a pickled result or learner, as today's classes hold it."""

from dataclasses import fields
from typing import Any

import numpy as np

from gibbspost.migrations.plans import upgraded_plan
from gibbspost.migrations.records import is_current, rechecked, upgraded_record, upgraded_terms
from gibbspost.models.families.kernel import BROKEN_KERNEL, KERNEL_TOLERANCE
from gibbspost.records.sweep import SweepRecord


def upgraded_result(record_type: Any, state: dict[str, Any]) -> dict[str, Any]:
    if "_record" in state:
        record = state["_record"]
        if not hasattr(record, "setup") or is_current(record.setup.terms):
            return state
        stored = dict(vars(record))
    else:  # Version 0.1.0 had the record's fields on the result itself, some with an underscore.
        stored = {name.lstrip("_"): value for name, value in state.items()}
        if "posteriors" in stored:
            stored["posteriors"] = tuple(vars(post)["_record"] for post in stored["posteriors"])
    if record_type is SweepRecord:
        plan = stored["plan"]
        stored |= {"kept": stored["training"], "plan": plan and type(plan)(**upgraded_plan(dict(vars(plan))))}
    names = stored.keys() & {field.name for field in fields(record_type)}
    return {"_record": upgraded_record(record_type(**{name: stored[name] for name in names}))}


def upgraded_learner(state: dict[str, Any]) -> dict[str, Any]:
    if "_schema" not in state or is_current(state["_terms"]):
        return state
    terms = upgraded_terms(state["_terms"])
    if terms.seen is None:  # Version 0.1.0 checked neither the rows nor the kernel.
        fitted = state.get("_voters") or state["_features"]
        terms = rechecked(terms, fitted, plain=True)
        if type(fitted).__name__ == "KernelVoters" and _spoiled_by_centring(fitted):
            terms = terms.failing(BROKEN_KERNEL)
    return state | {"_terms": terms}


def _spoiled_by_centring(voters: Any) -> bool:
    """Whether distances that were expanded about the rows' mean are materially off."""
    rows = voters.kernel.scaling.transform(voters.rows)
    error = np.finfo(float).eps * voters.kernel.gamma * ((rows - rows.mean(axis=0)) ** 2).sum(axis=1).max()
    return voters.kernel.kind == "rbf" and not error <= KERNEL_TOLERANCE
