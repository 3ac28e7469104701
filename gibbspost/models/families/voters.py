"""`Voters`: a finite class of the user's classifiers."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbspost.data import Dataset, Prepared, Schema, prepare, require_memory
from gibbspost.models.base import (
    Conditions,
    Draws,
    ModelSpec,
    Predictor,
    RowsNeeded,
    Shapes,
    TargetParts,
    UsersCode,
    View,
)
from gibbspost.models.families.frame_voters import FrameVoters, has_text
from gibbspost.models.families.known_votes import KnownVotes
from gibbspost.models.families.snapshots import snapshot
from gibbspost.models.losses.loss import Loss

_CHECKED_ROWS = 256  # Enough to show a voter that standardizes or ranks its batch, and cheap.
# Saved files hold the answers on blocks of these sizes.
_PROBE_ROWS = 128
_PROBE_TABLE_ROWS = 2048
_ROW_BY_ROW = "Each voter treats each row alone. That was tried on a few batches, which is no proof."


@dataclass(frozen=True, repr=False)
class Voters(ModelSpec):
    """A finite class of fixed classifiers under a uniform prior. It is summed exactly, with no MCMC.

    Each classifier is a function of `X`, or has a `predict` method, and returns the user's labels. One that
    was fitted on a frame, or that asks for `X["a"]`, gets your table's columns by name, with their text. Any
    other gets the encoded numbers, unscaled. It must have been built without the rows that it is certified
    on, and must treat each row alone. A run calls it once for each row, and again on up to 256 of the rows,
    in other batches, to check that.

    Raises:
        ValueError: If there is no classifier, or one is neither a function nor an object with `predict`.

    Examples:
        >>> voters = gp.Voters([lambda X: X[:, 0] > 0, lambda X: X[:, 1] > 0])
        >>> gp.sample((X, y), model=voters).certificate().guaranteed
        True
    """

    classifiers: Sequence[Any]
    is_finite = True

    def __post_init__(self) -> None:
        try:
            classifiers = tuple(self.classifiers)
        except TypeError:
            raise ValueError(f"Voters takes a list of classifiers; got {self.classifiers!r}") from None
        if not classifiers:
            raise ValueError("Voters needs at least one classifier")
        for index, classifier in enumerate(classifiers):
            if not (callable(classifier) or hasattr(classifier, "predict")):
                raise ValueError(f"voter {index} is neither a function nor an object with a predict method")
        self._set(classifiers=classifiers)

    def __repr__(self) -> str:
        return f"Voters({len(self.classifiers)} classifiers)"

    def describe(self) -> str:
        return repr(self)

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(reserve=False)

    def prepared(
        self, dataset: Dataset, reserve: int | None, split_seed: int, fraction: float = 0.0
    ) -> Prepared:
        table = (
            dataset.table.drop(columns=list(dataset.identifiers)) if dataset.identifiers else dataset.table
        )
        readers = None if dataset.classes is None else FrameVoters.among(self.classifiers, table)
        if readers is None or dataset.classes is None:
            data = super().prepared(dataset, reserve, split_seed, fraction)
            _refuse_dummy_voters(data, self.classifiers, ())
            return data
        as_given = len(readers.positions) == len(self.classifiers) and has_text(table)
        data = prepare(dataset, reserve=reserve, split_seed=split_seed, fits=False, as_given=as_given)
        _refuse_dummy_voters(data, self.classifiers, readers.positions)
        votes = AppendedVotes(snapshot(self.classifiers), dataset.classes, readers)
        codes = votes(table)
        changed = _unsteady(lambda rows: votes(table.iloc[rows]).T, codes.T)
        votes = replace(
            votes, readers=replace(readers, unsteady=tuple(readers.positions[k] for k in changed))
        )
        return replace(data, X=np.hstack([data.X, codes]), schema=replace(data.schema, appended=votes))

    def fit(self, data: Prepared, loss: Loss) -> Predictor:
        if not loss.kind.reads_labels or data.schema.classes is None:
            raise ValueError(f'Voters return labels, so their loss is "zero_one" or Loss.costs, not {loss}')
        predictor = VotersPredictor(self, data.schema.classes, frame_voters(data.schema))
        return predictor.with_model(self).remembering(data.X)


def _refuse_dummy_voters(data: Prepared, classifiers: Sequence[Any], readers: Sequence[int]) -> None:
    """A function that takes a column by its place may get a dummy, whose 0 and 1 are not the labels."""
    schema = data.schema
    texts = {column.name for column in schema.columns if column.kind == "text"}
    dummies = np.flatnonzero([name in texts for name in schema.source_columns])
    if not len(dummies):
        return
    # Made-up rows, on which no other function of the dummies equals one of them.
    rows = np.repeat(data.X[:1], _PROBE_ROWS, axis=0)
    rows[:, dummies] = np.random.default_rng(0).integers(2, size=(len(rows), len(dummies)))
    for index, voter in enumerate(classifiers):
        if index in readers or hasattr(voter, "predict"):
            continue
        answers = np.ravel(voter(rows.copy()))
        for column in (column for column in dummies if np.array_equal(answers, rows[:, column])):
            raise ValueError(
                f"voter {index} takes a column by its place, and gets the dummy {schema.names[column]!r}, "
                "since text is one-hot encoded. Let it ask by name, as in "
                f"X[{schema.source_columns[column]!r}]"
            )


@dataclass(frozen=True)
class VotersPredictor(UsersCode):
    """A draw is the index of a voter. Its score is its vote: ±1, or an indicator for each class."""

    model: Voters
    classes: np.ndarray
    readers: FrameVoters | None = None
    known: KnownVotes | None = field(default=None, compare=False, repr=False)

    def completed(self, schema: Schema) -> Schema:
        if self.readers is None:
            return schema
        return replace(schema, appended=AppendedVotes(self.model.classifiers, self.classes, self.readers))

    def draws(self, z: np.ndarray, rng: np.random.Generator) -> Draws:
        return {"voter": z[:, 0].astype(np.int64)}

    def remembering(self, X: np.ndarray) -> Predictor:
        codes = voter_codes(self.model.classifiers, X, self.classes, self.readers)
        return replace(self, known=KnownVotes.of(X, codes))

    def _votes(self, X: np.ndarray) -> np.ndarray:
        codes = None if self.known is None else self.known.on(X)
        return voter_codes(self.model.classifiers, X, self.classes, self.readers) if codes is None else codes

    def at(self, X: np.ndarray) -> View:
        codes = self._votes(X)
        table = np.eye(len(self.classes) + 1)[:, :-1] if len(self.classes) > 2 else np.array([-1.0, 1.0, 0.0])
        return View(lambda draws: table[codes[draws["voter"]]][:, :, None])

    def target_parts(self, X: np.ndarray) -> TargetParts:
        raise TypeError("a finite class is summed exactly, so it has no target to sample")

    @property
    def site_shapes(self) -> Shapes:
        return {"voter": ()}

    @property
    def finite_size(self) -> int:
        return len(self.model.classifiers)

    def conditions(self, X: np.ndarray) -> Conditions:
        codes = self._votes(X[:_CHECKED_ROWS])
        return voter_conditions(self.model.classifiers, X, self.classes, self.readers, codes)

    @property
    def scoring_function(self) -> Any:
        return self.model.classifiers[0]

    def probe(self, rows: Callable[[int], list[np.ndarray]], points: np.ndarray) -> np.ndarray:
        """One hash of each voter's votes."""

        def votes(voter: Any, block: Any) -> bytes:
            try:
                given = (
                    block.copy()
                    if self.readers is None or isinstance(block, np.ndarray)
                    else self.readers.own_columns(voter, block)
                )
                return _codes(0, voter, given, self.classes).astype("<i2").tobytes()
            except Exception:  # A voter may refuse rows unlike its own. That is its answer to them.
                return b"refused"

        blocks = rows(_PROBE_ROWS)
        tables = {}
        if self.readers is not None:
            tables = dict.fromkeys(self.readers.positions, (self.readers.made_up(_PROBE_TABLE_ROWS),))
        answers = (
            b"".join(votes(voter, block) for block in tables.get(index, blocks))
            for index, voter in enumerate(self.model.classifiers)
        )
        return np.frombuffer(b"".join(hashlib.sha256(answer).digest()[:8] for answer in answers), "<i8")

    def with_placeholders(self, scoring: Callable[[str], Any], other: Callable[[str], Any]) -> Predictor:
        return replace(self, model=Voters([scoring(repr(self.model))] * self.finite_size), known=None)

    def with_model(self, model: Voters) -> UsersCode:
        return replace(self, model=Voters(snapshot(model.classifiers)), known=None)


