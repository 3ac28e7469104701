"""Whether the chains mixed, and what to try if they did not. A certificate holds either way."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from gibbspost.sampling import mixing

# The usual limits for rank-normalised chains.
MAX_RHAT = 1.01
MIN_ESS = 400
MAX_LOG_Z_SPREAD = 0.3  # Above this spread among the chains, the error bars on log Z are too narrow.
_MAX_DIRECTION_RHAT = 1.05  # The directions get the plain split R-hat, and its customary limit.
_MIN_DRAWS = 4  # A split chain needs two draws in each half.
# Draws with an ESS of 400 leave about 0.5% of the posterior beyond their range.
_MAX_MISSED = 0.02
# Chains diverge about as often as they would have entered the part that they cannot. Below this many
# divergences a draw, that part is lost in the Monte Carlo error, and the count is only printed.
_MAX_DIVERGING = 0.0025
_MAX_DRIFT = 0.1  # Of the risk along the walkers, in its standard deviations.
_DRIFT_FALSE_ALARM = 1e-4  # A drift counts only if it is significant at this level.
# A posterior's error bar also uses the particles' ancestry, so it holds up to a wider spread than a sweep's.
_MAX_POSTERIOR_LOG_Z_SPREAD = 0.9
_MAX_ENERGY_RHAT = 1.1
ONE_CHAIN = "One chain gives no error bar on log Z. Use chains=4."
AGAINST_DIVERGENCES = 'Write a hierarchical prior in non-centred form, or try a lower lam or sampler="slice".'
SUMMED = "Nothing was sampled, because a finite class is summed exactly."
RERUN = "If you run again and keep the best of K certificates, ask each for delta / K."


@dataclass(frozen=True)
class Diagnostics:
    """Checks on a run.

    Attributes:
        rhat: The worst rank-normalised R-hat, over the parameters and the risk. NaN for a sweep.
        ess: The least bulk effective sample size. For a sweep, the least of its particles.
        problems: One sentence for each failed check, with what to try.
        divergences: How many transitions diverged. They are not counted under a steered force.
        route: One sentence on how the chains started and moved, and why.
        log_z_problems: One sentence for each reason not to trust `log_z` or its error bar.
    """

    rhat: float
    ess: float
    problems: tuple[str, ...]
    divergences: int = 0
    route: str = ""
    log_z_problems: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """The verdict on the draws."""
        return not self.problems

    @property
    def log_z_ok(self) -> bool:
        """Whether `log_z` and its error bar can be trusted. They can be where the draws cannot."""
        return not self.log_z_problems

    def __str__(self) -> str:
        figures = ("" if np.isnan(self.rhat) else f"R-hat {self.rhat:.3f}, ") + f"least ESS {self.ess:.0f}"
        figures += f", {self.divergences} divergences" if self.divergences else ""
        return "\n".join(
            [
                f"{'ok' if self.ok else 'failed'}: {figures}",
                *(f"  - {p}" for p in self.problems),
                f"log Z: {'ok' if self.log_z_ok else 'failed'}",
                *(f"  - {p}" for p in self.log_z_problems if p not in self.problems),
                *[f"route: {self.route}"] * bool(self.route),
            ]
        )


def chain_statistics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(R-hat, bulk ESS, tail ESS) of each quantity in chains × draws × quantities; NaN where undefined."""
    rhat, bulk, tail = np.full((3, values.shape[2]), np.nan)
    varying = (values != values[:1, :1]).any(axis=(0, 1))
    if values.shape[1] >= _MIN_DRAWS and varying.any():
        traces = np.ascontiguousarray(np.moveaxis(values[:, :, varying], 2, 0), dtype=np.float64)
        rhats, bulk[varying], tail[varying] = mixing.rank_statistics(traces)
        rhat[varying] = rhats if len(values) > 1 else np.nan
    return rhat, bulk, tail


def _worst(values: np.ndarray, pick: np.ufunc) -> float:
    return float(pick.reduce(values, initial=np.nan))


def _direction_rhat(parameters: np.ndarray) -> float:
    """Redrawing the radius makes every trace look lively, so the directions get a check of their own."""
    directions = parameters / np.linalg.norm(parameters, axis=2, keepdims=True)
    with np.errstate(all="ignore"):
        return _worst(mixing.rhat(mixing.halves(np.moveaxis(directions, 2, 0))), np.fmax)


