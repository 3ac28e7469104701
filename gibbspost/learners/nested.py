"""scikit-learn's nested keys, such as `model__prior_scale`, for options that are frozen dataclasses."""

from collections import defaultdict
from dataclasses import fields, is_dataclass, replace
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from gibbspost.models.families.linear import Linear


class NestedOptions(BaseEstimator):
    """A nested key replaces the option by a changed copy, so the user's own model is never touched."""

    _default_model: ClassVar[type] = Linear  # what `model=None` stands for
    # Under metadata routing, a search passes its groups on unasked. A certificate is wrong without them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, and if `deep` the fields of the model and the loss under nested keys."""
        options = super().get_params(deep=deep)
        return _flattened(options) if deep else options

    def set_params(self, **params: Any) -> Self:
        """Set options. A key such as `model__prior_scale` sets a field of the model or its default."""
        own, nested = _split(params)
        current = self.get_params(deep=False) | own
        if current["model"] is None:
            current["model"] = self._default_model()
        changed = {name: _changed(name, current.get(name), inner) for name, inner in nested.items()}
        super().set_params(**own | changed)
        return self


def _fields(value: Any) -> dict[str, Any]:
    if not is_dataclass(value) or isinstance(value, type):
        return {}
    return {field.name: getattr(value, field.name) for field in fields(value) if field.name[0] != "_"}


def _flattened(options: dict[str, Any]) -> dict[str, Any]:
    return options | {
        f"{name}__{key}": inner
        for name, value in options.items()
        for key, inner in _flattened(_fields(value)).items()
    }


def _split(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    own = {}
    nested = defaultdict[str, dict[str, Any]](dict)
    for key, value in params.items():
        name, _, rest = key.partition("__")
        if rest:
            nested[name][rest] = value
        else:
            own[name] = value
    return own, nested


def _changed(path: str, value: Any, params: dict[str, Any]) -> Any:
    own, nested = _split(params)
    current = _fields(value)
    for name in (*own, *nested):
        if name not in current:
            valid = f"has the fields {', '.join(current)}" if current else "has no fields"
            raise ValueError(f"Invalid parameter '{path}__{name}': {path}={value!r} {valid}")
    inner = {name: _changed(f"{path}__{name}", (current | own)[name], rest) for name, rest in nested.items()}
    return replace(value, **own | inner)
