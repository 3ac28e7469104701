"""The voters that a model names for the learners of a vote. Every voter takes values in [-1, 1]."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost.data import Prepared, require_memory
from gibbspost.models.base import Conditions, Fitted
from gibbspost.models.families.frame_voters import FrameVoters
from gibbspost.models.families.kernel import Kernel, KernelFunction, fit_kernel
from gibbspost.models.families.linear_scores import FeatureMap
from gibbspost.models.families.snapshots import snapshot
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.families.voters import Voters, frame_voters, voter_codes, voter_conditions

VoterModel = Stumps | Kernel | Voters


class VoterSet(Fitted, ABC):
    @abstractmethod
    def votes(self, X: np.ndarray) -> np.ndarray:
        """rows × voters."""

    def own_rows(self, certified: np.ndarray) -> np.ndarray | None:
        """For voters built from training rows, the position of each one's row in `certified`, or -1."""
        return None


@dataclass(frozen=True)
class FeatureVoters(VoterSet):
    """The `kept` features times `scale`: stumps, or the sines and cosines of random Fourier features."""

    features: FeatureMap
    kept: np.ndarray
    scale: float = 1.0

    def votes(self, X: np.ndarray) -> np.ndarray:
        values = self.features.transform(X)
        if len(self.kept) < values.shape[1]:
            values = values.take(self.kept, axis=1)
        return values if self.scale == 1 else np.clip(self.scale * values, -1, 1)


@dataclass(frozen=True)
class UserVoters(VoterSet):
    """The user's classifiers. One that answers with neither class abstains."""

    classifiers: Any
    classes: np.ndarray
    readers: FrameVoters | None = None

    def votes(self, X: np.ndarray) -> np.ndarray:
        codes = voter_codes(self.classifiers, X, self.classes, self.readers).T
        return np.where(codes < 0, 0.0, 2.0 * codes - 1)

    def conditions(self, X: np.ndarray) -> Conditions:
        return voter_conditions(self.classifiers, X, self.classes, self.readers)


@dataclass(frozen=True)
class KernelVoters(VoterSet):
    """k(x_j, ·) for each training row j, in the user's order, then 1 if there is a constant voter."""

    kernel: KernelFunction
    rows: np.ndarray
    constant: bool

    def votes(self, X: np.ndarray) -> np.ndarray:
        gram = self.kernel.gram(X, self.rows)
        return np.column_stack([gram, np.ones(len(X))]) if self.constant else gram

    @property
    def kept_rows(self) -> np.ndarray:
        return self.rows

    def own_rows(self, certified: np.ndarray) -> np.ndarray:
        positions = np.full(len(self.rows) + self.constant, -1)
        positions[certified] = np.arange(len(certified))
        return positions


def has_a_voter_for_each_row(model: Any) -> bool:
    return isinstance(model, Kernel) and isinstance(model.features, str)


def check_voter_model(model: Any, learner: str) -> VoterModel:
    if not isinstance(model, VoterModel):
        raise ValueError(
            f"{learner} takes an instance of Stumps, Kernel or Voters as its model; got {model!r}"
        )
    if isinstance(model, Kernel) and model.kernel == "linear":
        raise ValueError(
            f'{learner} needs voters in [-1, 1], and the linear kernel is unbounded; use "rbf" or "sigmoid"'
        )
    return model


def fit_voters(model: VoterModel, data: Prepared, *, constant: bool) -> VoterSet:
    """The model's voters. Thresholds, scaling and widths come from `data.prior_rows`."""
    m, width = data.X.shape
    if isinstance(model, Voters):
        _require_room(m, len(model.classifiers))
        return UserVoters(snapshot(model.classifiers), data.schema.labels([0, 1]), frame_voters(data.schema))
    if isinstance(model, Stumps):
        _require_room(m, width * model.per_feature)
        stumps = model.feature_map(data)
        if not stumps.active.any():
            raise ValueError(
                "there are no stumps: every column is constant on the reserve rows; raise reserve"
            )
        return FeatureVoters(stumps, np.flatnonzero(np.repeat(stumps.active, model.per_feature)))
    if has_a_voter_for_each_row(model):
        if data.certified_examples < 3:
            raise ValueError(
                "kernel voters need at least 3 certified rows or groups; pass more rows or a smaller reserve"
            )
        _require_room(m, m)
        return KernelVoters(fit_kernel(model, data.prior_rows.X), data.X, constant)
    _require_room(m, int(model.features))
    features = model.feature_map(data)
    count = features.transform(data.X[:1]).shape[1]
    return FeatureVoters(features, np.arange(count), float(np.sqrt(count / 2)))


def _require_room(rows: int, voters: int) -> None:
    what = f"a table of the votes of {voters:,} voters on {rows:,} rows"
    require_memory(6 * 8 * rows * voters, what, "use fewer rows, or MinCq or KLVote with fewer voters")
