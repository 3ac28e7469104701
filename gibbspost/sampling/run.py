"""Carries out a plan: one annealing run for each chain, then its draws."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling import anneal, costs
from gibbspost.sampling.anneal import Population
from gibbspost.sampling.chains import Chains
from gibbspost.sampling.kernels.base import Draws, Sampler
from gibbspost.sampling.kernels.bridge import Bridge
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.options import Run, digest
from gibbspost.sampling.plan import Arrays, PilotResult, Plan
from gibbspost.sampling.reach import missed_by_draws
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.runtime.workers import Group, local_groups, workers
from gibbspost.sampling.seeds import Stage

Seen = TypeVar("Seen", bound=tuple[np.ndarray, ...])
# Called at each rung with (rung, chains, population). Returns arrays of shape chains × any count × ....
Observe = Callable[[int, tuple[int, ...], Population], Arrays]
# Some of each chain's particles make a few draws, to see whether they join the chains.
_FOLLOWED_PARTICLES = 24
_FOLLOWED_DRAWS = 3


class Observed(NamedTuple, Generic[Seen]):
    """What was `seen` along the ladder, each chain's least relative ESS, and the NaN losses that it met."""

    seen: Seen
    least_ess: np.ndarray
    nans: np.ndarray


def anneal_and_draw(target: Target, pilot: PilotResult, run: Run) -> Chains:
    """Each chain's draws at the plan's last rung, with its `log_z` and what else its annealing ended in."""
    plan = pilot.plan

    def work(samplers: Samplers, group: Group) -> Arrays:
        population, _ = _anneal(samplers, plan, run, group.chains, None)
        rngs = [run.seed.rng(Stage.PICK, chain) for chain in group.chains]
        z, log_z = anneal.pick(population, 0.0, rngs, plan.walkers_for(run.draws))
        return _draw(samplers, plan, run, group.chains, z) | {
            "log_z": log_z,
            "log_z_variance": np.maximum(population.variance, plan.log_z_variance),
            "annealing_nans": population.nans,
            "particle_z": population.z,
            "particle_energy": population.energy,
            "particle_weights": np.exp(population.log_weights),
        }

    total = run.particles_under(plan) * plan.annealing_work + run.draws * plan.draw_work
    found = _spread(target, run, "sampling", total, work)
    draws = _as_draws(found)
    particles = (found[f"particle_{part}"] for part in ("z", "energy", "weights"))
    missed = _missed(target, plan, run, draws, *particles)
    if plan.bridge is not None:  # These particles came from a fit, and only the pilot's from the prior.
        missed = max(missed, _missed_of_pilot(target, pilot, run, draws))
    divergences = _divergences(target, draws)
    return Chains(
        draws, found["log_z"], found["annealing_nans"], divergences, found["log_z_variance"], missed
    )


