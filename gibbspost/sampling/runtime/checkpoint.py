"""Checkpoints: one NumPy `.npz` file of named sections, with their checksum.

Each random stream is named by its place in the run, so any saved state continues to the same draws. The clock
decides only when the file is written.
"""

import hashlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbspost._support.atomic import check_writable, replacing
from gibbspost._support.messages import warn
from gibbspost.sampling.plan import Arrays

Sections = dict[str, Arrays]
# From (the file's format, its sections, whether they match its checksum) to today's sections, or None.
Upgrade = Callable[[int, Sections, bool], Sections | None]

FORMAT = 3
_MIN_SECONDS_BETWEEN_WRITES = 0.5
_WAIT_PER_WRITE_TIME = 20  # So writing takes at most about a twentieth of the time.


class Checkpoint:
    """The checkpoint at `path`, for the call that `identity` describes. With no path it keeps nothing."""

    def __init__(
        self, path: str | os.PathLike[str] | None, identity: str = "", upgrade: Upgrade | None = None
    ) -> None:
        self._path = None if path is None else check_writable(path)
        self._sections: dict[str, Callable[[], Arrays]] = {}
        self._lock = threading.Lock()
        self._due = 0.0
        self._warned = False
        if self._path is not None and self._path.exists() and self._path.stat().st_size:
            self._read(upgrade)
        self.claim("call", identity)

    @property
    def active(self) -> bool:
        return self._path is not None

    def _read(self, upgrade: Upgrade | None) -> None:
        sections: Sections = {}
        try:
            with open(str(self._path), "rb") as file, np.load(file, allow_pickle=False) as stored:
                flat = dict(stored)
            version = int(flat.pop("format"))
            checksum = str(flat.pop("sha256", ""))
            for key, values in flat.items():
                section, name = key.split(":")
                sections.setdefault(section, {})[name] = values
            sections["call"]["identity"].item()
        except MemoryError:
            raise
        except Exception:  # zipfile and NumPy's parser each fail in many ways.
            raise ValueError(f"{self._path} is not a whole gibbspost checkpoint; give another path") from None
        if version > FORMAT:
            raise ValueError(f"{self._path} has checkpoint format {version}; this version reads {FORMAT}")
        intact = checksum == _checksum(flat)
        current = sections if intact and version == FORMAT else upgrade and upgrade(version, sections, intact)
        if not current:
            raise ValueError(
                f"the checkpoint {self._path} does not match its checksum: it is damaged, or was changed "
                "after it was written. Delete it, or give another path"
            )
        self._sections = {section: arrays.copy for section, arrays in current.items()}

    def claim(self, section: str, identity: str, other_cause: str = "") -> None:
        """Refuse a file that holds this section for anything but `identity`."""
        saved = self.get(section)
        if saved is not None and saved["identity"].item() != identity:
            raise ValueError(
                f"the checkpoint {self._path} was made with other data or options{other_cause}; "
                "repeat the first call, or give another path"
            )
        self._sections[section] = {"identity": np.asarray(identity)}.copy

    def discard(self, kind: str) -> None:
        """Forget the sections of this kind, in every run of the call."""
        self._sections = {name: kept for name, kept in self._sections.items() if not name.endswith(kind)}

    def get(self, section: str) -> Arrays | None:
        return self._sections[section]() if self.active and section in self._sections else None

    def put(self, section: str, arrays: Callable[[], Arrays]) -> None:
        """Keep a section. `arrays` is called only when the file is written, and must not change meanwhile."""
        if self.active:
            with self._lock:
                self._sections[section] = arrays
            if time.monotonic() >= self._due:
                self.flush()

    def flush(self) -> None:
        """Write the file. If that fails, the last one stays and the run goes on."""
        if self._path is None:
            return
        with self._lock:
            began = time.monotonic()
            flat: dict[str, Any] = {
                f"{s}:{k}": v for s, arrays in self._sections.items() for k, v in arrays().items()
            }
            try:
                with replacing(self._path) as file:
                    np.savez(file, format=FORMAT, sha256=_checksum(flat), **flat)
            except OSError as error:
                if not self._warned:
                    self._warned = True
                    warn(
                        f"The checkpoint {self._path} could not be written: {error.strerror}. The run goes "
                        "on, but a restart may have to repeat its work."
                    )
            self._due = time.monotonic() + max(
                _MIN_SECONDS_BETWEEN_WRITES, _WAIT_PER_WRITE_TIME * (time.monotonic() - began)
            )


def _checksum(flat: Arrays) -> str:
    digest = hashlib.sha256()
    for key in sorted(flat):
        values = np.asarray(flat[key])
        digest.update(f"{key} {values.dtype.str} {values.shape}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()
