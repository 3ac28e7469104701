"""Chains of exact flights, with or without tempering."""

import math
from typing import NamedTuple

import numpy as np

from gibbspost._support.jit import compiled, inner
from gibbspost.sampling.kernels.compiled.flights import (
    LINE,
    MAX_EVENTS,
    RAY,
    Field,
    Flight,
    add_offsets,
    energy_at,
    fly,
)
from gibbspost.sampling.kernels.compiled.frames import BLOCK, Frame, add_energies, blocks_within, log_prior
from gibbspost.sampling.kernels.compiled.history import History
from gibbspost.sampling.kernels.compiled.margins import project

# A flight lasts between this share of its level's time and all of it, so that no length resonates.
_MIN_TIME_SHARE = 0.6


class Levels(NamedTuple):
    """The temperatures of a chain, from its own to the warmest. One level means no tempering.

    Attributes:
        log_z: Guesses, up to a constant. They set how long an excursion stays at each level, and nothing
            else.
        longest: An excursion of more flights than this is dropped.
    """

    lams: np.ndarray
    log_z: np.ndarray
    times: np.ndarray
    longest: int


@compiled
def run_chains(
    field: Field,
    flight: Flight,
    far: Frame,
    path: int,
    levels: Levels,
    visits: np.ndarray,
    starts: np.ndarray,
    thinning: int,
    rng: np.random.Generator,
    history: History,
    stop: np.ndarray,
) -> None:
    """Fill in the history of a chain from each of the `starts`, and sum the `visits` and their energies.

    A transition is an excursion through the warmer levels, and then one flight at the chain's own. An
    excursion is simulated tempering, watched only at the coldest level: it keeps its heading until a step is
    refused, and ends at its first return. Its reverse is as likely and as long, so it leaves the posterior
    invariant whatever `log_z` holds, and so does dropping a long one.

    A flight feels the planes of `field`. A LINE then takes a Metropolis test on the `far` planes and the
    prior.
    """
    dim = starts.shape[1]
    point = np.empty(dim)
    velocity = np.empty(dim)
    proposal = np.empty(dim)
    home = np.empty(dim)
    pair = np.zeros((2, len(field.columns)), field.gram.dtype)
    margins = flight.start
    fresh = flight.end
    scratch = np.empty((2, BLOCK), np.float32)
    still = np.zeros((1, 2), np.float32)
    found = np.empty(1)
    still[0, 0] = 1
    lams, log_z, times, longest = levels
    transitions = history.z.shape[1] * thinning
    for chain in range(len(starts)):
        for k in range(dim):
            proposal[k] = starts[chain, k]
        done = 0
        level = 0
        heading = 1
        length = 0
        flown = False
        dropped = False
        far_energy = 0.0
        prior = 0.0
        events = 0
        while not stop[0]:
            # Count afresh at the proposal. The same pass gives the speeds of the next flight.
            for k in range(dim):
                velocity[k] = rng.standard_normal()
                pair[0, k] = proposal[k]
                pair[1, k] = velocity[k]
            project(field.columns, pair[0], pair[1], fresh, flight.speeds)
            kept = add_offsets(fresh, field.offsets, flight.sides) and events < MAX_EVENTS
            found[0] = 0.0
            new_prior = 0.0
            if path == LINE:
                radius, squared_length = _lengths(far, proposal)
                reach = blocks_within(far, radius)
                found[0] = far.beyond[reach]
                add_energies(far, 0, reach, pair, still, scratch, found)
                new_prior = log_prior(far, squared_length)
                kept = (
                    kept
                    and math.log(rng.random()) < lams[level] * (far_energy - found[0]) + new_prior - prior
                )
            if kept or not flown:
                point, proposal, margins, fresh = proposal, point, fresh, margins
                far_energy = found[0]
                prior = new_prior
            energy = energy_at(field, margins, flight.unmet) + far_energy

            if level == 0:
                if flown:
                    draw = done // thinning
                    history.acceptance[chain, draw] += kept / thinning
                    history.energy[chain, draw] = energy
                    for k in range(dim):
                        history.z[chain, draw, k] = point[k]
                    done += 1
                    if done >= transitions:
                        break
                for k in range(dim):
                    home[k] = point[k]
                heading = 1
                length = 0
            if len(lams) > 1 and not dropped:
                to = level + heading
                length = length + 1
                if to < len(lams) and math.log(rng.random()) < (
                    (lams[level] - lams[to]) * energy + log_z[level] - log_z[to]
                ):
                    level = to
                else:
                    heading = -heading
                if level and length > longest:
                    for k in range(dim):
                        proposal[k] = home[k]
                    level = 0
                    flown = False
                    dropped = True
                    continue
            visits[0, level] += 1
            visits[1, level] += energy

            time = times[level] * (_MIN_TIME_SHARE + (1 - _MIN_TIME_SHARE) * rng.random())
            stretch = 1.0
            if path == RAY:  # The energy ignores |z|, whose square is chi-squared under the prior.
                stretch = math.sqrt(rng.chisquare(dim)) / _lengths(far, point)[0]
                for k in range(dim):
                    point[k] *= stretch
            squares = _lengths(far, velocity)[0] ** 2 + (
                0.0 if path == LINE else _lengths(far, point)[0] ** 2
            )
            history.hamiltonian[chain, done // thinning] = lams[level] * energy - prior + 0.5 * squares
            _take_off(flight, margins, margins.dtype.type(stretch))
            events = fly(field, flight, path, lams[level], time)
            flown = True
            dropped = False
            history.steps[chain, done // thinning] += events
            _land(field.normals, flight.pushes, pair[0], path, time, point, velocity, proposal)


@inner
def _lengths(frame: Frame, point: np.ndarray) -> tuple[float, float]:
    """(|u|, |z|²)."""
    radius = 0.0
    squared_length = frame.level
    for k in range(len(point)):
        radius += point[k] * point[k]
    for k in range(len(frame.squares)):
        squared_length += (frame.squares[k] * point[k] + frame.slopes[k]) * point[k]
    return math.sqrt(radius), squared_length


@inner
def _take_off(flight: Flight, margins: np.ndarray, stretch: float) -> None:
    own = flight.margins
    sides = flight.sides
    pushes = flight.pushes
    for i in range(len(margins)):
        margins[i] *= stretch
        own[i] = margins[i]
        sides[i] = np.float32(1 if margins[i] > 0 else -1)
        pushes[i] = 0


@inner
def _land(
    normals: np.ndarray,
    pushes: np.ndarray,
    total: np.ndarray,
    path: int,
    time: float,
    point: np.ndarray,
    velocity: np.ndarray,
    end: np.ndarray,
) -> None:
    cos = 1.0 if path == LINE else math.cos(time)
    sin = time if path == LINE else math.sin(time)
    for k in range(len(end)):
        total[k] = 0
    for plane in range(len(pushes)):
        push = pushes[plane]
        if push != 0:
            for k in range(len(end)):
                total[k] += push * normals[plane, k]
    lever = cos if path == RAY else 1.0
    for k in range(len(end)):
        end[k] = cos * point[k] + sin * velocity[k] + lever * total[k]