def _missed_of_pilot(target: Target, pilot: PilotResult, run: Run, draws: Draws) -> float:
    """The pilot's particles are dealt to four sets, which stand in for the chains' own.

    They are few and unweighted, so one stray in each set is excused.
    """
    z = pilot.particles[: len(pilot.particles) // 4 * 4].reshape(-1, 4, target.dim).swapaxes(0, 1)
    each = 1 / z.shape[1]
    return max(_missed(target, pilot.plan, run, draws, z, None, np.full(z.shape[:2], each)) - each, 0.0)


def _missed(
    target: Target,
    plan: Plan,
    run: Run,
    draws: Draws,
    z: np.ndarray,
    energy: np.ndarray | None,
    weights: np.ndarray,
) -> float:
    """The weight of the particles that lie where no draw does.

    Where the draws need tempering, the particles lag behind in shallow wells. So some of them then make a few
    draws of their own. As much flows into a region as out of it, so one that they leave at once, and that the
    chains never entered, has next to no weight.
    """
    missed = missed_by_draws(draws, z, energy, weights, scale_free=target.scale_free)
    if not missed or plan.levels is None:
        return missed
    with workers() as team, run.progress.stage("checking", len(z)):
        sampler = Samplers(target, team.placement()).drawing(plan)

        def followed(index: int) -> tuple[np.ndarray, np.ndarray]:
            rng = run.seed.rng(Stage.CHECK, index)
            starts = z[
                index, rng.choice(z.shape[1], _FOLLOWED_PARTICLES, p=weights[index] / weights[index].sum())
            ]
            ends, block = sampler.draw(starts, plan.tuning(-1), [rng], _FOLLOWED_DRAWS, plan.thinning)
            run.progress.advance()
            return ends, block.energy[:, -1]

        ends, energies = map(np.stack, zip(*team.map(followed, range(len(z))), strict=True))
    equal = np.full(energies.shape, 1 / _FOLLOWED_PARTICLES)
    return min(missed, missed_by_draws(draws, ends, energies, equal, scale_free=target.scale_free))


def anneal_and_observe(
    target: Target, plan: Plan, run: Run, kind: type[Seen], observe: Callable[..., Seen]
) -> Observed[Seen]:
    """`observe(rung, chains, population)` gives a named tuple of `kind`. Its arrays are joined on axis 1."""
    names: tuple[str, ...] = vars(kind)["_fields"]

    def work(samplers: Samplers, group: Group) -> Arrays:
        def flat(*arguments: object) -> Arrays:
            return dict(zip(names, observe(*arguments), strict=True))

        population, seen = _anneal(samplers, plan, run, group.chains, flat)
        return seen | {"least_ess": population.least_ess, "annealing_nans": population.nans}

    found = _spread(target, run, "annealing", run.particles_under(plan) * plan.annealing_work, work)
    return Observed(kind(*(found[name] for name in names)), found["least_ess"], found["annealing_nans"])


def draw_from(
    target: Target, pilot: PilotResult, run: Run, starts: np.ndarray, log_z: np.ndarray, nans: int
) -> Chains:
    """Each chain's draws at the plan's last rung, from its `starts` (chains × any count × dim).

    `log_z` and `nans` are those of the annealing that gave the starts, which the pilot has not seen.
    """
    walkers = pilot.plan.walkers_for(run.draws)
    dealt = np.arange(walkers) * starts.shape[1] // walkers

    def work(samplers: Samplers, group: Group) -> Arrays:
        return _draw(samplers, pilot.plan, run, group.chains, starts[list(group.chains)][:, dealt])

    draws = _as_draws(_spread(target, run, "sampling", run.draws * pilot.plan.draw_work, work))
    missed = _missed_of_pilot(target, pilot, run, draws)
    return Chains(draws, log_z, np.array(nans), _divergences(target, draws), missed=missed)


def _divergences(target: Target, draws: Draws) -> int:
    return 0 if target.is_steered or draws.diverging is None else int(draws.diverging.sum())


def _as_draws(arrays: Arrays) -> Draws:
    return Draws(**{name: arrays[name] for name in Draws._fields if name in arrays})


def _spread(
    target: Target, run: Run, stage: str, work_each: float, work: Callable[[Samplers, Group], Arrays]
) -> Arrays:
    """Do `work` for every group of chains, and give every host all of the results in the chains' order."""
    groups = local_groups(run.chains)
    try:
        with workers() as team, run.progress.stage(stage, work_each * len(groups)):
            samplers = {g.device: Samplers(target, team.placement(g.device)) for g in groups}
            parts = team.map(lambda g: work(samplers[g.device], g) | {"chain": np.array(g.chains)}, groups)
    finally:
        run.checkpoint.flush()
    result = _join([part for part in hosts.gather(_join(parts, 0)) if part], 0)
    order = np.argsort(result.pop("chain"))
    return {name: values[order] for name, values in result.items()}


def _join(parts: list[Arrays], axis: int) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], axis=axis) for name in (parts or [{}])[0]}


