"""`load`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from gibbspost.api.function import refuse_options
from gibbspost.models.base import ModelSpec
from gibbspost.models.losses.loss import Loss
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.sweep import SweepRecord
from gibbspost.results.function_posterior import posterior_of
from gibbspost.results.posterior import Posterior
from gibbspost.results.same_data import same_data
from gibbspost.results.selection import Selection
from gibbspost.results.sweep import Sweep
from gibbspost.storage import functions, netcdf
from gibbspost.storage.restoring import (
    require_same_errors,
    restored_posterior,
    restored_selection,
    restored_sweep,
)
from gibbspost.storage.withholding import with_rows

_KINDS: dict[type, tuple[Any, Any]] = {
    PosteriorRecord: (Posterior, restored_posterior),
    SweepRecord: (Sweep, restored_sweep),
    SelectionRecord: (Selection, restored_selection),
}


def load(
    path: str | os.PathLike[str],
    *,
    model: ModelSpec | Callable[..., Any] | Sequence[ModelSpec | None] | None = None,
    loss: str | Loss | None = None,
    data: Any = None,
    target: str | Sequence[str] | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
) -> Any:
    """The `Posterior`, `Sweep` or `Selection` that `save` wrote. Nothing in the file is run as code.

    A result that was made with your own functions shows its certificate without them. To predict or to
    evaluate, pass them again. They are refused unless they answer as they did when the file was saved.

    Args:
        model: Your `Model`, `Voters` or NumPyro function. For a `Selection`, the list of its models.
        loss: Your `Loss`.
        data: The training data, whose hash is checked. A file holds none of it, unless it was saved with
            `include_rows=True`. A sweep needs it to draw a posterior, an exact kernel to predict, and
            `holdout` to tell new rows from training rows.
        target: As for `sample`. The default is what the result was made with.
        drop: Likewise.
        groups: Likewise. A file does not keep groups that were given as one value a row.
        sample_weight: Likewise.

    Returns:
        A result of the kind that was saved.

    Raises:
        ValueError: If the file is damaged or is no result, or the functions or data are not the result's.

    Examples:
        >>> gp.sample((X, y), 1.0, draws=10).save("posterior.nc")
        >>> gp.load("posterior.nc").lam
        1.0
    """
    saved = netcdf.load(path)
    if saved.setup.loss.kind.is_likelihood:
        given = {"target": target, "drop": drop, "groups": groups, "sample_weight": sample_weight}
        refuse_options(**given, loss="zero_one" if loss is None else None)
        record = functions.restored(saved, model, data)
        return Sweep(record) if isinstance(record, SweepRecord) else posterior_of(record)
    result_type, restored = _KINDS[type(saved)]
    record = restored(saved, model, loss)
    if data is not None:
        record = with_rows(record, same_data(record.setup, data, target, drop, groups, sample_weight))
    elif target is not None or drop or groups is not None or sample_weight is not None:
        raise ValueError("target=, drop=, groups= and sample_weight= say how to read data=, which is missing")
    if isinstance(record, SweepRecord):
        require_same_errors(record, model)
    return result_type(record)
