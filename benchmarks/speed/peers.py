"""Other libraries' MCMC samplers on the very posterior that we sample, each for a fixed time.

A peer gets for free its compilation, its tuning, starts from our draws, and our exact redraw of |w|.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import blackjax
import emcee
import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import AIES, ESS, SA

import gibbspost as gp
from benchmarks.speed.density import signed_rows
from gibbspost.api.problem import Problem
from gibbspost.records.diagnostics import chain_statistics
from gibbspost.sampling.runtime.workers import core_count

THREADS = max(core_count(), 2)
CHAINS_A_THREAD = 8
BLOCK = 4  # the draws kept from one compiled call
SMALL_DIM = 64


class Density:
    """A case's posterior in the sampler's coordinates, with our draws from it, shuffled."""

    def __init__(self, problem: Problem, post: gp.Posterior) -> None:
        self.rows = signed_rows(problem)
        self.lam = post.lam
        self._predictor = problem.setup.predictor
        self.dim = self.rows.shape[1]
        self._rng = np.random.default_rng(0)
        (draws,) = post.draws.values()
        self.mixed = post.diagnostics.rhat < 1.1
        z = self._predictor.coordinates(np, draws.reshape(-1, draws.shape[-1]))
        self.draws = self._rng.permutation(z).astype(np.float32)
        if abs(self.errors(self.draws).mean() - post.m * post.risk) > 0.01:
            raise RuntimeError("the peers' energy is not the one that gibbspost sampled")

    def errors(self, z):
        return (z @ self.rows.T <= 0).sum(axis=-1)

    def potential(self, z):
        return self.lam * self.errors(z) + 0.5 * (z**2).sum(axis=-1)

    def quantities(self, z: np.ndarray) -> np.ndarray:
        """What our own diagnostics watch: the weights and the risk."""
        flat = z.reshape(-1, self.dim)
        radius = np.sqrt(self._rng.chisquare(self.dim, len(flat))) / np.linalg.norm(flat, axis=1)
        weights = flat * radius[:, None].astype(flat.dtype)
        if self._predictor.basis is not None and self._predictor.spans_everything:
            weights = weights @ self._predictor.basis.T.astype(flat.dtype)
        errors = np.concatenate([self.errors(part) for part in np.array_split(flat, len(flat) // 4096 + 1)])
        return np.column_stack([weights, errors.astype(flat.dtype)]).reshape(*z.shape[:-1], -1)

    @cached_property
    def difference_step(self) -> float:
        """The multiple of the difference of two walkers at which a move jumps furthest on average."""
        z = self.draws[:1000]
        difference = np.roll(z, 1, axis=0) - np.roll(z, 2, axis=0)
        here = self.potential(z)

        def jump(step: float) -> float:
            return step**2 * np.exp(np.minimum(here - self.potential(z + step * difference), 0)).mean()

        return max((2.38 / np.sqrt(2 * self.dim) * np.geomspace(0.1, 1.5, 9)).tolist(), key=jump)


class Result(NamedTuple):
    """With `skipped`, the peer could not run, and that says why. `capped` marks an ESS from `_renewed`."""

    name: str
    settings: str
    steps: int = 0
    seconds: float = np.nan
    rhat: float = np.nan
    ess: float = np.nan
    capped: bool = False
    skipped: str = ""

    @property
    def rate(self) -> float:
        return self.ess / self.seconds


class Peer(NamedTuple):
    """One thread's sampler, of `size` points. They are independent chains unless it is an `ensemble`.

    `init(key, starts)` gives a state, and `advance(state, key, thinning)` the next one with `BLOCK` draws.
    """

    name: str
    settings: str
    size: int
    init: Callable
    advance: Callable
    ensemble: bool = False
    threaded: bool = True


def _compiled(step: Callable, points: Callable) -> Callable:
    def advance(state: Any, key: jax.Array, thinning: int) -> tuple[Any, jax.Array]:
        def draw(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            state = jax.lax.fori_loop(0, thinning, lambda i, s: step(jax.random.fold_in(key, i), s), state)
            return state, points(state)

        return jax.lax.scan(draw, state, jax.random.split(key, BLOCK))

    return jax.jit(advance)


def _strongly_typed(state: Any) -> Any:
    """A first state with weak types would make the second call compile again."""
    return jax.tree.map(lambda x: np.asarray(x) if getattr(x, "weak_type", False) else x, state)


def just_below(state: Any) -> Any:
    """An elliptical slice's state, one rounding step lower.

    BlackJAX looks for a point strictly above the slice. Where rounding puts the slice level with a plateau of
    the 0-1 loss, it would look for ever.
    """
    return state._replace(logdensity=jnp.nextafter(state.logdensity, -jnp.inf))


def _elliptical(density: Density, name: str, gaussian: str, log_ratio: Callable, to_z, from_z) -> Peer:
    """Ellipses of N(0, I), in coordinates that `to_z` maps to ours."""
    sampler = blackjax.elliptical_slice(log_ratio, mean=jnp.zeros(density.dim), cov=jnp.ones(density.dim))

    def step(key: jax.Array, state: Any) -> Any:
        return jax.vmap(sampler.step)(jax.random.split(key, CHAINS_A_THREAD), just_below(state))[0]

    return Peer(
        name,
        f"{THREADS * CHAINS_A_THREAD} chains, {gaussian}",
        CHAINS_A_THREAD,
        jax.jit(lambda key, z: jax.vmap(sampler.init)(from_z(z))),
        _compiled(step, lambda state: to_z(state.position)),
    )


def elliptical_slice(density: Density) -> Peer:
    def log_ratio(z: jax.Array) -> jax.Array:
        return -density.lam * density.errors(z).astype(z.dtype)

    name = "BlackJAX elliptical slice"
    return _elliptical(density, name, "the prior's ellipses", log_ratio, lambda z: z, lambda z: z)


def fitted_elliptical_slice(density: Density) -> Peer:
    mean = density.draws.mean(axis=0)
    covariance = np.cov(density.draws.T)
    if density.dim > SMALL_DIM:  # Shrink it, because an estimate of this size is noisy.
        trust = len(density.draws) / (len(density.draws) + 8 * density.dim)
        covariance = trust * covariance + (1 - trust) * np.diag(np.diag(covariance))
    root = np.linalg.cholesky(covariance).T.astype(np.float32)
    inverse = np.linalg.inv(root)

    def log_ratio(u: jax.Array) -> jax.Array:
        return 0.5 * (u**2).sum() - density.potential(mean + u @ root)

    maps = (lambda u: mean + u @ root), (lambda z: (z - mean) @ inverse)
    name = "BlackJAX elliptical slice, fitted"
    return _elliptical(density, name, "ellipses of a Gaussian fitted to our draws", log_ratio, *maps)


def _numpyro_step(kernel: Any) -> Callable:
    """NumPyro's states carry their own keys."""
    return lambda key, state: kernel.sample(state, (), {})


