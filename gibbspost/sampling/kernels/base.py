"""What annealing, the chains and the pilot ask of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling import precision
from gibbspost.sampling.plan import Tuning, unit_tuning

Generators = Sequence[np.random.Generator]


class Points(NamedTuple):
    """Particles after a move. A NaN loss is counted in `nans`, and gives an infinite energy.

    `steps` counts each one's work in the sampler's own unit, where the tuning does not fix it.
    """

    z: np.ndarray
    energy: np.ndarray
    acceptance: np.ndarray
    nans: np.ndarray
    steps: np.ndarray | None = None

    @property
    def mean_steps(self) -> float | None:
        return None if self.steps is None else float(self.steps.mean())

    def take(self, chosen: np.ndarray | slice) -> "Points":
        return Points(*(values[chosen] for values in self[:4] if values is not None))


class Draws(NamedTuple):
    """chains × draws × .... The counts cover every transition since the last draw.

    `hamiltonian` is the potential plus the kinetic energy of one trajectory through the draw, if it has any.
    """

    z: np.ndarray
    energy: np.ndarray
    acceptance: np.ndarray
    nans: np.ndarray
    steps: np.ndarray | None = None
    diverging: np.ndarray | None = None
    hamiltonian: np.ndarray | None = None

    def thinned(self, thinning: int) -> "Draws":
        z, energy, acceptance, *counts, hamiltonian = (
            None if values is None else values.reshape(len(values), -1, thinning, *values.shape[2:])
            for values in self
        )
        assert z is not None and energy is not None and acceptance is not None
        sums: list[Any] = [None if values is None else values.sum(axis=2) for values in counts]
        kept = Draws(z[:, :, -1].copy(), energy[:, :, -1].copy(), acceptance.mean(axis=2), *sums)
        return kept if hamiltonian is None else kept._replace(hamiltonian=hamiltonian[:, :, -1].copy())


class Block(NamedTuple):
    """Some draws, and where their chains then stand."""

    ends: np.ndarray
    draws: Draws

    @classmethod
    def of(cls, visited: list[Points], thinning: int) -> "Block":
        """From the chains' points after each transition."""
        columns = zip(*(points[:4] for points in visited), strict=True)
        return cls(visited[-1].z, Draws(*(np.stack(values, axis=1) for values in columns)).thinned(thinning))


@dataclass(frozen=True)
class Placement:
    """Where a sampler runs. Its results do not depend on the threads.

    Attributes:
        device: An accelerator or a CPU of JAX's. None is the default one.
        batched: Whether the device takes all particles in one call, as an accelerator does.
        spread: A `map` that may use several threads.
        check: To be called between compiled calls. It raises to stop the run.
        stop: One flag that a long compiled loop may watch. It is set once `check` would raise.
        shared: Whether the sampler has all threads to itself, as the pilot's has.
    """

    device: Any = None
    batched: bool = False
    spread: Callable[..., Iterable[Any]] = map
    check: Callable[[], None] = lambda: None
    stop: np.ndarray = field(default_factory=lambda: np.zeros(1, bool))
    shared: bool = False


class Sampler(ABC):
    """A move on one target. For any fixed tuning it must leave the posterior at `tuning.lam` invariant.

    A new sampler needs only `evaluate` and `move`. Points are n × dim, and each of the generators `rngs`
    serves an equal run of them. Only the pilot calls the methods from `init_tuning` on.

    Attributes:
        on_jax: Whether JAX compiles its moves. It then works on whole batches, and has a width for each row.
        follows_force: Whether its moves ask for a gradient.
        has_step: Whether it has a step to tune on a bridge, and `adapt` leaves its fit alone.
        lanes: How many points it moves in lock-step, for the price of one.
        walkers: How many of a chain's particles make its draws.
        can_diverge: Whether a transition's `diverging` says something about the posterior.
        step_sizes: How many ever shorter steps the moves of a slow rung take turns among.
        pilot_particles: How many particles the pilot needs to tune it.
    """

    on_jax = False
    follows_force = False
    has_step = False
    lanes = 1
    walkers = 32
    can_diverge = False
    step_sizes = 1
    pilot_particles = 256

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        self.target = target
        self.placement = placement or Placement()

    @classmethod
    def supports(cls, target: Target, rng: np.random.Generator) -> bool:
        """Whether its moves make headway on the target. It raises `ValueError` if they cannot run at all."""
        return True

    @abstractmethod
    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        """The points at `z`, unmoved."""

    @abstractmethod
    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        """The points after `moves` moves each. `repeated` makes them from a function for one move."""

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        """`count` draws of each chain that starts at a row of `z`, with `thinning` transitions for each."""
        visited = []
        for _ in range(count * thinning):
            visited.append(self.move(z, tuning, rngs))
            z = visited[-1].z
        return Block.of(visited, thinning)

    def init_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        """A first tuning for the equally weighted particles `z`."""
        return unit_tuning(self.target, widths=self.on_jax)

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        """The tuning, corrected for the mean `acceptance` of its moves, and fitted to the particles `z`."""
        return tuning

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        """The counted work of one move of one particle, from `costs.py`, given the mean of `Points.steps`."""
        return float(self.target.size)

    def check_precision(self, tuning: Tuning, energy: np.ndarray) -> None:
        """Refuse to go on where rounding would decide the moves, or Khat."""
        precision.require_resolved(float(tuning.lam), precision.typical_size(energy))


def repeated(move: Callable[[np.ndarray, int], Points], z: np.ndarray, times: int) -> Points:
    """The points after `move(z, index)` has been applied at least once, with all the NaNs that they met."""
    points = move(z, 0)
    for index in range(1, times):
        moved = move(points.z, index)
        points = moved._replace(nans=points.nans + moved.nans)
    return points


def move_in_turns(
    sampler: Sampler, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int, step_sizes: int
) -> Points:
    """Moves that take turns among `step_sizes` ever shorter steps."""
    if step_sizes == 1:
        return sampler.move(z, tuning, rngs, moves)
    return repeated(lambda z, index: sampler.move(z, tuning.shortened(index % step_sizes), rngs), z, moves)
