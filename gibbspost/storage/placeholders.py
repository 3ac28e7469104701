"""A file holds no code. The user's functions leave placeholders, and are checked when they come back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss, function_name, in_class_order
from gibbspost.records.setup import Setup
from gibbspost.storage import probes

_REMEDY = "Pass the one that the result was made with"


@dataclass(frozen=True, eq=False)
class Placeholder:
    """In place of a function that was not saved.

    Attributes:
        keyword: The option of `load` that brings the function back.
        answers: What the function gave on the probe inputs. A model keeps them all with its `predict`.
    """

    name: str
    keyword: str
    answers: np.ndarray | None = None

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            f"this needs your own {self.keyword} ({self.name}), and a saved file holds no code. Pass it in "
            f"Python: gibbspost.load(path, {self.keyword}=...)"
        )


def model_placeholder(setup: Setup) -> Placeholder | None:
    own = setup.predictor.users_code
    function = own and own.scoring_function
    return function if isinstance(function, Placeholder) else None


def lacks_model(setup: Setup) -> bool:
    return model_placeholder(setup) is not None


def without_functions(setup: Setup) -> Setup:
    """The set-up with a placeholder for each of the user's functions."""
    placeholders: dict[str, Any] = {
        part: Placeholder(
            function_name(function),
            "loss",
            probes.answers_or_empty(partial(probes.loss_answers, setup, function)),
        )
        for part in ("fn", "steer")
        if callable(function := getattr(setup.loss, part)) and not isinstance(function, Placeholder)
    }
    bare = replace(setup, loss=replace(setup.loss, **placeholders))
    own = setup.predictor.users_code
    if own is None or lacks_model(setup):
        return bare
    answers = probes.answers_or_empty(partial(probes.model_answers, setup, own))
    named = partial(Placeholder, keyword="model")
    return replace(bare, predictor=own.with_placeholders(partial(named, answers=answers), named))


def with_functions(setup: Setup, model: Any, loss: Any) -> Setup:
    """The set-up with the given functions in place of its placeholders. None leaves a placeholder."""
    setup = setup if model is None else _attach_model(setup, model_or_default(model))
    return setup if loss is None else _attach_loss(setup, loss)


def _verify(what: str, placeholder: Placeholder, probe: Callable[[], np.ndarray]) -> None:
    saved = np.asarray(placeholder.answers)
    refusal = f"{what} does not reproduce the saved probe outputs"
    try:
        found = probe()
    except Exception as error:
        if saved.size:
            raise ValueError(f"{refusal}: it raised {type(error).__name__}: {error}. {_REMEDY}") from error
        return
    if not probes.agree(saved, found):
        raise ValueError(f"{refusal}, so the certificate is not about it. {_REMEDY}")


def _attach_model(setup: Setup, model: Any) -> Setup:
    if not setup.model.startswith(f"{type(model).__name__}("):
        raise ValueError(f"the result was made with model={setup.model}, not with {model!r}. {_REMEDY}")
    placeholder = model_placeholder(setup)
    own = setup.predictor.users_code
    if placeholder is None or own is None:
        return setup
    own = own.with_model(model)
    _verify(f"model={model!r}", placeholder, partial(probes.model_answers, setup, own))
    return replace(setup, predictor=own)


def _attach_loss(setup: Setup, given: Any) -> Setup:
    saved = setup.loss
    loss = (
        Loss(given, task=saved.task, value_range=saved.value_range)
        if callable(given)
        else in_class_order(check_loss(given), setup.schema.classes)
    )
    declared = (loss.kind.name, loss.kind.tau, loss.kind.costs, loss.task or saved.task, loss.value_range)
    if declared != (saved.kind.name, saved.kind.tau, saved.kind.costs, saved.task, saved.value_range):
        raise ValueError(
            f"the result was made with the loss {saved} ({saved.task}), not with {loss} "
            f"({loss.task or saved.task}). {_REMEDY}"
        )
    functions = {}
    for part, what in (("fn", f"loss={loss}"), ("steer", "the loss's steer")):
        placeholder = getattr(saved, part)
        function = getattr(loss, part)
        if isinstance(placeholder, Placeholder) and function is not None:
            if lacks_model(setup):
                raise ValueError(
                    f"the loss is checked on the scores of {setup.model}: pass model= as well as loss="
                )
            _verify(what, placeholder, partial(probes.loss_answers, setup, function))
            functions[part] = function
    return replace(setup, loss=replace(saved, **functions))