@dataclass(frozen=True)
class AppendedVotes:
    """What a schema appends to the encoded rows of a table: the codes of the voters that read it."""

    classifiers: Sequence[Any]
    classes: np.ndarray
    readers: FrameVoters

    def __call__(self, table: Any) -> np.ndarray:
        voters = [(index, self.classifiers[index]) for index in self.readers.positions]
        _require_room(len(voters), len(table), 16)
        return np.column_stack(
            [_codes(i, voter, self.readers.own_columns(voter, table), self.classes) for i, voter in voters]
        )


def frame_voters(schema: Schema) -> FrameVoters | None:
    return schema.appended.readers if isinstance(schema.appended, AppendedVotes) else None


def voter_codes(
    classifiers: Sequence[Any], X: np.ndarray, classes: np.ndarray, readers: FrameVoters | None = None
) -> np.ndarray:
    """The class code that each voter gives each row: voters × rows. The code -1 is an error on any row.

    A voter returns the user's labels. One whose answers are not labels may return class positions, as the
    trees of a scikit-learn forest do, or ±1 for two classes. The codes of the `readers` are in `X` already.
    """
    _require_room(len(classifiers), len(X))
    codes = np.empty((len(classifiers), len(X)), np.int16)
    read = () if readers is None else readers.positions
    X, appended = np.split(X, [X.shape[1] - len(read)], axis=1)
    X.flags.writeable = False  # A voter that changed the rows would change what is certified.
    codes[list(read)] = appended.T
    for index in sorted(set(range(len(classifiers))) - set(read)):
        codes[index] = _codes(index, classifiers[index], X, classes)
    return codes


