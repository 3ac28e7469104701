"""Checkpoints of format 2 that resume on any processor."""

import numpy as np

from gibbspost.sampling.runtime.checkpoint import _checksum


def portable_copy(path, folder, keep_hash=False):
    """Without the hash of the energy's arrays, whose last bits differ from machine to machine."""
    with np.load(path) as stored:
        kept = {key: stored[key] for key in stored if ":" in key and (keep_hash or "target:" not in key)}
    np.savez(folder / "run.npz", format=2, sha256=_checksum(kept), **kept)
    return folder / "run.npz"
