"""The cost model: what each move costs, and how much of that work a run may spend.

Work is counted in nanoseconds of a typical core, from formulas that were fitted to timings. No clock is read
during a run, so a seed always gives the same plan.
"""

from gibbspost.models.target import Target

# On JAX a lone chain multiplies a matrix by a vector, which is this much slower than its share of a batch.
LONE_CHAIN_PENALTY = 5.0
# What Python spends on a rung, or on handing work to other threads. Less work than this is nearly free.
CALL_OVERHEAD = 6e5
# A user hardly notices this much. It is one block of draws, or the longest path of HMC around a fit.
MOMENT = 2.5e8
# The most that one chain spends on reaching the posterior.
CHAIN_BUDGET = 3e10
# Thinning stops when one draw costs this much for each row.
DRAW_BUDGET_PER_ROW = 4e4
# It also stops when one draw costs this much in all.
DRAW_BUDGET = 5e7
# Rows × parameters from which a climb from the prior is slow.
LARGE = 1e6
# Rows × parameters from which any fit is better than a climb.
HUGE = 1e7
# A CPU moves this many particles at a time on JAX, so that their scores stay in cache.
BATCH = 128


def min_batch(whole: bool) -> int:
    """How many particles give a rough mean: a `whole` batch, which needs no new compilation, or a quarter."""
    return BATCH if whole else BATCH // 4


def gradient_pass(target: Target) -> float:
    """The energy and the force of one point of a batch, on JAX."""
    return target.dtype.itemsize / 4 * (target.observations * (1.2 + 0.045 * target.dim) + 200)


def mixture_pass(target: Target, parts: int) -> float:
    """The same with the density of a mixture of this many `parts`, and its gradient, in NumPy."""
    return gradient_pass(target) + 1500 + parts * (40 + target.dim * (8 + 0.3 * target.dim))


def small_batch_pass(target: Target) -> float:
    """The same in float32, for one of a few points."""
    return target.count * ((60 if target.loss.task == "multiclass" else 6) + 0.08 * target.dim)


def flights(dim: int, planes: int, count: int, events: float, *, curved: bool) -> float:
    """`count` exact flights, with this many `events` in all. A large Gram matrix is slower to read."""
    per_plane = (0.35 if curved else 0.18) + 0.08 * (planes > 1000) + 0.2 * (planes > 2500)
    take_off = 500 + 12 * dim + planes * (1.5 + 0.06 * dim)
    return count * take_off + events * (60 + 0.3 * dim + per_plane * planes)


def far_test(dim: int, planes: float) -> float:
    """The Metropolis test of a flight on this many far `planes`."""
    return 0.05 * dim * planes


def elliptical_move(dim: int, planes: float) -> float:
    """One move that reads this many `planes`."""
    return 700 + 12 * dim + planes * (0.9 + 0.045 * dim)


def lockstep_score(features: int, entries: float | None) -> float:
    """One walker's share of one row's score, or of its push. `entries` counts those of a sparse row."""
    return 0.5 + (0.025 * features if entries is None else 0.05 * entries)


def propagation_round(rows: int, features: int, classes: int) -> float:
    """One round of expectation propagation. Two classes count as one."""
    per_lead = (60 if classes == 1 else 400) + 0.06 * features**2
    return CALL_OVERHEAD / 2 + rows * classes * per_lead + 0.1 * (features * classes) ** 3
