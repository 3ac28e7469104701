"""A mixture of fits, for any smooth energy.

Points from all rungs of a climb descend to local optima, which finds a narrow mode that the climb passed by.
The first mixture has a Laplace fit at each, and one fit to the climb's particles. Those particles then move
by that mixture, and while its draws have uneven weights, a finer one is fitted to where they went. On a large
problem a climb is slow, so the descents start from the prior alone.
"""

import math

import numpy as np
from scipy import special

from gibbspost.sampling import costs
from gibbspost.sampling.fit import shrunk_covariance
from gibbspost.sampling.kernels.mixture_hmc import MixtureHMC
from gibbspost.sampling.mixture import Mixture
from gibbspost.sampling.pilot.bridging import MIN_IMPORTANCE_ESS
from gibbspost.sampling.pilot.climb import MIN_ROWS_PER_PARAMETER, MIN_SUBSAMPLE
from gibbspost.sampling.pilot.fitters.optima import Optimum, find_optima, has_stalled
from gibbspost.sampling.pilot.moving import Rung
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.plan import DENSE, Tuning, unit_tuning

_MAX_MODES = 32
# An optimum with less than this share of the heaviest one's mass gets no fit.
_MIN_MASS = 1e-4
# A mode that no more than this share of the descents reach is a sign of others that none did.
_RARE_SHARE = 0.005
# This share of the weight is spread evenly over the first mixture's parts, whatever their masses seem to be.
_DEFENSIVE_SHARE = 0.15
_MAX_REFITS = 4
_MOVES_PER_REFIT = 16
# Refitting ends once the mixture's draws have this relative ESS.
_TARGET_ESS = 0.5
# The error of the climb's log Z is usually below this many nats.
_CLIMB_ERROR = 1.0