def _require_room(voters: int, rows: int, size: int = 2) -> None:
    what = f"a table of the votes of {voters:,} voters on {rows:,} rows"
    require_memory(size * voters * rows, what, "use fewer voters or rows")


def _codes(index: int, classifier: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        votes = np.asarray(getattr(classifier, "predict", classifier)(X))
    if votes.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"voter {index} returned shape {votes.shape}; expected {(len(X),)}")
    votes = votes.reshape(-1)
    codes = np.full(len(X), -1, np.int16)
    for code, label in _readings(classifier, classes):
        codes[votes == label] = code
    stray = votes[codes < 0]
    if stray.size and not (stray.dtype.kind in "fiu" and (np.isnan(stray) | (stray == 0)).all()):
        raise ValueError(
            f"voter {index} returned {stray.tolist()[0]!r}, which is not among the labels {classes.tolist()}"
        )
    return codes


def voter_conditions(
    classifiers: Sequence[Any],
    X: np.ndarray,
    classes: np.ndarray,
    readers: FrameVoters | None = None,
    codes: np.ndarray | None = None,
) -> Conditions:
    """A fault, if a voter's votes change when some of the rows are shuffled and passed in smaller batches.

    `codes` are the votes on the first rows, if they are known.
    """
    if codes is None:
        codes = voter_codes(classifiers, X[:_CHECKED_ROWS], classes, readers)
    changed = _unsteady(lambda rows: voter_codes(classifiers, X[rows], classes, readers), codes)
    changed += [] if readers is None else readers.unsteady
    if not changed:
        return Conditions(assumptions=(_ROW_BY_ROW,))
    fault = (
        f"Voter {min(changed)} answers differently for the same row in another batch, so it is not a "
        "fixed function of the row."
    )
    return Conditions(faults=(fault,))


def _unsteady(codes_at: Callable[[np.ndarray], np.ndarray], codes: np.ndarray) -> list[int]:
    """The voters whose `codes` on the first rows are different in other batches."""
    rows = np.arange(min(codes.shape[1], _CHECKED_ROWS))
    order = np.random.default_rng(0).permutation(rows)
    apart = np.hstack([codes_at(part) for part in np.split(order, [2, 2 + len(rows) // 4]) if len(part)])
    return np.flatnonzero((codes[:, order] != apart).any(axis=1)).tolist()


def _readings(classifier: Any, classes: np.ndarray) -> list[tuple[int, Any]]:
    """(code, answer) pairs, the last winning. They never depend on the rows, so each row is read alone."""
    labels = classes.tolist()
    own = getattr(classifier, "classes_", None)
    positions = list(range(len(labels)))
    if own is not None and np.asarray(own).tolist() == positions:
        return list(enumerate(positions))
    signs = list(enumerate((-1, 1))) if len(labels) == 2 else []
    return signs + list(enumerate(labels))
