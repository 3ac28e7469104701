"""A record without its training rows or any value for each row, and the same record with them again.

The rows themselves are left out, and encoded anew from the user's data. A basis that was computed from them
cannot be: another machine may find other eigenvectors, in which the draws would mean something else. So it is
sealed with a stream of SHAKE-256 bytes, whose key is all of the encoded rows. So are the smoothing widths in
a sweep's plan, which measure each row at each rung.
"""

import hashlib
import hmac
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np

from gibbspost.certificates.terms import Terms
from gibbspost.data import Dataset, Rows, Schema
from gibbspost.data.sparse import Matrix, dense_blocks
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.setup import NEEDS_ROWS, Setup
from gibbspost.records.sweep import SweepRecord
from gibbspost.records.training import encoded, training_rows
from gibbspost.sampling.plan import Plan

Record = PosteriorRecord | SelectionRecord | SweepRecord
# A sealed array starts with a keyed hash of its contents. That gives it a stream of its own, and checks the
# key.
_TAG_BYTES = 32


@dataclass(frozen=True, eq=False)
class Withheld:
    """In place of an array. Without `sealed` bytes, it is one that the user's data gives.

    The last bit of a prediction follows the layout in memory, so `order` keeps that.
    """

    shape: tuple[int, ...]
    sealed: np.ndarray | None = None
    order: Literal["C", "F"] = "C"

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(NEEDS_ROWS)

    __array__ = __len__ = __getitem__ = _refuse


def lacks_rows(setup: Setup) -> bool:
    found: list[Any] = []
    setup.predictor.with_rows_mapped(found.append)
    return any(isinstance(array, Withheld) for array in found)


def require_rows(record: Record) -> None:
    for part in record.posteriors if isinstance(record, SelectionRecord) else [record]:
        if lacks_rows(part.setup) or (isinstance(part, SweepRecord) and part.kept is None):
            raise ValueError(NEEDS_ROWS)


def without_rows(record: Record) -> Any:
    if isinstance(record, SelectionRecord):
        return replace(
            record,
            posteriors=tuple(map(without_rows, record.posteriors)),
            global_terms=replace(record.global_terms, seen=None),
            local_terms=replace(record.local_terms, seen=None),
        )
    if isinstance(record, SweepRecord):
        X = None if record.kept is None else record.kept.X
        plan = record.plan if X is None else _with_widths(record.plan, partial(_sealed_widths, X))
        return replace(record, setup=_without_rows(record.setup, X), kept=None, plan=plan)
    if (predictor := record.setup.predictor.without_span()) is not record.setup.predictor:
        record = replace(
            record, setup=replace(record.setup, predictor=predictor), diagnosed=record.diagnostics
        )
    return replace(record, setup=_without_rows(record.setup, predictor.kept_rows))


def _without_rows(setup: Setup, X: np.ndarray | None) -> Setup:
    def withhold(array: Any) -> Any:
        if isinstance(array, Withheld) or not array.size:
            return array
        if X is None:
            raise ValueError(
                "this result predicts from some of its training rows; save it with include_rows=True, or run "
                "it again"
            )
        if array.shape == X.shape and np.array_equal(array, X):
            return Withheld(array.shape)
        order: Literal["C", "F"] = "F" if array.flags.f_contiguous else "C"
        return Withheld(array.shape, _sealed(array.astype("<f8").tobytes(order), _key(X)), order)

    predictor = setup.predictor.with_rows_mapped(withhold)
    return replace(
        setup, predictor=predictor, schema=_bare(setup.schema), terms=replace(setup.terms, seen=None)
    )


def _with_widths(plan: Plan | None, change: Callable[[Any], Any]) -> Plan | None:
    """The widths are rungs × blocks × rows, with a last axis of 1 if the rows have none of their own."""
    if plan is None:
        return None
    widths = plan.tunings["width"]
    tunings = plan.tunings | {"width": change(widths) if widths.shape[-1] > 1 else widths}
    return replace(plan, tunings=tunings, bridge=_with_widths(plan.bridge, change))


def _sealed_widths(X: np.ndarray, widths: np.ndarray) -> Withheld:
    return Withheld(widths.shape, _sealed(widths.astype(f"<f{widths.itemsize}").tobytes(), _key(X)))


def _unsealed_widths(X: np.ndarray, widths: Any) -> np.ndarray:
    """In their own precision, which a replay of the particles needs."""
    if not isinstance(widths, Withheld) or widths.sealed is None:
        return widths
    contents = _unsealed(widths.sealed, _key(X))
    return np.frombuffer(contents, f"<f{len(contents) // math.prod(widths.shape)}").reshape(widths.shape)


def _bare(schema: Schema) -> Schema:
    """Without the groups and weights that were given as values, and without the hashes of rare levels."""
    given = {name: getattr(schema, name) for name in ("groups", "sample_weight")}
    arrays: Any = {name: Withheld(own.shape) for name, own in given.items() if isinstance(own, np.ndarray)}
    return replace(schema, columns=tuple(replace(column, missed=()) for column in schema.columns), **arrays)


def _key(X: Matrix) -> bytes:
    digest = hashlib.sha256(b"sealed by these rows")
    for block in dense_blocks(X):
        digest.update((block + 0.0).tobytes())
    return digest.digest()


def _masked(contents: bytes, seed: bytes) -> bytes:
    stream = hashlib.shake_256(seed).digest(len(contents))
    return (np.frombuffer(contents, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


def _sealed(contents: bytes, key: bytes) -> np.ndarray:
    tag = hmac.digest(key, contents, "sha256")
    return np.frombuffer(tag + _masked(contents, key + tag), np.uint8)


def _unsealed(sealed: np.ndarray, key: bytes) -> bytes:
    tag = sealed[:_TAG_BYTES].tobytes()
    contents = _masked(sealed[_TAG_BYTES:].tobytes(), key + tag)
    if hmac.digest(key, contents, "sha256") != tag:
        raise ValueError("the data does not give the encoded rows that the result was made from")
    return contents


def with_rows(record: Record, data: Dataset) -> Any:
    """`data` is the training data, with its hash checked."""
    if isinstance(record, SelectionRecord):
        return replace(record, posteriors=tuple(with_rows(post, data) for post in record.posteriors))
    X = encoded(record.setup.schema, data)
    setup = _with_rows(record.setup, data, X)
    if isinstance(record, SweepRecord) and record.kept is None:
        plan = _with_widths(record.plan, partial(_unsealed_widths, X))
        record = replace(record, kept=training_rows(setup, data, X)[0], plan=plan)
    return replace(record, setup=setup)


def _with_rows(setup: Setup, data: Dataset, X: np.ndarray) -> Setup:
    def restore(array: Any) -> Any:
        if not isinstance(array, Withheld):
            return array
        if array.sealed is None:
            return X
        return np.frombuffer(_unsealed(array.sealed, _key(X)), "<f8").reshape(array.shape, order=array.order)

    schema = setup.schema
    given = {"groups": data.groups, "sample_weight": data.weights}
    arrays: Any = {name: own for name, own in given.items() if isinstance(getattr(schema, name), Withheld)}
    seen = setup.terms.seen or Terms(0).knowing(Rows(X, data.y, groups=data.groups), schema.classes).seen
    predictor = setup.predictor.with_rows_mapped(restore)
    return replace(
        setup, predictor=predictor, schema=replace(schema, **arrays), terms=replace(setup.terms, seen=seen)
    )
