"""Which rows certify a ranking, and how many independent pairs they make (S9)."""

from dataclasses import replace

import numpy as np

from gibbspost.certificates.certificate import IID_GROUPS, Caution
from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows
from gibbspost.data.splits import folds

PAIRS = (
    "The risk is 1 - AUC: the chance that one predictor fails to score a new positive row above a new "
    "negative one. m is the number of certified examples in the smaller class."
)
GROUPS = "The groups are independent draws. Each row of a pair is a random one of its class from a new group."
ONE_CLASS_A_GROUP = "No group has rows of both classes, as none of these has."
HALVED = (
    "Some groups have rows of both classes, so half of the groups gave their positive rows and the other "
    "half their negative ones. A pair's two rows come from different groups."
)


def paired(rows: Rows, terms: Terms) -> tuple[np.ndarray, Terms]:
    """(a mask of the certified `rows` that count, the terms of their pairs).

    The positive examples must be independent of the negative ones, so no group may give both. The groups are
    dealt to the two sides in the order of `rows`, which must not depend on the data.
    """
    kept = np.ones(len(rows.y), bool)
    notes = [PAIRS]
    if rows.groups is not None:
        stated = (Caution(GROUPS) if line == IID_GROUPS else line for line in terms.assumptions)
        terms = replace(terms, assumptions=tuple(stated))
        if np.intersect1d(rows.groups[rows.y == 0], rows.groups[rows.y == 1]).size:
            kept = folds(len(rows.y), rows.groups, 2) == rows.y
            notes = [PAIRS, HALVED]
        else:
            notes.append(ONE_CLASS_A_GROUP)
    m = min(rows.take(kept & (rows.y == code)).examples for code in (0, 1))
    if not m:
        raise ValueError(
            "the auc loss needs certified rows of both classes, and one class has none. Get more rows of "
            "it, or set fewer rows aside for the prior"
        )
    provenance = {**terms.provenance, "loss": "auc"}
    return kept, replace(terms.resting_on(), m=m, provenance=provenance).assuming(*map(Caution, notes))
