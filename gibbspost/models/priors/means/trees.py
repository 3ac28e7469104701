"""Ensembles of trees, grown by scikit-learn and kept as plain arrays, since a saved file holds no pickles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gibbspost.data import Rows
from gibbspost.models.families.linear_scores import MeanFunction
from gibbspost.models.scaling import Scaling

# A forest gains little from more trees, and a quarter of them give a fold's scores well enough.
_TREES = 100
_FOLD_TREES = 25
_MAX_LEAVES = 4096  # It keeps a forest below 20 MB.
# A split tries a third of the columns, or their square root above this many, as in images.
_MAX_COLUMNS_FOR_THIRD = 100
# Boosting takes deeper trees, and twice as many, above this many rows.
_MAX_ROWS_FOR_SHALLOW_TREES = 2000
_MAX_ROWS_PER_BOOSTED_TREE = 5000
_BLOCK_ROWS = 2048  # The positions of this many rows in all trees stay in cache.


class Nodes(NamedTuple):
    """One entry for each node. A leaf has `left` below 0, and adds its `value` to the score `output`."""

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    output: np.ndarray
    value: np.ndarray


@dataclass(frozen=True)
class Trees(MeanFunction):
    """`constant` plus the sum of the trees that start at `roots`. The other arrays are those of `Nodes`."""

    scaling: Scaling
    constant: np.ndarray
    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    output: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, scaling: Scaling, constant: np.ndarray, trees: Sequence[Nodes] = ()) -> "Trees":
        sizes = np.array([len(tree.left) for tree in trees], np.int32)
        roots = (sizes.cumsum() - sizes).astype(np.int32)
        kinds = Nodes(*map(np.dtype, "ifiiif"))  # type: ignore[arg-type]
        nodes = Nodes(*(np.concatenate([[], *(t[i] for t in trees)]).astype(k) for i, k in enumerate(kinds)))
        start = np.repeat(roots, sizes)
        left, right = (np.where(child < 0, child, child + start) for child in (nodes.left, nodes.right))
        return cls(scaling, constant, roots, *nodes._replace(left=left, right=right))

    def scores(self, X: np.ndarray) -> np.ndarray:
        blocks = np.split(X, np.arange(_BLOCK_ROWS, len(X), _BLOCK_ROWS))
        return self.constant + np.vstack([self._sums(_as_grown(self.scaling, block)) for block in blocks])

    def _sums(self, X: np.ndarray) -> np.ndarray:
        row = np.repeat(np.arange(len(X)), len(self.roots))
        node = np.tile(self.roots, len(X))
        moving = np.flatnonzero(self.left[node] >= 0)
        while len(moving):
            at = node[moving]
            below = X[row[moving], self.column[at]] <= self.threshold[at]
            node[moving] = at = np.where(below, self.left[at], self.right[at])
            moving = moving[self.left[at] >= 0]
        outputs = len(self.constant)
        sums = np.bincount(row * outputs + self.output[node], self.value[node], len(X) * outputs)
        return sums.reshape(len(X), outputs)

    def times(self, factor: float) -> "Trees":
        return replace(self, constant=factor * self.constant, value=np.float32(factor) * self.value)


def _as_grown(scaling: Scaling, X: np.ndarray) -> np.ndarray:
    return scaling.transform(X).astype(np.float32)  # scikit-learn's trees compare in float32.


def _nodes(tree: Any, output: np.ndarray | int, value: np.ndarray) -> Nodes:
    # A threshold is rounded down, so that float32 values fall on the same side of it.
    cut = tree.threshold.astype(np.float32)
    cut = np.where(cut > tree.threshold, np.nextafter(cut, np.float32(-np.inf)), cut)
    outputs = np.broadcast_to(output, value.shape)
    return Nodes(tree.feature, cut, tree.children_left, tree.children_right, outputs, value)


def _split_options(rows: Rows, seed: int) -> dict[str, Any]:
    return {
        "max_features": "sqrt" if rows.X.shape[1] > _MAX_COLUMNS_FOR_THIRD else 1 / 3,
        "random_state": seed,
    }


def grow_forest(
    rows: Rows, outputs: int, scaling: Scaling, seed: int, *, for_fold: bool, extra: bool = True
) -> Trees:
    """Extremely randomised trees, or else a random forest. A leaf votes for its largest class alone."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    count = _FOLD_TREES if for_fold else _TREES
    leaves = _MAX_LEAVES if len(rows.y) > _MAX_LEAVES else None
    forest = (ExtraTreesClassifier if extra else RandomForestClassifier)(
        count, max_leaf_nodes=leaves, **_split_options(rows, seed)
    )
    forest.fit(_as_grown(scaling, rows.X), rows.y, None if rows.groups is None else rows.shares)
    trees = []
    for member in forest.estimators_:
        shares = member.tree_.value[:, 0]
        if outputs == 1:
            trees.append(_nodes(member.tree_, 0, 2 / count * (shares @ forest.classes_)))
        else:
            trees.append(_nodes(member.tree_, forest.classes_[shares.argmax(1)], 2 / count * shares.max(1)))
    return Trees.of(scaling, np.full(outputs, -1.0), trees)


def grow_greedy(rows: Rows, outputs: int, scaling: Scaling, seed: int, *, for_fold: bool) -> Trees:
    """Trees with the best thresholds: boosted for two classes, and a random forest for more.

    Boosting would need a tree for each class at each step.
    """
    if outputs > 1:
        return grow_forest(rows, outputs, scaling, seed, for_fold=for_fold, extra=False)
    from sklearn.ensemble import GradientBoostingRegressor

    steps, depth = (120, 5) if len(rows.y) > _MAX_ROWS_FOR_SHALLOW_TREES else (60, 3)
    boosted = GradientBoostingRegressor(
        n_estimators=steps,
        learning_rate=0.12,
        max_depth=depth,
        min_samples_leaf=3,
        subsample=min(1.0, _MAX_ROWS_PER_BOOSTED_TREE / len(rows.y)),
        **_split_options(rows, seed),
    )
    boosted.fit(_as_grown(scaling, rows.X), rows.signs, None if rows.groups is None else rows.shares)
    grown = (member.tree_ for member in boosted.estimators_[:, 0])
    trees = [_nodes(tree, 0, boosted.learning_rate * tree.value[:, 0, 0]) for tree in grown]
    return Trees.of(scaling, boosted.init_.constant_.ravel(), trees)
