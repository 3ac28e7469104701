"""The stored fields of each object in a file of format 1 or 2. `records` then upgrades the whole."""

from typing import Any

import numpy as np

from gibbspost.migrations.plans import upgraded_plan

OLDEST_VERSION = 1
_NEWEST_TO_UPGRADE = 2


def upgraded_fields(version: int, tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    if version > _NEWEST_TO_UPGRADE:
        return fields
    if tag == "plan":
        return upgraded_plan(fields)
    if tag == "seen_rows":
        return {name: value for name, value in fields.items() if name != "bits"}
    if tag == "terms":
        # A file kept too few bits of each row to recognise a few rows among others.
        return {"shares_events": False, **fields, "seen": None}
    return fields


def require_distinct_answers(answers: np.ndarray, weights: np.ndarray) -> None:
    """Format 1 tried voters on inputs that ignore the data's range. Those must tell them apart."""
    _, first, group = np.unique(answers, return_index=True, return_inverse=True)
    if len(alike := np.flatnonzero(weights != weights[first[group]])):
        raise ValueError(
            f"voters {first[group[alike[0]]]} and {alike[0]} have different weights, but the check in this "
            "older file cannot tell them apart, so the certificate might be about other voters. Load it "
            "without model= to read its certificate. To predict, run it again: Voters are summed exactly, so "
            "the same data and options give the same result"
        )
