"""A result's training rows, made again from its data."""

import warnings
from dataclasses import replace

import numpy as np

from gibbspost.certificates.pairs import paired
from gibbspost.data import Dataset, Schema
from gibbspost.data.splits import shuffled_examples
from gibbspost.records.setup import Setup, Training


def encoded(schema: Schema, data: Dataset) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # They are about new rows.
        return schema.encode(data.table) if data.table.shape[1] else np.empty((data.m, 0))


def training_rows(setup: Setup, data: Dataset, X: np.ndarray) -> tuple[Training, int]:
    """(the rows of the energy, the number of certified examples). `X` holds the encoded rows."""
    order, ends = shuffled_examples(data.m, data.groups, setup.terms.provenance["split_key"])
    training = Training(X, data.y, order[ends[setup.set_aside] :], data.weights, data.groups)
    m = data.examples - setup.set_aside
    if setup.loss.kind.ranks:
        kept, pairs = paired(training.certified_rows, setup.terms)
        training = replace(training, certified=training.certified[kept])
        m = pairs.m
    return training.only_certified() if setup.certified_only else training, m
