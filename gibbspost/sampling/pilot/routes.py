"""The table of routes: how the chains start and how they move. docs/samplers.md has it in words.

In each table the first rule that applies is taken. A rule reads only `Facts`, so no seed changes a route.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.registry import AUTO, TEMPERED, find
from gibbspost.sampling.options import Run, Settings
from gibbspost.sampling.pilot.climb import MIN_ROWS_PER_PARAMETER
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import DENSE
from gibbspost.sampling.seeds import Stage

# Rows × parameters from which a fit to the rows saves more than it costs.
MIN_SIZE_FOR_FIT = 5e3
# The same for a fit to the pilot's particles.
MIN_SIZE_FOR_PARTICLES = 5e4
# A round of expectation propagation takes cubic time in the parameters.
MAX_DIM_FOR_PROPAGATION = 1024
# A flight's work grows as the square of the hyperplanes. With less than this for each parameter, exact HMC
# from the prior was up to twice as quick as a fit in our benchmarks.
MIN_SQUARED_PLANES_PER_PARAMETER = 6000
# A user's model with fewer parameters than this may well mix under NUTS, whose mass has correlations.
MIN_DIM_OF_USERS_NETWORK = 1024
# With fewer rows than this, a 0-1 posterior is too angular for a fit to guide its moves.
MIN_ROWS_FOR_ELLIPSES = 600
# Exact HMC's Gram matrix of this many hyperplanes holds 256 MiB.
MAX_PLANES = 8192
# Up to this lam, NUTS is quicker than exact HMC if a flight is costly.
MAX_WARM_LAM = 0.5
# A flight is costly if it takes more work than this many of NUTS's passes over the rows.
MAX_PASSES_PER_FLIGHT = 300


@dataclass(frozen=True)
class Facts:
    """All that a route depends on.

    Attributes:
        option: The user's `sampler=`.
        has_force: Whether the loss has a gradient or a steer that is not 0 everywhere.
        needs_ladder: Whether the caller reads every rung, or goes on with the pilot's own sampler.
    """

    target: Target
    goal: Goal
    option: str = AUTO
    has_force: bool = True
    needs_ladder: bool = False
    accelerated: bool = False

    @property
    def on_planes(self) -> bool:
        """Whether Numba's moves among hyperplanes can serve."""
        return self.target.is_linear and self.target.counts_errors and not self.accelerated

    @property
    def planes(self) -> int:
        return self.target.count * max(self.target.outputs - 1, 1)

    @property
    def has_few_planes(self) -> bool:
        return self.on_planes and self.planes <= MAX_PLANES

    @property
    def has_many_rows(self) -> bool:
        target = self.target
        enough = target.count >= max(MIN_ROWS_FOR_ELLIPSES, MIN_ROWS_PER_PARAMETER * target.dim)
        return self.on_planes and enough and target.outputs == 1 and target.dim <= DENSE

    @property
    def may_optimise(self) -> bool:
        """Whether JAX may follow the force to a fit, and the pilot is free to move around that."""
        return self.option == AUTO and _move(self).sampler == "nuts" and not self.target.loss.kind.ranks


class Move(NamedTuple):
    sampler: str
    words: str
    reason: str
    applies: Callable[[Facts], bool] = lambda facts: False


class Start(NamedTuple):
    """`fitter` names a module of `fitters/`, or is None for the prior. A fit may bring its own `move`."""

    name: str
    words: str
    reason: str
    applies: Callable[[Facts], bool]
    fitter: str | None = None
    move: Move | None = None


def _suits_flights(facts: Facts) -> bool:
    if not facts.has_few_planes:
        return False
    flight = costs.flights(facts.target.dim, facts.planes, 1, facts.planes / 2, curved=False)
    is_quick = flight <= MAX_PASSES_PER_FLIGHT * costs.gradient_pass(facts.target)
    return is_quick or (facts.goal.lam or 0) > MAX_WARM_LAM


def _allows_propagation(facts: Facts) -> bool:
    target = facts.target
    return facts.option == AUTO and target.is_linear and target.counts_errors and facts.goal.lam != 0


def _suits_fitted_ladder(facts: Facts) -> bool:
    """A plan keeps the fit of every rung, so they must be small."""
    target = facts.target
    is_slow = target.size >= MIN_SIZE_FOR_PARTICLES or _move(facts).sampler == "nuts"
    return (
        _allows_propagation(facts) and facts.goal.fine and facts.on_planes and target.dim <= DENSE and is_slow
    )


