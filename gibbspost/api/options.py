"""The options that the verbs share, checked before anything is compiled."""

import os
from functools import partial
from typing import Any

from gibbspost._support.checks import check_count, check_number, check_option
from gibbspost._support.keywords import verb as verb
from gibbspost._support.limits import require_draws
from gibbspost.api.identity import identity_of
from gibbspost.migrations.checkpoints import upgraded_checkpoint
from gibbspost.sampling.kernels import registry
from gibbspost.sampling.options import Run
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.runtime.checkpoint import Checkpoint
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.seeds import Seed

FilePath = str | os.PathLike[str]


def is_list(lam: Any) -> bool:
    return isinstance(lam, list | tuple | range) or bool(getattr(lam, "ndim", 0) > 0)


def check_lam(lam: Any) -> float | None:
    """None stands for `"auto"`."""
    if isinstance(lam, str):
        check_option("lam (or give a number)", lam, ("auto",))
        return None
    if is_list(lam):
        raise ValueError(f"lam is one number here; got {lam!r}. For several, use gibbspost.sweep(data, lams)")
    return check_number("lam", lam)


def make_run(
    call: tuple[Any, ...],
    seed: int,
    progress: bool | None,
    sampler: str,
    chains: int,
    draws: int,
    particles: int | None,
    moves: int | None,
    checkpoint: FilePath | None,
) -> Run:
    """The checked run options.

    `call` holds the verb's name, its data's hash and its other options. With the run options it identifies a
    checkpoint, and it must be the same on every host.
    """
    root = Seed(check_count("seed", seed, 0))
    settings = (
        check_option("sampler", sampler, registry.names()),
        check_count("chains", chains, 1),
        check_count("draws", draws, 1),
        None if particles is None else check_count("particles", particles, 1),
        None if moves is None else check_count("moves", moves, 0),
    )
    require_draws(*settings[1:3])
    identity = identity_of((call, root, settings))
    hosts.require_same(identity)
    if checkpoint is not None and hosts.index():
        checkpoint = f"{os.fspath(checkpoint)}.host{hosts.index()}"
    upgrade = partial(upgraded_checkpoint, identity, call, root, settings)
    return Run(root, *settings, Progress(progress), Checkpoint(checkpoint, identity, upgrade))