def fit(pilot: Pilot) -> Fitted:
    kernel = pilot.samplers["mixture_hmc"]
    assert isinstance(kernel, MixtureHMC)
    target = pilot.target
    rng = pilot.rng
    # A climb on many rows takes a few of them, and a NumPyro function has none to take.
    is_large = target.dim > DENSE or target.observations > max(target.count, 10 * MIN_SUBSAMPLE)
    if is_large and pilot.goal.lam:
        lam = pilot.goal.lam
        bound = climbed = math.nan
        prior = target.draw_prior(rng, costs.BATCH)
        optima = _optima(kernel, lam, prior, prior, _MAX_MODES // 4)
        if not (0 < len(optima) < _MAX_MODES // 4 and all(each.is_isolated for each in optima)):
            raise FitRefusedError("descents did not end in a few separate modes")
        first = _first_mixture(optima)
        z = first.draw(rng, costs.BATCH)
    else:
        rungs, bound, _ = pilot.climb
        lam = rungs[-1].lam
        z = rungs[-1].points.z
        climbed = rungs[-1].log_z
        optima = _optima_below(kernel, rungs, rng)
        first = _first_mixture(optima, (climbed, z.mean(axis=0), _refitted(_dense(rungs[-1].tuning), z)))
    if doubt := _unseen_modes(optima, climbed):
        pilot.doubts.append(doubt)

    tuning = first.into(unit_tuning(target).at(lam))
    visited = z[:0]
    for refits_left in reversed(range(1 + _MAX_REFITS * (target.dim <= DENSE))):
        pilot.report(lam)
        tuning, fresh = _explored(kernel, tuning, z, rng)
        z = fresh[-len(z) :]
        log_z, ess = _quality(kernel, tuning, fresh, rng)
        if ess >= _TARGET_ESS or not refits_left:
            break
        visited = np.vstack([visited[-len(fresh) :], fresh])
        tuning = _refined(Mixture.held_by(tuning), visited, rng).joined(first, _DEFENSIVE_SHARE).into(tuning)
    if log_z < climbed - 2 * _CLIMB_ERROR and ess >= MIN_IMPORTANCE_ESS:
        raise FitRefusedError("it holds less mass than the pilot's particles found")
    # A poor fit is still the better start if it joins separate modes, or has mass that the climb missed.
    joins_modes = len(_modes(optima, climbed)) > 1 and all(each.is_isolated for each in optima)
    if ess < MIN_IMPORTANCE_ESS and not (joins_modes or log_z > climbed + _CLIMB_ERROR):
        raise FitRefusedError("its draws have very uneven weights")
    return Fitted(lam, tuning, "mixture_hmc", bound, math.inf, ess=ess, points=kernel.evaluate(z, tuning))


def _optima_below(kernel: MixtureHMC, rungs: list[Rung], rng: np.random.Generator) -> list[Optimum]:
    """Those below points of all rungs. If a mode is seldom reached, many prior draws descend too."""
    last = rungs[-1]
    if not last.lam:
        raise FitRefusedError("the best lam is 0")
    visited = np.vstack([rung.points.z for rung in rungs])
    starts = rng.choice(visited, 2 * costs.BATCH)
    optima = _optima(kernel, last.lam, rungs[0].points.z, starts, 2 * _MAX_MODES)
    modes = _modes(optima, last.log_z)
    if not 1 < len(modes) <= _MAX_MODES or min(each.share for each in modes) > 20 * _RARE_SHARE:
        return optima
    prior = kernel.target.draw_prior(rng, round(20 / _RARE_SHARE))
    return _optima(kernel, last.lam, prior, np.vstack([starts, prior]), 2 * _MAX_MODES)


def _optima(
    kernel: MixtureHMC, lam: float, prior: np.ndarray, starts: np.ndarray, max_count: int
) -> list[Optimum]:
    """Those that matter among the `max_count` lowest. Draws of the `prior` scale each coordinate."""

    def potential(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energy, log_prior, gradient = kernel.values(z, lam)
        return lam * energy - log_prior, gradient

    low, high = np.quantile(prior, special.ndtr([-1, 1]), axis=0)
    optima = find_optima(potential, starts, (high - low) / 2, max_count)
    heaviest = max((each.log_mass for each in optima), default=0.0)
    heavy = [each for each in optima if each.log_mass > heaviest + math.log(_MIN_MASS)]
    return [
        each._replace(is_isolated=False)
        if each.share <= _RARE_SHARE and has_stalled(potential, each, optima[0])
        else each
        for each in heavy
    ]


def _modes(optima: list[Optimum], climbed: float) -> list[Optimum]:
    """The isolated optima with at least a hundredth of the largest mass that was seen."""
    least = np.fmax(max((each.log_mass for each in optima), default=0.0), climbed) - math.log(100)
    return [each for each in optima if each.is_isolated and each.log_mass > least]


def _unseen_modes(optima: list[Optimum], climbed: float) -> str:
    """A doubt about log Z, if a mode that matters was hardly found, since others then were not found at all.

    Where the modes are copies of each other, as under label switching, annealing from the prior is right
    whichever it meets. So the fit is then refused, and there is no doubt.
    """
    modes = _modes(optima, climbed)
    rare = [each for each in modes if each.share <= _RARE_SHARE]
    alone = [each for each in rare if sum(abs(other.height - each.height) < 1e-3 for other in modes) == 1]
    if (len(optima) > _MAX_MODES and len(modes) > 1) or len(alone) < len(rare):
        raise FitRefusedError("there are too many modes to fit them all")
    if not alone:
        return ""
    return (
        f"Of the {len(modes)} modes that the pilot found, it only just found {len(alone)}. So it has "
        "probably missed others, and log Z may be too low. Compare several seeds, or narrow the prior."
    )


def _first_mixture(optima: list[Optimum], *others: tuple[float, np.ndarray, np.ndarray]) -> Mixture:
    """Each of the other parts is (log mass, centre, factor)."""
    parts = [*others, *((each.log_mass, each.center, each.factor) for each in optima[:_MAX_MODES])]
    log_masses, centers, factors = map(np.array, zip(*parts, strict=True))
    weights = (1 - _DEFENSIVE_SHARE) * special.softmax(log_masses) + _DEFENSIVE_SHARE / len(centers)
    return Mixture(weights, centers, factors)


def _dense(tuning: Tuning) -> np.ndarray:
    return tuning.colour(np, np.eye(len(tuning.center))).T


def _refitted(factor: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A root of the points' covariance. What they cannot tell from noise keeps the shape of `factor`."""
    white = np.linalg.solve(factor, (z - z.mean(axis=0)).T).T
    return factor @ np.linalg.cholesky(shrunk_covariance(white))


def _explored(
    kernel: MixtureHMC, tuning: Tuning, z: np.ndarray, rng: np.random.Generator
) -> tuple[Tuning, np.ndarray]:
    """(the tuning with its step adapted, the points after each of some moves)."""
    visited = []
    for _ in range(_MOVES_PER_REFIT):
        points = kernel.move(z, tuning, [rng])
        z = points.z
        tuning = kernel.adapt(tuning, z, float(points.acceptance.mean()), rng)
        visited.append(z)
    return tuning, np.vstack(visited)


@np.errstate(all="ignore")
def _quality(
    kernel: MixtureHMC, tuning: Tuning, visited: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """(log Z from the mixture's weighted draws, their relative ESS).

    The ESS is also 1 over the posterior's mean weight. The `visited` points give that, and see the tails that
    the mixture's own draws miss. No weight counts for more than its sample can show the chance of.
    """
    mixture = Mixture.held_by(tuning)
    lam = float(tuning.lam)
    own = kernel.log_weights(mixture, mixture.draw(rng, len(visited)), lam)
    log_z = float(special.logsumexp(own)) - math.log(len(own))
    seen = kernel.log_weights(mixture, visited[len(visited) // 2 :], lam)
    from_own = np.minimum(np.exp(2 * (own - log_z)), len(own)).mean()
    from_seen = np.minimum(np.exp(seen - log_z), len(seen) / 2).mean()
    ess = 1 / np.max([from_own, from_seen, 1])
    return log_z, float(np.nan_to_num(ess))


def _refined(mixture: Mixture, z: np.ndarray, rng: np.random.Generator) -> Mixture:
    """As many parts as the points can support, by stochastic EM. A large part is first cut into cells."""
    each = max(MIN_ROWS_PER_PARAMETER * mixture.dim, len(z) // _MAX_MODES)
    parents = mixture.assign(z, rng.random(len(z)))
    labels = np.zeros(len(z), int)
    shapes: list[np.ndarray] = []
    for parent in np.unique(parents):
        own = z[parents == parent]
        seeds = rng.choice(own, max(len(own) // each, 1))
        labels[parents == parent] = len(shapes) + ((own[:, None] - seeds) ** 2).sum(axis=2).argmin(axis=1)
        shapes += [mixture.factors[parent]] * len(seeds)
    factors = np.array(shapes)
    for _ in range(_MOVES_PER_REFIT // 2):
        counts = np.bincount(labels, minlength=len(factors))
        kept = np.flatnonzero(counts >= min(2 * mixture.dim + 8, counts.max()))
        centers = np.array([z[labels == part].mean(axis=0) for part in kept])
        factors = np.array([_refitted(factors[part], z[labels == part]) for part in kept])
        mixture = Mixture(counts[kept] / counts[kept].sum(), centers, factors)
        labels = mixture.assign(z, rng.random(len(z)))
    return mixture