def _suits_propagation(facts: Facts) -> bool:
    target = facts.target
    is_quick = facts.on_planes and facts.planes**2 < MIN_SQUARED_PLANES_PER_PARAMETER * target.dim
    sized = target.size >= MIN_SIZE_FOR_FIT and target.dim <= MAX_DIM_FOR_PROPAGATION
    sized = sized and not is_quick
    return _allows_propagation(facts) and sized and (facts.goal.from_prior or not facts.needs_ladder)


def _suits_laplace(facts: Facts) -> bool:
    """A search on many rows stops at a warm posterior, to which a climb on subsamples leads more cheaply."""
    target = facts.target
    searches_many_rows = facts.goal.lam is None and target.dim <= DENSE and target.size >= costs.LARGE
    enough = target.size >= MIN_SIZE_FOR_FIT
    return facts.may_optimise and target.is_convex and enough and not searches_many_rows


def _suits_mode(facts: Facts) -> bool:
    target = facts.target
    smooth = target.dim <= DENSE and not target.is_steered
    return facts.may_optimise and smooth and facts.goal.lam is not None and target.size >= costs.LARGE


def _suits_mean_field(facts: Facts) -> bool:
    min_dim = MIN_DIM_OF_USERS_NETWORK if facts.target.has_users_prior else DENSE + 1
    return facts.may_optimise and facts.target.dim >= min_dim and facts.target.size >= costs.HUGE


def _suits_wide_fit(facts: Facts) -> bool:
    target = facts.target
    is_network = not (target.is_linear or target.has_users_prior)
    return facts.may_optimise and is_network and target.dim > DENSE and target.size >= costs.LARGE


def _suits_mixture(facts: Facts) -> bool:
    """Above `DENSE` parameters it makes no climb. It then cannot search for lam, nor fit a network."""
    target = facts.target
    is_smooth = target.dtype == "float64" and not target.is_steered
    if facts.goal.lam is None:
        sized = target.dim <= DENSE and target.size < costs.LARGE
    else:
        sized = target.dim <= (MIN_DIM_OF_USERS_NETWORK if target.has_users_prior else DENSE)
    return facts.may_optimise and is_smooth and sized and not target.is_convex


def _suits_particles(facts: Facts) -> bool:
    """Of the models that may have several modes, only the user's are left for the pilot to judge."""
    target = facts.target
    suited = target.is_linear or (target.has_users_prior and target.dim <= DENSE)
    can_cross = _move(facts).sampler in ("elliptical", "nuts", "hmc", "slice")
    return suited and can_cross and target.size >= MIN_SIZE_FOR_PARTICLES


def _allows_no_fit(facts: Facts) -> bool:
    return facts.goal.lam == 0 or not facts.target.prior.is_normalised


# fmt: off
MOVES = (
    Move("elliptical", "elliptical slices", "rows far outnumber parameters", lambda f: f.has_many_rows),
    Move("exact_hmc", "exact HMC", "the loss is constant between hyperplanes", _suits_flights),
    Move("nuts", "NUTS", "the loss has a gradient or a steer", lambda f: f.has_force),
    Move("slice", "slice sampling", "the loss has no gradient and no steer", lambda f: True),
)
AROUND_FIT = Move("fitted_hmc", "jumps or HMC around the fit", "those need few gradients")
AMONG_PARTS = Move("mixture_hmc", "jumps and HMC among its parts", "those give each mode its weight")
WALKS = Move("smoothed_walk", "walks in lock-step around the fit", "they share each pass over the rows")
STARTS = (
    Start("fitted_ladder", "a fit at each temperature", "linear scores count errors on many rows",
          _suits_fitted_ladder, "expectation", WALKS),
    Start("expectation", "a fit by expectation propagation", "the loss counts errors of linear scores",
          _suits_propagation, "expectation", WALKS),
    Start("ladder", "the prior", "every temperature on the way is needed", lambda f: f.needs_ladder),
    Start("no_fit", "the prior", "lam is 0 or the prior's density may not be normalised", _allows_no_fit),
    Start("laplace", "a Laplace fit", "the loss is convex in linear scores",
          _suits_laplace, "laplace", AROUND_FIT),
    Start("mode", "a Laplace fit", "a smooth energy has many rows and few parameters",
          _suits_mode, "mode", AROUND_FIT),
    Start("mean_field", "a mean-field fit", "the problem is too large to anneal",
          _suits_mean_field, "mean_field", AROUND_FIT),
    Start("wide", "a fit as wide as the prior", "a large network needs many rungs and few particles",
          _suits_wide_fit, "wide", AROUND_FIT),
    Start("mixture", "a mixture of fits", "a smooth energy may have several modes",
          _suits_mixture, "mixture", AMONG_PARTS),
    Start("particles", "a fit to the pilot's particles", "annealing on so many rows is slow",
          _suits_particles, "particles"),
    Start("prior", "the prior", "no fit would pay on this problem", lambda f: True),
)
# fmt: on


