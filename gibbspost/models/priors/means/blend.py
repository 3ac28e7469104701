"""A weighted sum of two ridge fits and two ensembles of trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gibbspost.data import Rows
from gibbspost.models.base import RowMap
from gibbspost.models.families.linear_scores import MeanFunction
from gibbspost.models.priors.means.fourier_ridge import TUNING_ROWS, Ridge
from gibbspost.models.priors.means.held_out import folds_of, folds_to_hold_out, misfit
from gibbspost.models.priors.means.trees import Trees, grow_forest, grow_greedy
from gibbspost.models.scaling import Scaling, fit_scaling

_FOLDS = 5
_MIN_EXAMPLES_FOR_TREES = 30  # On fewer examples, a fold is too small to tell whether trees help.
# A member's weight is proportional to misfit^(-_SHARPNESS sqrt(held-out examples)). Misfits that differ by
# less than their noise then weigh alike, and a clearly better member takes all.
_SHARPNESS = 0.4
_MIN_WEIGHT = 0.03  # A lighter member changes few predictions, and is not worth storing.
# In standard deviations. It leaves real values alone, and keeps their squares within float32's range.
_LOOSE_CLIP = 1e6


@dataclass(frozen=True)
class Blend(MeanFunction):
    """Each member is scaled by its weight already, and is empty at a weight of 0. `recipe` names them."""

    standardized: Ridge
    unscaled: Ridge
    forest: Trees
    greedy: Trees
    recipe: str

    def scores(self, X: np.ndarray) -> np.ndarray:
        members = (self.standardized, self.unscaled, self.forest, self.greedy)
        return np.sum([member.scores(X) for member in members], axis=0)

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"The prior's mean is {self.recipe}.",)

    def with_rows_mapped(self, change: RowMap) -> "Blend":
        return replace(
            self,
            standardized=self.standardized.with_rows_mapped(change),
            unscaled=self.unscaled.with_rows_mapped(change),
        )


class Blended(NamedTuple):
    """A blend, and its `scores` on the rows that were `held_out`."""

    mean: Blend
    held_out: Rows
    scores: np.ndarray


def learn_blend(
    rows: Rows, outputs: int, seed: int, fit_ridge: Callable[..., tuple[Ridge, np.ndarray]]
) -> Blended:
    """Fit each member, and weigh it by how well it scores the rows that it was not fitted on."""
    folds = folds_of(rows, _FOLDS)
    # On many rows a ridge has no leave-one-out scores, so all members are judged on the first fold.
    tried = folds_to_hold_out(folds) if len(rows.y) <= TUNING_ROWS else 1
    held = folds < tried
    standard = fit_scaling(rows.X, standardize=True)
    # Columns that share a unit, such as pixels, are better left in proportion. A constant one has no scale.
    largest = standard.scale[np.ptp(rows.X, axis=0) > 0].max(initial=0) or 1.0
    common = Scaling(standard.center, np.full_like(standard.scale, largest), _LOOSE_CLIP)
    unclipped = Scaling(standard.center, standard.scale, _LOOSE_CLIP)
    standardized, first = fit_ridge(rows, outputs, standard, held, seed)
    unscaled, second = fit_ridge(rows, outputs, common, held, seed)

    def held_out_scores(grow: Callable[..., Trees]) -> np.ndarray:
        scores = np.zeros((len(rows.y), outputs))
        for fold in range(tried):
            trees = grow(rows.take(folds != fold), outputs, unclipped, seed, for_fold=True)
            scores[folds == fold] = trees.scores(rows.X[folds == fold])
        return scores[held]

    growers = (grow_forest, grow_greedy) if rows.examples >= _MIN_EXAMPLES_FOR_TREES else ()
    scores = np.array([first, second, *map(held_out_scores, growers)])
    weights = _weights(scores, rows.take(held))
    trees = [Trees.of(unclipped, np.zeros(outputs))] * 2
    for index, (grow, weight) in enumerate(zip(growers, weights[2:], strict=True)):
        if weight:
            trees[index] = grow(rows, outputs, unclipped, seed, for_fold=False).times(weight)
    mean = Blend(
        standardized.times(weights[0]),
        unscaled.times(weights[1]),
        trees[0],
        trees[1],
        _recipe(weights, outputs),
    )
    return Blended(mean, rows.take(held), np.tensordot(weights, scores, 1))


def _weights(scores: np.ndarray, rows: Rows) -> np.ndarray:
    misfits = np.array([misfit(own, rows) for own in scores]) + 0.1 / rows.examples
    weights = (misfits.min() / misfits) ** (_SHARPNESS * math.sqrt(rows.examples))
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def _recipe(weights: np.ndarray, outputs: int) -> str:
    names = (
        "kernel ridge on standardized columns",
        "kernel ridge on unscaled columns",
        "extremely randomised trees",
        "boosted trees" if outputs == 1 else "a random forest",
    )
    return ", ".join(f"{weight:.0%} {name}" for weight, name in zip(weights, names, strict=False) if weight)
