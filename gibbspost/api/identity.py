"""What makes two calls the same call, for a checkpoint and among hosts."""

import hashlib
import json
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from gibbspost.models.losses.loss import function_name


def identity_of(call: Any) -> str:
    """A hash of the call's values. Fields at their defaults are left out, so a new option changes none."""
    return hashlib.sha256(json.dumps(call, default=_plain, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """The user's own code counts by its name. A run compares what that code computes."""
    if is_dataclass(value) and type(value).__module__.startswith("gibbspost."):
        given = ((field.name, getattr(value, field.name), field.default) for field in fields(value))
        return {
            type(value).__name__: {
                name: own for name, own, usual in given if usual is MISSING or own != usual
            }
        }
    return value.tolist() if hasattr(value, "tolist") else function_name(value)