def sample_adaptive(density: Density) -> Peer | Result:
    if density.dim > SMALL_DIM:
        reason = "a dense proposal costs dim³ a step, and a diagonal one hardly moves"
        return Result("NumPyro SA", "", skipped=reason)
    size = 4 * density.dim
    kernel = SA(potential_fn=density.potential, adapt_state_size=size)

    @jax.jit
    def init(key: jax.Array, z: jax.Array) -> Any:
        state = kernel.init(key, 0, z[0], (), {})
        return state._replace(adapt_state=state.adapt_state._replace(zs=z, pes=density.potential(z)))

    settings = f"{THREADS} × {size} points, dense proposal"
    advance = _compiled(_numpyro_step(kernel), lambda state: state.adapt_state.zs)
    return Peer("NumPyro SA", settings, size, init, advance, ensemble=True)


def _walkers(density: Density) -> int:
    """Four a dimension mix better, where there is time for that many. The samplers ask for two at least."""
    return (4 if density.dim <= SMALL_DIM else 2) * density.dim


def _numpyro_ensemble(density: Density, name: str, move: str, kernel: Any) -> Peer:
    size = _walkers(density)
    return Peer(
        name,
        f"{THREADS} × {size} walkers, {move}",
        size,
        lambda key, z: kernel.init(jax.random.split(key, size), 0, jnp.asarray(z), (), {}),
        _compiled(_numpyro_step(kernel), lambda state: state.z),
        ensemble=True,
    )


def affine_invariant(density: Density) -> Peer:
    kernel = AIES(potential_fn=density.potential, moves={AIES.DEMove(g0=density.difference_step): 1.0})
    return _numpyro_ensemble(density, "NumPyro AIES", f"DE move of {density.difference_step:.2g}", kernel)


def ensemble_slice(density: Density) -> Peer | Result:
    if density.dim > 4 * SMALL_DIM:
        return Result("NumPyro ESS", "", skipped="it makes too few steps with this many walkers")
    if not density.mixed:
        return Result("NumPyro ESS", "", skipped="it can loop for ever from starts that have not mixed")
    kernel = ESS(potential_fn=density.potential)
    return _numpyro_ensemble(density, "NumPyro ESS", "differential move, self-tuned", kernel)


def emcee_ensemble(density: Density) -> Peer:
    size = _walkers(density)

    def init(key: jax.Array, z: np.ndarray) -> tuple:
        sampler = emcee.EnsembleSampler(
            size,
            density.dim,
            lambda z: -density.potential(z.astype(np.float32)),
            moves=emcee.moves.DEMove(gamma0=density.difference_step),
            vectorize=True,
        )
        stream = np.random.RandomState(np.asarray(jax.random.key_data(key))).get_state()
        return sampler, emcee.State(z.astype(np.float64), random_state=stream)

    def advance(both: tuple, key: jax.Array, thinning: int) -> tuple:
        sampler = both[0]
        draws = []
        options = {"thin_by": thinning, "store": False, "skip_initial_state_check": True}
        for state in sampler.sample(both[1], iterations=BLOCK, **options):
            draws.append(state.coords.astype(np.float32))
        return (sampler, state), np.stack(draws)

    settings = f"{THREADS} × {size} walkers, DE move of {density.difference_step:.2g}, vectorised"
    return Peer("emcee", settings, size, init, advance, ensemble=True, threaded=False)


