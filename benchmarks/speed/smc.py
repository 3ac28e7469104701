"""BlackJAX's tempered SMC, which gets the ladder and the covariances of our pilot for free."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import elliptical_slice, random_walk
from blackjax.smc import resampling, tempered

from benchmarks.speed.peers import just_below
from gibbspost.sampling.plan import Plan, Tuning
from gibbspost.sampling.runtime.workers import core_count

RUNS = 6
SETTINGS = (("random walk", 256), ("random walk", 1024), ("elliptical slice", 256))


@partial(jax.jit, static_argnums=0)
def _smc_rung(move: str, rows, tuning: Tuning, lam, moves, key, carry: tuple) -> tuple:
    """One step of BlackJAX's tempered SMC: resample, make `moves` moves, and reweight to `lam`."""
    state, scale, log_z = carry
    walks = move == "random walk"
    dim = rows.shape[1]

    def one_move(key: jax.Array, point: Any, log_density) -> tuple:
        if not walks:
            slide = elliptical_slice.build_kernel(jnp.ones(dim), jnp.zeros(dim))
            return slide(key, just_below(point), log_density)[0], 0.0

        def jump(key: jax.Array, z: jax.Array) -> jax.Array:
            return scale * tuning.colour(jnp, jax.random.normal(key, z.shape))

        point, info = random_walk.build_additive_step()(key, point, log_density, jump)
        return point, info.acceptance_rate

    def all_moves(key: jax.Array, point: Any, log_density) -> tuple:
        def body(index: jax.Array, both: tuple) -> tuple:
            point, acceptance = one_move(jax.random.fold_in(key, index), both[0], log_density)
            return point, both[1] + acceptance / moves

        return jax.lax.fori_loop(0, moves, body, (point, jnp.float32(0)))

    kernel = tempered.build_kernel(
        lambda z: -0.5 * (z**2).sum() if walks else 0.0,  # The ellipses supply the prior themselves.
        lambda z: -(z @ rows.T <= 0).sum().astype(z.dtype),
        all_moves,
        random_walk.init if walks else elliptical_slice.init,
        resampling.systematic,
    )
    state, info = kernel(key, state, 1, lam, {})
    return state, scale * jnp.exp(info.update_info.mean() - 0.25), log_z + info.log_likelihood_increment


def _smc(rows: jax.Array, plan: Plan, move: str, particles: int, moves: int, seed: int, rungs=None) -> float:
    """One estimate of log Z, on our pilot's ladder and with its covariances."""
    rng = np.random.default_rng(seed)
    dim = rows.shape[1]
    state = blackjax.tempered_smc.init(rng.standard_normal((particles, dim), dtype=np.float32))
    carry = state._replace(tempering_param=np.float32(0)), np.float32(2.38 / np.sqrt(dim)), np.float32(0)
    for rung, lam in enumerate(plan.lams[1:][:rungs]):
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        carry = jax.block_until_ready(
            _smc_rung(move, rows, plan.tuning(rung), np.float32(lam), moves, key, carry)
        )
    return float(carry[2])


def estimates(
    rows: np.ndarray, plan: Plan, move: str, particles: int, cpu: float
) -> tuple[np.ndarray, float]:
    """(each run's log Z, CPU seconds a run), where a run should cost about `cpu`."""
    run = partial(_smc, jnp.asarray(rows), plan, move, particles)

    def timed(moves: int, seeds: range) -> tuple[np.ndarray, float]:
        began = time.process_time()
        with ThreadPoolExecutor(core_count()) as pool:
            found = np.array(list(pool.map(partial(run, moves), seeds)))
        return found, (time.process_time() - began) / len(seeds)

    run(1, 0, rungs=2)
    moves, (log_z, cost) = 1, timed(1, range(2))
    for _ in range(2):  # A rung has a fixed cost too, so a guess falls short.
        if (more := math.ceil(1.15 * moves * cpu / cost)) > moves and cost < 0.8 * cpu:
            moves, (log_z, cost) = more, timed(more, range(2))
    rest, rest_cost = timed(moves, range(2, RUNS))
    return np.concatenate([log_z, rest]), (2 * cost + len(rest) * rest_cost) / RUNS
