"""`calibrate`: the general posterior calibration of Syring and Martin (Biometrika 106, 2019)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost._support.checks import check_count, check_fraction
from gibbspost._support.limits import require_memory
from gibbspost._support.messages import warn
from gibbspost.api.calibration_targets import Watched, check_names, watch
from gibbspost.api.options import FilePath, make_run, verb
from gibbspost.api.problem import Problem, make_problem, read_for, split_for
from gibbspost.api.sample import sample_problem
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.ensemble import energies_under
from gibbspost.models.linear import model_or_default
from gibbspost.models.losses import Loss, check_loss
from gibbspost.records.posterior import Calibration
from gibbspost.results.base import record_of
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.bootstrap import FULL_SETS, Bootstraps
from gibbspost.sampling.coverage import Resampled
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Arrays, PilotResult
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.runtime.checkpoint import Checkpoint
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.seeds import Stage

_PARTICLES = 256  # for each resample
MAX_ROUNDS = 8  # A round can cost a pilot, and a run on each of its bootstrap samples.
# The search starts on this many bootstrap samples, until they put the intervals' length within this factor.
_SCOUTS, _SCOUTED = 32, 1.5
_LARGEST_FACTOR = 30.0  # The most that a round changes lam, since the rule for its step holds only nearby.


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
    """
    model, loss = model_or_default(model), check_loss(loss)
    level, bootstraps = check_fraction("level", level), check_count("bootstraps", bootstraps, 2)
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
        3 * 8 * (FULL_SETS + bootstraps) * _PARTICLES * problem.setup.predictor.draw_size,
        f"keeping the draws of {bootstraps:,} bootstraps",
        "use fewer bootstraps, or a smaller model",
    )
    watched = watch(problem, names)
    found = hosts.from_first(run.checkpoint.get("calibration") or _search(watched, run, level, bootstraps))
    run.checkpoint.put("calibration", found.copy)
    calibration = _calibration(found, level, bootstraps)
    if calibration.failure:
        warn(f"calibrate: {calibration.failure}")
    record = record_of(sample_problem(problem, float(found["lam"]), run))
    return Posterior(replace(record, calibration=calibration))


def _calibration(found: Arrays, level: float, bootstraps: int) -> Calibration:
    coverage, failure = float(found["coverage"]), ""
    if not found["converged"]:
        failure = (
            f"the search did not converge in {MAX_ROUNDS} rounds; "
            f"the coverage is {coverage:.1%}, not {level:.1%}. "
            "The data may not identify the parameters, or the prior may dominate; or try more bootstraps."
        )
    each = (found.get(name) for name in ("own_coverage", "chosen", "calibrated"))
    return Calibration(level, coverage, bootstraps, failure, *each)


def _search(watched: Watched, run: Run, level: float, bootstraps: int) -> Arrays:
    """The lam whose coverage is closest to `level`, and what was found there.

    An interval's length goes as lam^(-1/2). So each round finds the factor by which the intervals would have
    to stretch to cover, and divides lam by its square. The last stretch is made by reweighting the draws.
    """
    problem, shown = watched.problem, len(watched.possible)
    resamples = _bootstraps(problem, run)
    tolerance = max(0.5 * math.sqrt(level * (1 - level) / bootstraps), 1 / bootstraps)
    lam, count = _first_guess(problem) * problem.setup.lam_unit, min(_SCOUTS, bootstraps)
    needs, tried = list[tuple[float, float]](), list[Arrays]()
    for rounds_left in reversed(range(MAX_ROUNDS)):
        count = count if 2 * rounds_left >= MAX_ROUNDS else bootstraps
        z, energy = resamples.draw(lam, count)
        values = watched.values(z, run.seed.rng(Stage.COMPLETE))
        seen = Resampled(lam, level, values, energy, both_ways=not problem.setup.loss.kind.is_convex)
        chosen = watched.candidates if watched.named else seen.identified(watched.candidates)
        if count < bootstraps:
            need = _log(math.sqrt((seen.movement[chosen] ** 2).mean()))
            lam = math.exp(_next_log_lam([(need, math.log(lam))]))
            count = bootstraps if abs(need) < math.log(_SCOUTED) else count
            continue
        best, own = seen.nearest(chosen)
        gap = abs(own[chosen].mean() - level)
        converged = gap <= 2 * tolerance  # Within the bootstrap's own noise, nothing is amiss.
        calibrated = seen.calibrated(own)[:shown] & watched.possible & converged
        found = {
            "lam": best,
            "coverage": own[chosen].mean(),
            "converged": converged,
            "calibrated": calibrated,
        }
        found |= {"own_coverage": own[:shown], "chosen": chosen[:shown]}
        tried.append({name: np.asarray(value) for name, value in found.items()})
        if gap <= tolerance:
            break
        needs.append((_log(seen.stretch(chosen)), math.log(lam)))
        lam = math.exp(_next_log_lam(needs))
    return min(tried, key=lambda found: abs(float(found["coverage"]) - level))


def _bootstraps(problem: Problem, run: Run) -> Bootstraps:
    setup, rows = problem.setup, problem.training.rows
    quiet = replace(
        run,
        seed=run.seed.child(Stage.SCREEN),
        particles=_PARTICLES,
        moves=None,
        progress=Progress(False),
        checkpoint=Checkpoint(None),
    )

    def pilot(lam: float) -> PilotResult:
        return make_plan(problem.target, Goal(lam), quiet, then_draw=False)

    def energies(weights: np.ndarray, z: np.ndarray) -> np.ndarray:
        view = setup.predictor.at_coordinates(rows.X)(run.seed.rng(Stage.COMPLETE))
        return energies_under(weights, setup.loss, view, z.astype(np.float64), rows.y)

    return Bootstraps(problem.target, rows, pilot, energies, run.seed, run.progress)


def _log(stretch: float) -> float:
    return math.log(max(stretch, 1e-6))


def _next_log_lam(needs: list[tuple[float, float]]) -> float:
    """From each round's (log of the stretch needed, log lam). Once the root is bracketed, interpolate."""
    wide, narrow = [pair for pair in needs if pair[0] <= 0], [pair for pair in needs if pair[0] > 0]
    if wide and narrow:
        stretches, log_lams = zip(wide[-1], narrow[-1], strict=True)
        return float(np.interp(0, stretches, log_lams))
    need, log_lam = needs[-1]
    return log_lam - float(np.clip(2 * need, -math.log(_LARGEST_FACTOR), math.log(_LARGEST_FACTOR)))


def _first_guess(problem: Problem) -> float:
    """About one over the loss of a constant prediction, so that the search starts in the user's units."""
    setup, y = problem.setup, problem.training.y
    if setup.loss.task != "regression" or setup.loss.kind.name is None:
        return 1.0
    spread = float(np.median(np.abs(y - np.median(y)))) or 1.0
    return spread**-setup.loss.kind.degree