PEERS = (
    elliptical_slice,
    fitted_elliptical_slice,
    sample_adaptive,
    affine_invariant,
    ensemble_slice,
    emcee_ensemble,
)


def _thinning(peer: Peer, state: Any, seconds_a_draw: float) -> int:
    """The steps between two kept draws."""
    key = np.zeros(2, np.uint32)
    thinning = 1
    while True:
        began = time.perf_counter()
        jax.block_until_ready(peer.advance(state, key, thinning))
        if time.perf_counter() - began > 0.7 * BLOCK * seconds_a_draw:
            return thinning
        thinning *= 2


def run_peers(builders: tuple[Callable, ...], density: Density, seconds: float) -> Iterator[Result]:
    """They compile side by side, and then run one at a time."""
    with ThreadPoolExecutor(THREADS) as pool:
        ready = list(pool.map(lambda build: _prepare(build(density), density), builders))
    for each in ready:
        yield each if isinstance(each, Result) else _run(*each, density, seconds)


def _prepare(peer: Peer | Result, density: Density) -> tuple[Peer, list] | Result:
    """The compiled peer with each thread's first state, or else why it is skipped."""
    if isinstance(peer, Result):
        return peer
    if THREADS * peer.size > len(density.draws):
        return Result(peer.name, peer.settings, skipped="it needs more starts than we have draws")
    starts = density.draws[: THREADS * peer.size].reshape(THREADS, peer.size, -1)
    states = [_strongly_typed(peer.init(jax.random.key(thread), z)) for thread, z in enumerate(starts)]
    state = states[0]
    # The second call is given the first one's state, as the timed calls are.
    for _ in range(2 * peer.threaded):
        state = jax.block_until_ready(peer.advance(state, np.zeros(2, np.uint32), 0))[0]
    return peer, states


def _run(peer: Peer, states: list, density: Density, seconds: float) -> Result:
    # Python's lock would hold emcee's threads back. They run in turn, and are charged as if side by side.
    budget = seconds if peer.threaded else seconds / THREADS
    kept = np.clip(2e6 / (peer.size * density.dim), 32, 1500 if density.dim <= SMALL_DIM else 200)
    thinning = _thinning(peer, states[0], budget / kept)
    keys = np.random.default_rng(0).integers(2**32, size=(THREADS, 100_000, 2), dtype=np.uint32)

    def run(thread: int) -> tuple[np.ndarray, float]:
        state = states[thread]
        blocks = []
        began = time.perf_counter()
        for key in keys[thread]:
            state, block = peer.advance(state, key, thinning)
            blocks.append(np.asarray(block))
            spent = time.perf_counter() - began
            if spent > budget and len(blocks) > 1:
                break
        return np.concatenate(blocks), spent

    with ThreadPoolExecutor(THREADS if peer.threaded else 1) as pool:
        runs = list(pool.map(run, range(THREADS)))
    length = min(len(draws) for draws, _ in runs)
    # The threads' draws are cut to one length, and so are their times.
    spent = np.mean([spent * length / len(draws) for draws, spent in runs])
    values = np.stack([density.quantities(draws[:length]) for draws, _ in runs])
    figures = _ensemble_figures(values) if peer.ensemble else _chain_figures(values)
    return Result(peer.name, peer.settings, length * thinning, spent, *figures)


def _chain_figures(values: np.ndarray) -> tuple[float, float]:
    """The worst R-hat and the least bulk ESS, from threads × draws × chains × quantities."""
    rhat, bulk, _ = chain_statistics(np.concatenate(list(values.swapaxes(1, 2))))
    return np.nanmax(rhat), np.nanmin(bulk)


def _ensemble_figures(values: np.ndarray) -> tuple[float, float, bool]:
    """Walkers depend on each other, so a chain is one ensemble's mean, with each draw worth them all."""
    means = values.mean(axis=2)
    walkers = values.shape[2]
    rhat, ess = _chain_figures(means[:, :, None])
    cap = _renewed(means, values.var(axis=(0, 1, 2), dtype=np.float64) / walkers) if rhat > 1.1 else np.inf
    return rhat, walkers * min(ess, cap), cap < ess


def _renewed(traces: np.ndarray, variance: np.ndarray) -> float:
    """A generous ESS for chains that still remember their start, from how far they moved in half of the run.

    The usual estimate never falls below the number of starts, so it would credit frozen walkers with our
    draws. If the correlation at that lag is r, and it decays no faster than exponentially, then a chain gains
    at most -ln r draws. We take the mean r of the quantities, which is kinder than the slowest one's.
    """
    lag = traces.shape[1] // 2
    varying = variance > 0
    jumps = ((traces[:, lag:] - traces[:, :-lag]) ** 2).mean(axis=(0, 1))
    memory = 1 - np.mean(jumps[varying] / (2 * variance[varying]))
    return -len(traces) * np.log(memory) if memory > 0.4 else np.inf
