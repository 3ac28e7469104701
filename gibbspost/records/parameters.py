"""The parameters as users read them: their values, their labels, and those that a design leaves open."""

from typing import Any

import numpy as np

from gibbspost.models.base import Draws
from gibbspost.records.setup import Setup

FULL_DUMMIES = (
    "A full set of dummies is not identified. Use Linear(drop_first=True) to read their coefficients."
)


def reported(setup: Setup, draws: Draws) -> Draws:
    """What `summary` shows. A ranking ignores the length of the weights, so it gets their direction too."""
    shown = setup.predictor.reported(draws)
    return shown | setup.predictor.direction(draws) if setup.loss.kind.ranks else shown


def pooled(draws: Draws) -> Draws:
    """The chains end to end."""
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}


def by_chain(draws: Draws, chains: int) -> Draws:
    """The inverse of `pooled`."""
    return {name: values.reshape(chains, -1, *values.shape[1:]) for name, values in draws.items()}


def axes_of(setup: Setup, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    """The name and the labels of each axis of one draw of a parameter."""
    predictor = setup.predictor
    classes = setup.schema.classes
    if shape and predictor.feature_names is not None:
        axes = {"feature": list(predictor.feature_names)}
        return (
            axes
            if classes is None or len(shape) == 1
            else axes | {"class": [str(c) for c in classes.tolist()]}
        )
    return {f"{name}_dim_{axis}": list(range(size)) for axis, size in enumerate(shape)}


def labelled_columns(setup: Setup, draws: Draws) -> tuple[list[str], np.ndarray]:
    """(a label for each scalar parameter, their draws as chains × draws × parameters)."""
    labels = []
    for name, values in draws.items():
        axes = list(axes_of(setup, name, values.shape[2:]).values())
        for position in np.ndindex(values.shape[2:]):
            inner = ", ".join(str(axis[index]) for axis, index in zip(axes, position, strict=True))
            labels.append(f"{name}[{inner}]" if position else name)
    return labels, np.concatenate(
        [values.reshape(*values.shape[:2], -1) for values in draws.values()], axis=2
    )


def aliased_columns(setup: Setup, draws: Draws) -> np.ndarray:
    """Which of `labelled_columns` are dummies in a full set, or the constant that such a set adds up to."""
    aliased = setup.predictor.aliased_features(setup.schema)
    marks = {name: np.zeros((1, 1, *values.shape[2:]), bool) for name, values in draws.items()}
    for values in marks.values() if aliased else ():
        values[:, :, aliased] = True
    return np.concatenate([values.ravel() for values in marks.values()])


def needs_reference_levels(setup: Setup) -> bool:
    """Whether this is a regression whose dummies cannot be read."""
    return setup.schema.classes is None and bool(setup.predictor.aliased_features(setup.schema))