def _section(run: Run, plan: Plan, stage: str, group: tuple[int, ...]) -> str:
    """Named by the plan too, so that work done under one plan is never continued under another."""
    if not run.checkpoint.active:
        return ""
    return run.section(f"{stage}-{digest([plan.lams, plan.tunings['factor']])[:12]}-{group}")


def _state(fixed: Arrays, growing: list[Arrays]) -> Arrays:
    return fixed | {f"+{name}": values for name, values in _join(growing, 1).items()}


def _grown(state: Arrays) -> list[Arrays]:
    return [{name[1:]: values for name, values in state.items() if name[0] == "+"}]


def _anneal(
    samplers: Samplers, plan: Plan, run: Run, group: tuple[int, ...], observe: Observe | None
) -> tuple[Population, Arrays]:
    """From the prior, or across the plan's bridge, to the last rung."""
    first = samplers[plan.samplers[0]]
    particles = run.particles_under(plan)
    if plan.bridge is None:
        begin = partial(anneal.start, first, plan, run.seed, group, particles)
    else:
        bridge = Bridge(samplers[plan.bridge.sampler], plan.tuning(0), float(plan.bridge.lams[-1]))
        own = replace(run, seed=run.seed.child(Stage.BRIDGE))
        begin = partial(anneal.start, bridge, plan.bridge, own.seed, group, particles, bridge.fit)
        arrived, _ = _climb({plan.bridge.sampler: bridge}, plan.bridge, own, group, None, begin, particles)
        begin = partial(anneal.with_energies, first, plan, arrived)
    return _climb(samplers, plan, run, group, observe, begin, particles)


def _climb(
    samplers: Mapping[str, Sampler],
    plan: Plan,
    run: Run,
    group: tuple[int, ...],
    observe: Observe | None,
    begin: Callable[[], Population],
    particles: int,
) -> tuple[Population, Arrays]:
    section = _section(run, plan, "anneal", group)
    work = particles * plan.rung_work
    saved = run.checkpoint.get(section)
    if saved is None:
        done = 0
        population = begin()
        seen = [observe(0, group, population)] if observe else []
    else:
        done = int(saved["rung"])
        population = Population(*(saved[name] for name in Population._fields))
        seen = _grown(saved)
        run.progress.advance(work[: done + 1].sum())
    for rung in range(done + 1, len(plan.lams)):
        population = anneal.advance(samplers[plan.samplers[rung]], plan, run.seed, group, rung, population)
        seen = [*seen, observe(rung, group, population)] if observe else []
        run.checkpoint.put(section, partial(_state, population._asdict() | {"rung": np.asarray(rung)}, seen))
        run.progress.advance(work[rung])
    return population, _join(seen, 1)


def _draw(samplers: Samplers, plan: Plan, run: Run, group: tuple[int, ...], starts: np.ndarray) -> Arrays:
    """From chains × walkers × dim. Each chain's draws are those of its walkers, laid end to end (S12)."""
    walkers = starts.shape[1]
    each = math.ceil(run.draws / walkers)
    work = walkers * plan.draw_work
    section = _section(run, plan, "draw", group)
    z = starts.reshape(-1, starts.shape[2])
    done = 0
    blocks = []
    if (saved := run.checkpoint.get(section)) is not None:
        done = saved["+z"].shape[1]
        z = saved["z"]
        blocks = _grown(saved)
        run.progress.advance(done * work)
    sampler = samplers.drawing(plan)
    while done < each:
        count = min(math.ceil(costs.MOMENT / work), each - done)
        rngs = [run.seed.rng(Stage.DRAW, chain, done) for chain in group]
        z, block = sampler.draw(z, plan.tuning(-1), rngs, count, plan.thinning)
        done += count
        blocks = [*blocks, {k: v for k, v in block._asdict().items() if v is not None}]
        run.checkpoint.put(section, partial(_state, {"z": z}, blocks))
        run.progress.advance(count * work)
    return {
        name: values.reshape(len(group), walkers * each, *values.shape[2:])[:, : run.draws]
        for name, values in _join(blocks, 1).items()
    }
