"""From a plain NumPyro function and its keyword arguments to a problem. Naming one imports no JAX."""

from collections.abc import Callable
from typing import Any, TypeGuard

from gibbspost.api.problem import DELTA, Problem
from gibbspost.certificates.terms import Terms
from gibbspost.data import Schema
from gibbspost.models.base import ModelSpec
from gibbspost.models.losses.loss import LIKELIHOOD, Loss, function_name
from gibbspost.records.setup import ONE_ROW, Setup

_DEFAULTS: dict[str, Any] = {"loss": "zero_one", "drop": ()}


def is_function(model: Any) -> TypeGuard[Callable[..., Any]]:
    return callable(model) and not isinstance(model, ModelSpec | type)


def refuse_options(**options: Any) -> None:
    """Those that say how to read and score rows, unless they have their defaults."""
    for name, value in options.items():
        usual = _DEFAULTS.get(name)
        if type(value) is not type(usual) or value != usual:
            raise ValueError(
                f"{name}= does not apply to a NumPyro function, which reads its own arguments and states its "
                "own likelihood"
            )


def function_problem(function: Callable[..., Any], data: Any) -> Problem:
    from gibbspost.models.user.arguments import Arguments
    from gibbspost.models.user.function import checked_function

    arguments = Arguments.of(data)
    predictor = checked_function(function, arguments)
    m = max(predictor.observations, 1)
    setup = Setup(
        predictor,
        Loss(LIKELIHOOD, task="regression"),
        Schema((), (), False, None),
        Terms(m, assumptions=(), provenance={"data_hash": arguments.fingerprint, "split_key": None}),
        f"the NumPyro function {function_name(function)}",
        m,
        DELTA,
        baseline=None,
        notes=(),
    )
    return Problem(setup, ONE_ROW)