def _drift(risks: np.ndarray, walkers: int) -> float:
    """How far the risk falls along the walkers, in its standard deviations, or 0 if chance may explain it.

    Walkers that all lag alike agree with each other, so R-hat cannot see them.
    """
    each = math.ceil(risks.shape[1] / walkers)
    if walkers < 2 or each < 2 or not np.isfinite(risks).all():
        return 0.0
    scores = mixing.rank_normalized(risks[None])[0][0]
    walks = scores[:, : risks.shape[1] // each * each].reshape(len(risks), -1, each)
    falls = walks[..., : math.ceil(each / 4)].mean(axis=2) - walks[..., each // 2 :].mean(axis=2)
    if falls.size < 2 or np.ptp(np.sign(falls.mean(axis=1))):
        return 0.0
    limit = -special.stdtrit(falls.size - 1, _DRIFT_FALSE_ALARM) * falls.std(ddof=1) / math.sqrt(falls.size)
    return float(falls.mean()) if abs(falls.mean()) > limit else 0.0


def diagnose_draws(
    parameters: np.ndarray,
    risks: np.ndarray,
    acceptance: np.ndarray,
    *,
    scale_free: bool,
    remedy: str,
    nans: int,
    divergences: int = 0,
    missed: float = 0.0,
    route: str = "",
    walkers: int = 1,
    log_z_se: float = 0.0,
    doubt: str = "",
) -> Diagnostics:
    """`parameters` is chains × draws × dim; `risks` and `acceptance` are chains × draws.

    The pilot's `doubt` fails both verdicts. Of the draws' other failures, only those that show in the energy
    or in where they reach count against log Z: chains in different copies of one mode do not.
    """
    chains, draws = risks.shape
    rhats, bulks, tails = chain_statistics(np.concatenate([parameters, risks[:, :, None]], axis=2))
    rhat = _worst(rhats, np.fmax)
    bulk = _worst(bulks, np.fmin)
    tail = _worst(tails, np.fmin)
    frozen = np.flatnonzero(
        (parameters == parameters[:, :1]).all(axis=(1, 2)) | (acceptance.mean(axis=1) < 0.005)
    )
    problems = []
    shared = [doubt] * bool(doubt)
    if frozen.size and draws > 1:
        problems.append(
            f"Chains {frozen.tolist()} are frozen: they never moved. Try {remedy}, or another sampler."
        )
    if chains < 2:
        problems.append("One chain cannot show that it has mixed. Use chains=4.")
    elif rhat > MAX_RHAT:
        problems.append(f"R-hat is {rhat:.3f}, above {MAX_RHAT}: the chains disagree. Try {remedy}.")
    elif scale_free and draws >= _MIN_DRAWS and (apart := _direction_rhat(parameters)) > _MAX_DIRECTION_RHAT:
        problems.append(
            f"The chains point in different directions (R-hat {apart:.2f} for w / |w|). Try {remedy}."
        )
    if not min(bulk, tail) >= MIN_ESS:
        figures = (
            "Too few draws vary to estimate the ESS"
            if np.isnan(bulk)
            else f"The ESS is {bulk:.0f} (tails {tail:.0f})"
        )
        problems.append(f"{figures}; it should reach {MIN_ESS}. Try {remedy}.")
    if missed > _MAX_MISSED and draws * chains >= MIN_ESS:
        shared.append(
            f"The draws miss a region that holds about {missed:.0%} of the annealed particles' weight, such "
            "as another mode. Try a lower lam, or more chains."
        )
    if abs(drift := _drift(risks, walkers)) > _MAX_DRIFT:
        shared.append(
            f"The risk {'falls' if drift > 0 else 'rises'} by {abs(drift):.2f} of its standard deviation "
            "from the walkers' earlier draws to their later ones, so they began away from the posterior. Try "
            f"more moves, or {remedy}."
        )
    if divergences > _MAX_DIVERGING * chains * draws:
        shared.append(
            f"{divergences} transitions diverged: somewhere the posterior is too narrow for the step, and "
            f"the draws may miss that part. {AGAINST_DIVERGENCES}"
        )
    shared += nan_problem(nans)
    of_log_z = _log_z_problems(log_z_se, chains, draws, float(rhats[-1]))
    return Diagnostics(rhat, bulk, (*problems, *shared), divergences, route, (*of_log_z, *shared))


def _log_z_problems(se: float, chains: int, draws: int, energy_rhat: float) -> list[str]:
    if chains < 2:
        return [ONE_CHAIN]
    problems = []
    if not (spread := se * math.sqrt(chains)) <= _MAX_POSTERIOR_LOG_Z_SPREAD:
        problems.append(
            f"One chain's log Z has a standard deviation of {spread:.2g}. "
            f"Above {_MAX_POSTERIOR_LOG_Z_SPREAD} the estimate runs low, and its error bar may be too "
            "narrow. Use more particles."
        )
    if energy_rhat > _MAX_ENERGY_RHAT + _MIN_DRAWS / draws:  # Short chains differ by chance.
        problems.append(
            f"The chains disagree on the risk (R-hat {energy_rhat:.2f}), so the annealing may have missed "
            "the same region in all of them. Use more particles and moves."
        )
    return problems


def nan_problem(nans: int) -> list[str]:
    sentence = (
        f"The loss was NaN {nans} times. Those points were refused, and there is no certificate. "
        "Repair the loss."
    )
    return [sentence] if nans else []


def pooled_log_z(chain_log_z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the log of the mean Zhat, its standard error). Chains lie along the first axis; one has no error."""
    top = chain_log_z.max(axis=0)
    return top + np.log(np.exp(chain_log_z - top).mean(axis=0)), standard_error(chain_log_z)


def standard_error(values: np.ndarray) -> np.ndarray:
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))
