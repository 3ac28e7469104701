"""A result's training data, given again by the user."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gibbspost.certificates.evidence import NO_CERTIFICATE
from gibbspost.data import Dataset, Unencoded, read, read_unencoded
from gibbspost.data.arrays import is_table
from gibbspost.models.losses.loss import data_task
from gibbspost.records.differences import MismatchError
from gibbspost.records.setup import Setup
from gibbspost.storage.withholding import Withheld


def same_data(
    setup: Setup,
    data: Any,
    target: Any = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
) -> Dataset:
    """The data, read as the run read it. Any other data raises a `MismatchError`."""
    if setup.loss.kind.is_likelihood:  # Only a certificate needs rows from a NumPyro function.
        raise ValueError(NO_CERTIFICATE)
    schema = setup.schema
    dataset = read(data, **_reading(setup, data, target, drop, groups, sample_weight))
    stated = setup.terms.provenance.get("data_hash")
    if (
        dataset.fingerprint != stated
        and not schema.from_table
        and dataset.table.shape[1] == len(schema.names)
    ):
        # The run read an array.
        dataset = replace(dataset, table=schema.encode(dataset.table), identifiers=())
    if dataset.fingerprint != stated:
        rows = setup.rows or setup.m
        cause = (
            f"It has {dataset.m:,} rows, and the result was made from {rows:,}"
            if dataset.m != rows
            else "A value, a column's name or type, or the order of the rows or columns differs"
        )
        raise MismatchError(
            f"this is not the result's training data: the data's hash is {dataset.fingerprint[:16]}, and the "
            f"result states {str(stated)[:16]}. {cause}"
        )
    return dataset


def as_given(setup: Setup, data: Any) -> Unencoded:
    """The rows of `same_data`, in the form that the user's own code takes."""
    return read_unencoded(data, **_reading(setup, data))


def _reading(
    setup: Setup,
    data: Any,
    target: Any = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
) -> dict[str, Any]:
    """The options of `read`. Those that are not given are the run's."""
    schema = setup.schema
    by_row = {"groups": groups, "sample_weight": sample_weight}
    by_row = {name: getattr(schema, name) if given is None else given for name, given in by_row.items()}
    for name, values in by_row.items():
        if isinstance(values, Withheld):
            raise ValueError(
                f"the result was made with one value a row for {name}, and its file does not keep them. Pass "
                f"{name}= again, with the data, to load or verify"
            )
    target = schema.target if target is None and is_table(data) else target
    return {"target": target, "drop": drop or schema.drop, "task": data_task(setup.loss), **by_row}
