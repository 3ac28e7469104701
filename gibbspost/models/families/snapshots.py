"""Private copies of the user's estimators, so that refitting one cannot change what was certified."""

import copy
from collections.abc import Sequence
from types import CellType, FunctionType
from typing import Any


def snapshot(voters: Sequence[Any]) -> tuple[Any, ...]:
    """The voters as they are now. An object that cannot be copied, such as a connection, stays shared."""
    memo: dict[int, Any] = {}  # Voters that share an estimator share its copy.
    copies = []
    for voter in voters:
        try:
            copies.append(
                _rebound(voter, memo) if isinstance(voter, FunctionType) else copy.deepcopy(voter, memo)
            )
        except Exception:  # Whatever the user's class raises.
            memo.clear()
            copies.append(voter)
    return tuple(copies)


def _is_estimator(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        value = next(iter(value.values() if isinstance(value, dict) else value), None)
    return hasattr(type(value), "fit") or hasattr(type(value), "predict")


def _rebound(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """A lambda or a nested function, with copies of the estimators that it names.

    A module's own function is left alone, since pickle finds it by name and would refuse a copy.
    """
    code = function.__code__
    keywords = function.__kwdefaults__ or {}
    defaults = function.__defaults__ or ()
    cells = function.__closure__ or ()
    names = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    held = (*defaults, *keywords.values(), *names.values(), *(cell.cell_contents for cell in cells))
    if "<" not in function.__qualname__ or not any(map(_is_estimator, held)):
        return function

    def own(value: Any) -> Any:
        return copy.deepcopy(value, memo) if _is_estimator(value) else value

    rebound = FunctionType(
        code,
        function.__globals__ | {name: own(value) for name, value in names.items()},
        function.__name__,
        tuple(map(own, defaults)),
        tuple(CellType(own(cell.cell_contents)) for cell in cells),
    )
    rebound.__kwdefaults__ = {name: own(value) for name, value in keywords.items()}
    rebound.__dict__.update(function.__dict__)
    return rebound
