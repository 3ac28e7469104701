"""What `calibrate` watches: the reported parameters, and those among them whose intervals must cover."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gibbspost._support.messages import listing, warn
from gibbspost.models.base import Draws
from gibbspost.models.losses.loss import loss_targets, margins
from gibbspost.models.target import Target
from gibbspost.records.parameters import FULL_DUMMIES, aliased_columns, labelled_columns, reported
from gibbspost.records.setup import Setup, Training

# The rows whose scores stand in where no parameter is identified.
_FITTED_ROWS = 32
# The prior draws that show whether the scale is free.
_TRIAL_DRAWS = 8
_NO_LENGTH = 'A ranking ignores the length of the weights; name their "direction".'


class Problem(Protocol):
    """A model that is fitted to its rows, and ready to be sampled."""

    @property
    def setup(self) -> Setup: ...

    @property
    def training(self) -> Training: ...

    @property
    def target(self) -> Target: ...


@dataclass(frozen=True)
class Watched:
    """The parameters of `summary`, and after them the scores of `rows`, if there are any.

    Attributes:
        possible: Which parameters the design and the loss allow the data to identify.
        candidates: Which of the values may set lam.
        named: Whether the user chose the candidates, so that all of them count.
    """

    problem: Problem
    possible: np.ndarray
    candidates: np.ndarray
    named: bool = False
    rows: np.ndarray | None = None

    def values(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """sets × draws × values, for points in sets."""
        setup = self.problem.setup
        draws = setup.predictor.draws(z.reshape(-1, z.shape[-1]).astype(np.float64), rng)
        parts = list(reported(setup, draws).values())
        if self.rows is not None:
            parts.append(setup.predictor.at(self.rows).scores(draws))
        return np.concatenate([values.reshape(*z.shape[:-1], -1) for values in parts], axis=-1)


def check_names(parameters: Any) -> tuple[str, ...] | None:
    if parameters is None:
        return None
    names = (
        tuple(parameters) if np.iterable(parameters) and not isinstance(parameters, str) else (parameters,)
    )
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f'parameters takes names as summary() shows them, such as ["w[x]"]; got {parameters!r}'
        )
    return tuple(map(str, names))


def watch(problem: Problem, names: tuple[str, ...] | None) -> Watched:
    """Refuses a problem, or a name, for which no interval can cover."""
    setup = problem.setup
    rng = np.random.default_rng(0)
    draws = setup.predictor.draws(problem.target.draw_prior(rng, _TRIAL_DRAWS).astype(np.float64), rng)
    if setup.loss.kind.reads_labels:
        _require_scale(problem, draws, named=names is not None)
    shown = {name: values[None] for name, values in reported(setup, draws).items()}
    labels = labelled_columns(setup, shown)[0]
    aliased = aliased_columns(setup, shown)
    sites = np.repeat(list(shown), [values[0, 0].size for values in shown.values()])
    unscaled = np.isin(sites, list(draws)) & ("direction" in shown.keys() - draws.keys())
    possible = ~aliased & ~unscaled
    if names is not None:
        chosen = _named(names, np.array(labels), sites)
        for barred, why in ((aliased, FULL_DUMMIES), (unscaled, _NO_LENGTH)):
            if (chosen & barred).any():
                raise ValueError(
                    f"the data do not identify {listing(np.array(labels)[chosen & barred])}. {why}"
                )
        return Watched(problem, possible, chosen, named=True)
    if possible.any():
        return Watched(problem, possible, possible)
    warn(
        "calibrate: a full set of dummies identifies none of the coefficients, so lam is chosen for the "
        "fitted values. Use Linear(drop_first=True) for coefficients that can be read"
    )
    rows = rng.permutation(np.unique(problem.training.X, axis=0))[:_FITTED_ROWS]
    scores = np.ones(setup.predictor.at(rows).scores(draws)[0].size, bool)
    return Watched(problem, possible, np.append(possible, scores), rows=rows)


def _named(names: tuple[str, ...], labels: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """A site's name stands for all of its entries."""
    if unknown := [name for name in names if name not in labels and name not in sites]:
        raise ValueError(f"parameters names {listing(unknown)}, but the parameters are {listing(labels)}")
    return np.isin(labels, names) | np.isin(sites, names)


def _require_scale(problem: Problem, draws: Draws, *, named: bool) -> None:
    """Every built-in model has a free scale. So has a user's whose labels survive a doubling."""
    setup = problem.setup
    rows = problem.training.rows
    built_in = setup.predictor.users_code is None
    if not built_in:
        if named:  # They may be functions of the parameters that do not depend on the scale.
            return
        scores = setup.predictor.at(rows.X).scores
        y = loss_targets(setup.loss, rows.y)
        shape = (_TRIAL_DRAWS, len(y), -1) if setup.loss.task == "multiclass" else (_TRIAL_DRAWS, len(y))
        before, after = (
            margins(np, scores({name: factor * values for name, values in draws.items()}).reshape(shape), y)
            > 0
            for factor in (1, 2)
        )
        if (before != after).any() or not _splits_rows(before, y):
            return
    remedy = (
        "or a Model with one coefficient fixed, such as a threshold"
        if built_in
        else "fix one coefficient, or name a deterministic site that is free of the scale in parameters="
    )
    raise ValueError(
        "calibrate refuses the 0-1 loss and costs for this model: they do not identify the length of the "
        f'weights, so no interval can cover. Use loss="logistic" or "hinge", {remedy}'
    )


def _splits_rows(right: np.ndarray, y: np.ndarray) -> bool:
    """Whether some draw gives rows of one class different labels. A threshold far from all rows does not."""
    return any(np.ptp(right[:, y == label].astype(int), axis=1).any() for label in np.unique(y))
