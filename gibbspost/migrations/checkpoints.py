"""Checkpoints of formats 1 and 2. They name their call by its `repr`, and their split was made by place."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost._support.messages import warn
from gibbspost.data import Dataset
from gibbspost.data.dataset import Resumed
from gibbspost.data.reserve import usual_reserve
from gibbspost.data.splits import shuffled_examples
from gibbspost.migrations.faults import identifier_faults, split_faults
from gibbspost.migrations.plans import upgraded_sections
from gibbspost.sampling.options import Run
from gibbspost.sampling.runtime.checkpoint import Sections
from gibbspost.sampling.seeds import Seed

# This section is saved again with the rest, so that a new checksum does not vouch for old contents.
ORIGIN = "origin"
_USUAL_PARTICLES = 256  # The default stood in the call as this number.


def upgraded_checkpoint(
    identity: str,
    call: tuple[Any, ...],
    root: Seed,
    settings: tuple[Any, ...],
    version: int,
    sections: Sections,
    intact: bool,
) -> Sections | None:
    """Today's sections, with today's `identity` if they are of this call. None for a damaged file."""
    if version not in (1, 2) or (version == 2 and not intact):
        return None
    stated = str(sections["call"]["identity"])
    named = (*settings[:3], settings[3] or _USUAL_PARTICLES, settings[4])
    for written, by_default in _as_called(call):
        # `Linear` showed its newest option only where it was set.
        own = _sha256(repr((written, root, named)).replace(", drop_first=False)", ")"))
        # Format 2 hashed it again, so that a file could not shed its checksum by passing for format 1.
        if stated == (own if version == 1 else _sha256(own)):
            origin = {"unchecked": version == 1 or "unchecked" in sections, "by_default": by_default}
            return upgraded_sections(sections) | {
                "call": {"identity": np.asarray(identity)},
                ORIGIN: {name: np.asarray(value) for name, value in origin.items()},
            }
    return sections | {"call": {"identity": np.asarray("another call")}}


def _as_called(call: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], bool]]:
    """(the call as it may have been written, whether that is `certify` under its former default)."""
    if call[0] != "certify":
        yield call, False
    elif call[-1].kind.counts_errors:
        *shared, method, _ = call
        yield (*shared, method), False
        if method != "mcallester":
            yield tuple(shared), True


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def resumed_data(dataset: Dataset, run: Run, split_seed: int) -> Dataset:
    """The data, to be split and encoded as it was when the run's checkpoint was begun."""
    if (origin := run.checkpoint.get(ORIGIN)) is None:
        return dataset
    if origin["unchecked"]:
        warn(
            "The checkpoint was begun by version 0.1.0, which wrote no checksum. The certificate holds only "
            "if nobody has edited the file; if in doubt, delete it and run again."
        )
    if dataset.ignored is not None and dataset.ignored.any():
        run.checkpoint.discard("target")  # Its hash covers the rows of weight 0, which now have stand-ins.
    order, ends = shuffled_examples(dataset.m, dataset.groups, split_seed)
    reserve = usual_reserve(dataset.examples, lambda count: dataset.take(order[: ends[count]]))
    faults = dataset.faults + identifier_faults(dataset, dataset.identifiers)
    return replace(
        dataset,
        identifiers=(),
        ignored=None,
        faults=faults,
        resumed=Resumed(split_seed, reserve, split_faults(dataset)),
    )


def has_other_coordinates(run: Run, dim: int) -> bool:
    """Format 1 had each angle of a user's prior on an interval, where a ring now takes two coordinates."""
    saved = run.checkpoint.get(run.section("plan"))
    return saved is not None and saved["particles"].shape[1] != dim
