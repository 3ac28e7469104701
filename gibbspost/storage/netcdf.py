"""Records in netCDF files: the groups that ArviZ reads, and one from which `load` rebuilds the record."""

import io
import json
import os
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gibbspost._support.atomic import check_writable, write_file
from gibbspost._version import __version__
from gibbspost.certificates.terms import Terms
from gibbspost.data import require_memory
from gibbspost.migrations.files import OLDEST_VERSION, upgraded_fields
from gibbspost.migrations.records import upgraded_record
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.setup import Setup
from gibbspost.records.sweep import SweepRecord
from gibbspost.storage import functions
from gibbspost.storage.codec import GROUP, Decoder, Encoder
from gibbspost.storage.format import VERSION
from gibbspost.storage.placeholders import lacks_model, without_functions
from gibbspost.storage.withholding import Record, lacks_rows, require_rows, without_rows
from gibbspost.views.exports import posterior_tree, sweep_tree, variable_names

if TYPE_CHECKING:
    import xarray as xr

_FORMAT_ATTRIBUTE = "gibbspost_format"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_NOT_A_RESULT = "it is not a result saved by gibbspost"


def check_replaceable(path: str | os.PathLike[str]) -> Path:
    """Refuse to write over anything but a result."""
    import h5py

    file = check_writable(path)
    if file.exists() and file.stat().st_size:
        with suppress(OSError), file.open("rb") as contents, h5py.File(contents, "r") as stored:
            if _FORMAT_ATTRIBUTE in stored.attrs:
                return file
        raise ValueError(
            f"cannot write {file}: it exists, and {_NOT_A_RESULT}. Name another file, or delete it"
        )
    return file


def save(record: Record, path: str | os.PathLike[str], *, include_rows: bool) -> None:
    """Write `record` to `path`, which holds either its former contents or all of the new ones at any time."""
    import xarray as xr

    file = check_replaceable(path)
    if record.setup.loss.kind.is_likelihood:
        record = functions.for_file(record, include_rows=include_rows)
    if include_rows:
        require_rows(record)
    groups, placed = _arviz_groups(record)
    record = record if include_rows else without_rows(record)
    encoder = Encoder(placed, _as_stored)
    structure = json.dumps(encoder.encode(record), allow_nan=False, separators=(",", ":"))
    encoder.digest.update(structure.encode())
    groups[GROUP] = xr.Dataset(
        {name: (f"{name}_index", values) for name, values in encoder.variables().items()},
        attrs={"structure": structure, "sha256": encoder.digest.hexdigest()},
    )
    groups["/"] = xr.Dataset(attrs={_FORMAT_ATTRIBUTE: VERSION, "gibbspost_version": __version__})
    tree = xr.DataTree.from_dict(groups)
    require_memory(2 * tree.nbytes, "saving the result", "free some memory, and save it again")
    write_file(file, _in_memory(tree))


def _in_memory(tree: "xr.DataTree") -> memoryview:
    """The bytes of a netCDF file. `DataTree.to_netcdf` gives them only in recent versions of xarray."""
    import h5netcdf
    from xarray.backends import H5NetCDFStore

    with h5netcdf.File(contents := io.BytesIO(), "w") as root:
        for node in tree.subtree:
            node.to_dataset(inherit=False).dump_to_store(H5NetCDFStore(root, node.path, mode="w"))
    return contents.getbuffer()


def _as_stored(value: Any) -> Any:
    if isinstance(value, Terms):  # A certificate names the version that made the draws, whichever loads them.
        return replace(value, provenance={"version": __version__, **value.provenance})
    return without_functions(value) if isinstance(value, Setup) else value


