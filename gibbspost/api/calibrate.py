"""`calibrate`: the general posterior calibration of Syring and Martin (Biometrika 106, 2019)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gibbspost._support.checks import check_count, check_fraction
from gibbspost._support.limits import require_memory
from gibbspost._support.messages import warn
from gibbspost.api.options import FilePath, make_run, verb
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.api.sample import sample_problem
from gibbspost.calibration.bootstrap import FULL_SETS
from gibbspost.calibration.search import PARTICLES, calibration_of, search
from gibbspost.calibration.targets import check_names, watch
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss
from gibbspost.results.base import record_of
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.runtime import hosts


@verb
def calibrate(
    data: Any,
    *,
    model: ModelSpec | None = None,
    loss: str | Loss,
    level: float = 0.95,
    bootstraps: int = 200,
    parameters: str | Sequence[str] | None = None,
    target: str | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
    reserve: int | None = None,
    split_seed: int = 0,
    seed: int = 0,
    progress: bool | None = None,
    sampler: str = "auto",
    chains: int = 4,
    draws: int = 1000,
    particles: int | None = None,
    moves: int | None = None,
    checkpoint: FilePath | None = None,
) -> Posterior:
    """The posterior at the `lam` whose credible intervals cover.

    In a share `level` of bootstrap samples, on average over the chosen parameters, the marginal interval
    contains the posterior mean of the full data. The result's `coverage` is the share reached, and its
    `summary()` has each parameter's own. If the search did not converge, it warns, and `print` says so.

    Args:
        loss: It needs no range. The 0-1 loss needs a `Model` whose scale is fixed, such as a threshold.
        level: The intervals' level.
        bootstraps: The number of bootstrap samples. With `groups`, they resample whole groups.
        parameters: The names, as in `summary()`, whose intervals must cover. A site's name stands for all of
            its entries. The default is those that the data identify.

    The other options are `sample`'s. The preprocessing is fitted on all rows, unless you give a `reserve`,
    which a guaranteed certificate needs.

    Returns:
        The posterior at that `lam`, with its `coverage`.

    Raises:
        ValueError: If the data or an option is bad, or the loss does not identify the parameters.

    Examples:
        >>> post = gp.calibrate((X[:, :1], X.sum(axis=1)), loss="squared", bootstraps=20, draws=50)
        >>> list(post.summary().columns[-2:])
        ['coverage', 'calibrated']
    """
    model = model_or_default(model)
    loss = check_loss(loss)
    level = check_fraction("level", level)
    bootstraps = check_count("bootstraps", bootstraps, 2)
    names = check_names(parameters)
    if model.is_finite:
        raise ValueError("calibrate needs parameters to give intervals for, and Voters has none")
    # An interval must not depend on which levels and scales a few reserve rows happen to show.
    dataset = replace(read_for(loss, data, target, drop, groups, sample_weight), certifiable=False)
    call = (
        "calibrate",
        dataset.fingerprint,
        model,
        loss,
        level,
        bootstraps,
        reserve,
        split_seed,
        *(names or ()),
    )
    run = make_run(call, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
    dataset = resumed_data(dataset, run, split_seed)
    problem = make_problem(model, loss, split_for(model, dataset, reserve, split_seed), seed)
    problem.require_memory(run)
    require_memory(
        3 * 8 * (FULL_SETS + bootstraps) * PARTICLES * problem.setup.predictor.draw_size,
        f"keeping the draws of {bootstraps:,} bootstraps",
        "use fewer bootstraps, or a smaller model",
    )
    watched = watch(problem, names)
    found = hosts.from_first(run.checkpoint.get("calibration") or search(watched, run, level, bootstraps))
    run.checkpoint.put("calibration", found.copy)
    calibration = calibration_of(found, level, bootstraps)
    if calibration.failure:
        warn(f"calibrate: {calibration.failure}")
    record = record_of(sample_problem(problem, float(found["lam"]), run))
    return Posterior(replace(record, calibration=calibration))
