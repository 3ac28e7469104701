"""A loaded record gets the user's functions back, once they prove to be those that it was made with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost.migrations.files import require_distinct_answers
from gibbspost.records.path import finite_path
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.sweep import SweepRecord
from gibbspost.storage.placeholders import model_placeholder, with_functions


def restored_selection(selection: SelectionRecord, model: Any, loss: Any) -> SelectionRecord:
    count = len(selection.posteriors)
    models = [None] * count if model is None else model
    if not isinstance(models, Sequence) or len(models) != count:
        raise ValueError(
            f"for this Selection, model= is the list of its {count} models, in order; got {model!r}"
        )
    posteriors = tuple(
        restored_posterior(post, own, loss) for post, own in zip(selection.posteriors, models, strict=True)
    )
    return replace(selection, posteriors=posteriors)


def restored_posterior(post: PosteriorRecord, model: Any, loss: Any) -> PosteriorRecord:
    setup = with_functions(post.setup, model, loss)
    placeholder = model_placeholder(post.setup)
    if (
        model is not None
        and placeholder
        and post.sampling.exact_weights is not None
        and setup.quantiles is None
    ):
        require_distinct_answers(np.asarray(placeholder.answers), post.sampling.exact_weights)
    return replace(post, setup=setup)


def restored_sweep(sweep: SweepRecord, model: Any, loss: Any) -> SweepRecord:
    return replace(sweep, setup=with_functions(sweep.setup, model, loss))


def require_same_errors(sweep: SweepRecord, model: Any) -> None:
    """A sweep that has its rows can check its voters in full."""
    if model is None or sweep.kept is None or not sweep.path.exact:
        return
    if not np.array_equal(finite_path(sweep.setup, sweep.training).energy, sweep.path.energy):
        raise ValueError(
            f"model={model!r} does not reproduce the saved errors on the training rows, so the certificate "
            "is not about it. Pass the one that the result was made with"
        )