def _arviz_groups(record: Record) -> tuple[dict[str, "xr.Dataset"], dict[int, str]]:
    """The groups for ArviZ, and the variable among them that holds each array of draws."""
    if isinstance(record, SweepRecord):
        # The user's prior, or the rows' span, turns a sweep's particles into named parameters.
        unnamed = lacks_model(record.setup) or lacks_rows(record.setup)
        return _groups(sweep_tree(replace(record, starts=None) if unnamed else record)), {}
    posteriors, weights = (
        (record.posteriors, record.weights) if isinstance(record, SelectionRecord) else ([record], [1])
    )
    groups: dict[str, xr.Dataset] = {}
    placed = {}
    for index, post in enumerate(posteriors):
        suffix = "" if index == np.argmax(weights) else f"_{index}"
        groups |= _groups(posterior_tree(post), suffix)
        if isinstance(record, SelectionRecord):
            groups[f"posterior{suffix}"].attrs.update(model_index=index, model_weight=weights[index])
        for name, variable in variable_names(post.draws).items():
            placed[id(post.draws[name])] = f"posterior{suffix}/{variable}"
    return groups, placed


def _groups(tree: "xr.DataTree", suffix: str = "") -> dict[str, "xr.Dataset"]:
    groups = {}
    for name, node in tree.children.items():
        group = node.to_dataset()
        labels = {
            axis: [_storable(label) for label in values.to_numpy().tolist()]
            for axis, values in group.coords.items()
            if values.dtype.kind in "UO"
        }
        groups[name + suffix] = group.assign_coords(labels)
    return groups


def _storable(label: str) -> str:
    """netCDF text is UTF-8 and ends at a null. The structure keeps the label as it was."""
    return label.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def load(path: str | os.PathLike[str]) -> Record:
    """The record that `save` wrote, with placeholders for the user's functions."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return _read(file)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot load {os.fspath(path)}: {reason}") from error


class _RefusalError(ValueError):
    """A sound file that cannot be loaded here, as opposed to a damaged one."""


def _read(file: BinaryIO) -> Record:
    import h5py

    start = file.read(len(_HDF5_SIGNATURE))
    if not _HDF5_SIGNATURE.startswith(start):
        raise ValueError(_NOT_A_RESULT)
    try:
        with h5py.File(file, "r") as stored:
            return upgraded_record(_rebuild(stored, _checked_version(stored.attrs)))
    except (_RefusalError, ImportError, MemoryError):
        raise
    except Exception as error:  # HDF5 and the classes that we rebuild each fail in their own way.
        if any(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_tb(error.__traceback__)):
            raise  # A library broke while it was imported, which says nothing about the file.
        raise ValueError("the file is truncated or damaged, or was changed after it was saved") from error


def _checked_version(attributes: Any) -> int:
    if _FORMAT_ATTRIBUTE not in attributes:
        raise _RefusalError(f"{_NOT_A_RESULT}, though it is a netCDF or HDF5 file")
    version = int(np.asarray(attributes[_FORMAT_ATTRIBUTE]).item())
    if not OLDEST_VERSION <= version <= VERSION:
        raise _RefusalError(
            f"it has format version {version}, and gibbspost {__version__} reads versions "
            f"{OLDEST_VERSION} to {VERSION}. It was saved by a newer gibbspost: upgrade to load it"
        )
    return version


def _rebuild(stored: Any, version: int) -> Record:
    def read(name: str, start: int, count: int) -> np.ndarray:
        variable = stored[name]
        try:
            require_memory(2 * variable.nbytes, "reading it", "use a machine with more memory")
        except ValueError as error:
            raise _RefusalError(str(error)) from None
        return variable[start : start + count] if variable.ndim == 1 else variable[...].reshape(-1)

    attributes = stored[GROUP].attrs
    decoder = Decoder(read, partial(upgraded_fields, version))
    structure, checksum = (_text(attributes[name]) for name in ("structure", "sha256"))
    record = decoder.decode(json.loads(structure))
    decoder.digest.update(structure.encode())
    if decoder.digest.hexdigest() != checksum or not isinstance(record, Record):
        raise ValueError("the contents do not match their checksum")
    return record


def _text(attribute: Any) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)
