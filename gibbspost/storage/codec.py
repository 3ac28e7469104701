"""A record as JSON values and flat arrays, and back. A file can build only the classes of the format."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gibbspost.certificates.certificate import Caution
from gibbspost.storage.format import CLASSES, as_stored

GROUP = "gibbspost"
_NUMERIC = "biuf"


def _stored_dtype(dtype: np.dtype) -> np.dtype:
    """netCDF has neither booleans nor half floats."""
    return np.dtype({"bool": "int8", "float16": "float32"}.get(dtype.name, dtype.name))


def _content(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


class Encoder:
    """Turns one result into JSON values, and gathers its arrays into one flat variable for each dtype.

    Args:
        placed: The variables that hold some arrays already, by the `id` of the array.
        substitute: Gives what to store in place of each object.
    """

    def __init__(self, placed: Mapping[int, str], substitute: Callable[[Any], Any]) -> None:
        self.digest = hashlib.sha256()
        self._placed = placed
        self._substitute = substitute
        self._pieces: dict[str, list[np.ndarray]] = {}
        # Each value is kept beside its number, so that no other can take its `id`.
        self._seen: dict[int, tuple[int, Any]] = {}

    def variables(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate(pieces) for name, pieces in self._pieces.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": self.encode(value.item()), "dtype": value.dtype.str}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, Caution):
            return {"caution": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        node = self._array(value) if isinstance(value, np.ndarray) else self._object(self._substitute(value))
        self._seen[id(value)] = len(self._seen), value
        return node

    def _object(self, value: Any) -> dict[str, Any]:
        tag, fields = as_stored(value)
        return {"class": tag, "fields": {name: self.encode(field) for name, field in fields.items()}}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        node: dict[str, Any] = {"dtype": array.dtype.str, "shape": list(array.shape)}
        if array.dtype.kind in "UO" or not array.size:
            return {"values": self.encode(array.ravel().tolist()), **node}
        self.digest.update(_content(array))
        # The order of a sum follows the layout in memory, so the last bit of a prediction does too.
        layout = np.argsort(-np.abs(np.array(array.strides)), kind="stable").tolist()
        if layout != sorted(layout):
            node["layout"] = layout
        if id(array) in self._placed:
            return {"variable": self._placed[id(array)], "start": 0, **node}
        if array.dtype.kind not in _NUMERIC:
            raise TypeError(f"the saved format has no place for an array of {array.dtype}")
        stored = _stored_dtype(array.dtype)
        pieces = self._pieces.setdefault(stored.name, [])
        start = sum(piece.size for piece in pieces)
        pieces.append(array.astype(stored, copy=False).ravel())
        return {"variable": f"{GROUP}/{stored.name}", "start": start, **node}


class Decoder:
    """The inverse of `Encoder`.

    Args:
        read: `read(variable, start, count)` gives that run of a flattened variable.
        upgrade: `upgrade(tag, fields)` gives an object's stored fields as today's format has them.
    """

    def __init__(
        self,
        read: Callable[[str, int, int], np.ndarray],
        upgrade: Callable[[str, dict[str, Any]], dict[str, Any]],
    ) -> None:
        self.digest = hashlib.sha256()
        self._read = read
        self._upgrade = upgrade
        self._seen: list[Any] = []

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "scalar" in node:
            return np.array(self.decode(node["scalar"]), node["dtype"])[()]
        if "float" in node:
            return float(node["float"])
        if "caution" in node:
            return Caution(node["caution"])
        if "tuple" in node:
            return tuple(self.decode(node["tuple"]))
        if "dict" in node:
            return dict(self.decode(node["dict"]))
        if "same" in node:
            return self._seen[node["same"]]
        value = self._object(node) if "class" in node else self._array(node)
        self._seen.append(value)
        return value

    def _object(self, node: dict[str, Any]) -> Any:
        fields = {name: self.decode(value) for name, value in node["fields"].items()}
        return CLASSES[node["class"]].build(self._upgrade(node["class"], fields))

    def _array(self, node: dict[str, Any]) -> np.ndarray:
        dtype = np.dtype(node["dtype"])
        shape = node["shape"]
        if "values" in node:
            return np.array(self.decode(node["values"]), dtype).reshape(shape)
        flat = self._read(node["variable"], node["start"], math.prod(shape))
        array = flat.astype(dtype, copy=False).reshape(shape)
        self.digest.update(_content(array))
        if "layout" not in node:
            return array
        return np.ascontiguousarray(array.transpose(node["layout"])).transpose(np.argsort(node["layout"]))