class Route(NamedTuple):
    """`move` anneals from the prior. The other `candidates` race it for the draws, where its own are slow."""

    start: Start
    move: Move
    candidates: tuple[str, ...]
    asked: tuple[str, ...] | None = None
    refusals: tuple[str, ...] = ()

    @property
    def can_fall_back(self) -> bool:
        """Whether annealing from the prior would be quick, and could be followed by tempering."""
        return bool(self.candidates) and self.move.sampler != "nuts" and not self.asked

    def entrants(self, first: str) -> tuple[str, ...]:
        """`first` is the sampler in which the path ends. A fit that brings its own has no race."""
        return self.asked or (first, *self.candidates * (self.start.move is None))

    @property
    def sentence(self) -> str:
        move = self.start.move or self.move
        race = "; where that is slow, the quickest of its rivals makes the draws" * (
            len(self.entrants("")) > 1
        )
        reason = " and ".join(self.refusals) or self.start.reason
        return (
            f"The chains start from {self.start.words}, because {reason}, "
            f"and move by {move.words}, because {move.reason}{race}."
        )

    def after_refusal(self, facts: Facts, reason: str) -> "Route":
        """The pilot then climbs from the prior, so only the later starts that need such a climb are left."""
        later = STARTS[STARTS.index(self.start) + 1 :]
        start = next(start for start in later if start.move in (None, AMONG_PARTS) and start.applies(facts))
        return self._replace(
            start=start, refusals=(*self.refusals, f"{self.start.words} was refused ({reason})")
        )


def choose_route(facts: Facts, settings: Settings) -> Route:
    start = next(s for s in STARTS if (s.name == settings.start if settings.start else s.applies(facts)))
    move = _asked(settings.sampler) if settings.sampler else _move(facts)
    return Route(start, move, _candidates(facts, move.sampler), settings.entrants)


def _asked(sampler: str) -> Move:
    return Move(sampler, sampler, "it was asked for")


def _move(facts: Facts) -> Move:
    return (
        next(move for move in MOVES if move.applies(facts)) if facts.option == AUTO else _asked(facts.option)
    )


def _candidates(facts: Facts, sampler: str) -> tuple[str, ...]:
    """The other kinds of flight that can serve, and last of all tempering."""
    if facts.option not in (AUTO, "exact_hmc"):
        return ()
    flights = ["exact_hmc"] * (facts.has_few_planes or sampler == "exact_hmc")
    flights += ["exact_hmc_near"] * facts.has_many_rows
    return (*(name for name in flights if name != sampler), *(TEMPERED + name for name in flights[-1:]))


def facts_of(target: Target, goal: Goal, run: Run, *, then_draw: bool, accelerated: bool) -> Facts:
    """It also runs the sampler's checks, on the user's functions and on the user's choice of sampler."""
    asked = run.sampler != AUTO
    has_force = True
    if asked or target.is_users:
        has_force = find(run.sampler if asked else "nuts").supports(target, run.seed.rng(Stage.PILOT, 0))
    if not has_force:
        _warn_of_no_force(target, run.sampler)
    needs_ladder = goal.fine or goal.from_prior or not (then_draw or goal.search)
    return Facts(target, goal, run.sampler, has_force, needs_ladder, accelerated)


def _warn_of_no_force(target: Target, option: str) -> None:
    from gibbspost.sampling.kernels.traced.start_checks import has_gradient

    if option != AUTO and not has_gradient(target):
        raise ValueError(
            f'JAX cannot differentiate this model and loss, which {option} needs; use sampler="slice"'
        )
    outcome = "the slice sampler is used" if option == AUTO else f"{option} will mix slowly"
    warnings.warn(
        f"the loss has no gradient and no steer, so {outcome}; Loss(steer=) is faster", stacklevel=2
    )
