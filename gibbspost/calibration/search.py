"""The search for the lam at which the intervals cover in the asked share of the bootstrap samples."""

import math
from dataclasses import replace

import numpy as np

from gibbspost.calibration.bootstrap import Bootstraps
from gibbspost.calibration.coverage import Resampled
from gibbspost.calibration.targets import Problem, Watched
from gibbspost.models.scoring.ensemble import energies_under
from gibbspost.records.posterior import Calibration
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Arrays, PilotResult
from gibbspost.sampling.runtime.checkpoint import Checkpoint
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.sampling.seeds import Stage

PARTICLES = 256  # for each resample
MAX_ROUNDS = 8  # A round can cost a pilot, and a run on each of its bootstrap samples.
# The search starts on a few bootstrap samples.
_ROUGH_BOOTSTRAPS = 32
# It goes on to all of them once those put the intervals' length within this factor.
_ROUGH_LENGTH_RATIO = 1.5
_MAX_LAM_FACTOR = 30.0  # The most that a round changes lam, since the rule for its step holds only nearby.


def calibration_of(found: Arrays, level: float, bootstraps: int) -> Calibration:
    coverage = float(found["coverage"])
    failure = ""
    if not found["converged"]:
        failure = (
            f"the search did not converge in {MAX_ROUNDS} rounds; "
            f"the coverage is {coverage:.1%}, not {level:.1%}. "
            "The data may not identify the parameters, or the prior may dominate; or try more bootstraps."
        )
    each = (found.get(name) for name in ("own_coverage", "chosen", "calibrated"))
    return Calibration(level, coverage, bootstraps, failure, *each)


def search(watched: Watched, run: Run, level: float, bootstraps: int) -> Arrays:
    """The lam whose coverage is closest to `level`, and what was found there.

    An interval's length goes as lam^(-1/2). So each round finds the factor by which the intervals would have
    to stretch to cover, and divides lam by its square. The last stretch is made by reweighting the draws.
    """
    problem = watched.problem
    shown = len(watched.possible)
    resamples = _bootstraps(problem, run)
    tolerance = max(0.5 * math.sqrt(level * (1 - level) / bootstraps), 1 / bootstraps)
    lam = _first_guess(problem) * problem.setup.lam_unit
    count = min(_ROUGH_BOOTSTRAPS, bootstraps)
    needs = list[tuple[float, float]]()
    tried = list[Arrays]()
    for rounds_left in reversed(range(MAX_ROUNDS)):
        count = count if 2 * rounds_left >= MAX_ROUNDS else bootstraps
        z, energy = resamples.draw(lam, count)
        values = watched.values(z, run.seed.rng(Stage.COMPLETE))
        seen = Resampled(lam, level, values, energy, both_ways=not problem.setup.loss.kind.is_convex)
        chosen = watched.candidates if watched.named else seen.identified(watched.candidates)
        if count < bootstraps:
            need = _log(math.sqrt((seen.movement[chosen] ** 2).mean()))
            lam = math.exp(_next_log_lam([(need, math.log(lam))]))
            count = bootstraps if abs(need) < math.log(_ROUGH_LENGTH_RATIO) else count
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
            "own_coverage": own[:shown],
            "chosen": chosen[:shown],
        }
        tried.append({name: np.asarray(value) for name, value in found.items()})
        if gap <= tolerance:
            break
        needs.append((_log(seen.stretch(chosen)), math.log(lam)))
        lam = math.exp(_next_log_lam(needs))
    return min(tried, key=lambda found: abs(float(found["coverage"]) - level))


def _bootstraps(problem: Problem, run: Run) -> Bootstraps:
    setup = problem.setup
    rows = problem.training.rows
    quiet = replace(
        run,
        seed=run.seed.child(Stage.SCREEN),
        particles=PARTICLES,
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
    wide = [pair for pair in needs if pair[0] <= 0]
    narrow = [pair for pair in needs if pair[0] > 0]
    if wide and narrow:
        stretches, log_lams = zip(wide[-1], narrow[-1], strict=True)
        return float(np.interp(0, stretches, log_lams))
    need, log_lam = needs[-1]
    return log_lam - float(np.clip(2 * need, -math.log(_MAX_LAM_FACTOR), math.log(_MAX_LAM_FACTOR)))


def _first_guess(problem: Problem) -> float:
    """About one over the loss of a constant prediction, so that the search starts in the user's units."""
    setup = problem.setup
    y = problem.training.y
    if setup.loss.task != "regression" or setup.loss.kind.name is None:
        return 1.0
    spread = float(np.median(np.abs(y - np.median(y)))) or 1.0
    return spread**-setup.loss.kind.degree
