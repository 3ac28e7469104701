"""The keyword arguments of a NumPyro function, which are its data."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gibbspost.models.losses.loss import function_name

_PLAIN = (bool, int, float, str, np.generic)


@dataclass(frozen=True, eq=False)
class Arguments:
    """Copies of the arguments, with every array in NumPy and its floats in float64.

    Attributes:
        in_jax: The arguments that held JAX's arrays. The function gets them as such, since only those take a
            traced index. It gets the others in NumPy, since only those can give a plate its size.
    """

    values: dict[str, Any]
    in_jax: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Any) -> "Arguments":
        if not isinstance(data, Mapping) or not all(isinstance(name, str) for name in data):
            raise ValueError(
                "the data of a NumPyro function is a dict of its keyword arguments, such as "
                f'{{"x": x, "y": y}}; got {type(data).__name__}'
            )
        in_jax = (name for name in data if any(isinstance(x, jax.Array) for x in jax.tree.leaves(data[name])))
        return cls({name: jax.tree.map(_copied, value) for name, value in data.items()}, tuple(in_jax))

    def bound_to(self, function: Callable[..., Any]) -> Callable[[], Any]:
        """The function of no arguments that calls `function` with these."""
        try:
            inspect.signature(function).bind(**self.values)
        except TypeError as error:
            raise ValueError(
                f"the model is called as {function_name(function)}(**data), and the data's keys "
                f"{list(self.values)} do not fit that call: {error}"
            ) from None
        except ValueError:  # It has no signature to read.
            pass

        def call() -> Any:
            with jax.ensure_compile_time_eval():
                converted = {name: jax.tree.map(_in_jax, self.values[name]) for name in self.in_jax}
            return function(**self.values | converted)

        return call

    @property
    def fingerprint(self) -> str:
        """Objects that are neither arrays nor plain values count by their names."""
        return hash_of(self._leaves())

    @property
    def fingerprint_of_arrays(self) -> str:
        """It ignores names and settings, in which two models of the same data may differ."""
        return hash_of(sorted(hash_of([leaf]) for leaf in self._leaves() if getattr(leaf, "shape", ())))

    @property
    def unsavable(self) -> list[str]:
        """The arguments that a file cannot hold."""
        return [name for name, value in self.values.items() if not _is_savable(value)]

    def _leaves(self) -> list[Any]:
        return [leaf for name in sorted(self.values) for leaf in (name, *jax.tree.leaves(self.values[name]))]


def hash_of(leaves: Iterable[Any]) -> str:
    """Equal numbers hash alike, whatever their types."""
    digest = hashlib.sha256()
    for leaf in leaves:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            digest.update(repr(leaf.shape).encode() + (leaf.astype("<f8") + 0.0).tobytes())
        elif isinstance(leaf, np.ndarray | np.generic):
            digest.update(repr(leaf.tolist()).encode())
        elif hasattr(leaf, "to_numpy"):
            digest.update(repr(leaf.to_numpy().tolist()).encode())
        else:
            digest.update((repr(leaf) if isinstance(leaf, _PLAIN) else function_name(leaf)).encode())
    return digest.hexdigest()


def _copied(leaf: Any) -> Any:
    """A column of a frame becomes an array. A whole frame stays, since the function may read it by name."""
    is_column = hasattr(leaf, "to_numpy") and np.ndim(leaf) == 1
    if not (is_column or isinstance(leaf, np.ndarray | jax.Array)):
        return leaf
    values = np.array(leaf)
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def _in_jax(leaf: Any) -> Any:
    return jnp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf


def _is_savable(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_savable, value.values() if isinstance(value, dict) else value))
    return (
        value is None
        or isinstance(value, _PLAIN)
        or (isinstance(value, np.ndarray) and value.dtype.kind in "biufU")
    )
