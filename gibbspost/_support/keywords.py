"""The check of the keywords of a verb or a method."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class UnknownOptionError(ValueError, TypeError):
    """An unknown keyword: bad input to us, and a TypeError to Python."""


def verb(function: Callable[P, T]) -> Callable[P, T]:
    """Answer an unknown keyword with the list of the valid ones."""
    valid = list(inspect.signature(function).parameters)
    shown = ", ".join(valid[1:])

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for name in kwargs:
            if name not in valid:
                raise UnknownOptionError(
                    f"unknown option {name!r} for {function.__name__}; the valid ones are {shown}"
                )
        return function(*args, **kwargs)

    return checked
