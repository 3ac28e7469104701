"""The one interface through which every model reaches the sampler. Only methods that trace import JAX."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from gibbspost.data.sparse import Matrix
from gibbspost.models.base import StandardNormal
from gibbspost.models.blocks import in_blocks, no_weights, padded
from gibbspost.models.factored import Factored
from gibbspost.models.families.linear_scores import LinearScorer
from gibbspost.models.losses import ranking
from gibbspost.models.losses.costs import smoothed_costs, stakes_of
from gibbspost.models.losses.loss import Loss, has_users_code, margins, takes_width

Array = Any  # One of JAX's.

# Rows are processed in blocks of about this many, which bounds the memory that a batch of particles needs.
BLOCK_ROWS = 1024
# The rows on which a user's loss is tried before a run. Every block has at least so many.
TRIAL_ROWS = 16
# A ranking's histogram has bins of this many of a row's smoothing widths.
_PAIR_WIDTH = 0.7


@dataclass(frozen=True)
class _Code:
    """The static part of a target. Targets with the same `key` share compiled code."""

    key: Hashable
    parts: tuple[Any, ...] = field(compare=False)


@dataclass(frozen=True, eq=False)
class Target:
    """A prior and an energy on unconstrained points z (n × dim). Arrays are traced, functions are static.

    Attributes:
        rows: What the scorer needs of each row, and `y`; every array is blocks × ... × rows.
            Under the 0-1 loss `X` may be `Factored`, and it is then not in blocks.
        weights: blocks × rows. Padding has weight 0, and a bootstrap sample is a set of weights.
        prior, scorer: As in `TargetParts`.
        scale_free: The prior is isotropic with mean zero and the loss ignores |z|, so the radius is
            independent of the direction and may be redrawn.
        behaviour: What the user's functions compute, which stands for them in the key of compiled code.
        sparse_rows: Gives a linear target's `LinearPredictor.sparse_design`.
    """

    rows: dict[str, Any]
    weights: Any
    prior: Any
    scorer: Any
    loss: Loss
    scale_free: bool = False
    behaviour: Hashable = None
    sparse_rows: Callable[[], Factored | None] | None = None

    def tree_flatten(self) -> tuple[tuple[Any, Any], _Code]:
        key = (self.prior, self.scorer, self.behaviour or self.loss, self.scale_free)
        parts = (self.prior, self.scorer, self.loss, self.scale_free, self.behaviour)
        rows = {
            name: padded(np.asarray(values.astype(self.dtype)), *self.weights.shape)
            if isinstance(values, Factored)
            else values
            for name, values in self.rows.items()
        }
        return (rows, self.weights), _Code(key, parts)

    @classmethod
    def tree_unflatten(cls, code: _Code, arrays: tuple[Any, Any]) -> "Target":
        return cls(*arrays, *code.parts)

    @property
    def arrays(self) -> list[np.ndarray]:
        """All that `rows` hold."""
        held = (values.arrays if isinstance(values, Factored) else [values] for values in self.rows.values())
        return [array for arrays in held for array in arrays]

    @property
    def dim(self) -> int:
        return self.prior.dim

    @property
    def dtype(self) -> np.dtype:
        return self.weights.dtype

    @cached_property
    def count(self) -> int:
        """The rows that have any weight."""
        return int(np.count_nonzero(self.weights))

    @property
    def observations(self) -> int:
        """The same, but for a NumPyro function, whose one row stands for all that it observes."""
        return self.count * getattr(self.scorer, "observations", 1)

    @property
    def size(self) -> int:
        """Rows × parameters, with which the work of a pass over the rows grows."""
        return self.count * self.dim

    @property
    def is_linear(self) -> bool:
        """Whether the scores are z·rows["X"] + rows.get("offset", 0), under a standard normal prior."""
        return isinstance(self.scorer, LinearScorer)

    @property
    def is_convex(self) -> bool:
        """Whether the potential is known to be convex, so that the posterior has one mode."""
        plain = self.loss.value_range is None and self.loss.steer is None
        return self.is_linear and self.loss.kind.is_convex and plain

    @property
    def outputs(self) -> int:
        """The scores that a linear target gives each row. Its z is features × outputs, flattened."""
        return self.scorer.outputs

    @property
    def is_users(self) -> bool:
        return self.has_users_prior or has_users_code(self.loss)

    @property
    def is_smoothed(self) -> bool:
        """Whether the force depends on a width."""
        return self.loss.kind.is_stepped or takes_width(self.loss.steer)

    @property
    def is_steered(self) -> bool:
        """Whether the force is not the energy's own gradient."""
        return self.is_smoothed or self.loss.steer is not None

    @property
    def counts_errors(self) -> bool:
        """Whether a row's loss is one step in its margin."""
        return self.loss.kind.counts_errors or self.stakes is not None

    @property
    def stakes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Under costs that make such a step: where each class's starts, and its height."""
        return None if self.loss.kind.costs is None else stakes_of(self.loss.kind.costs)

    @property
    def has_users_prior(self) -> bool:
        return not isinstance(self.prior, StandardNormal)

    def check_prior(self) -> None:
        """Refuse a user's prior whose draws do not follow its density."""
        if self.has_users_prior:
            self.prior.check_draws()

    def draw_prior(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Exact draws."""
        if not self.has_users_prior:
            return self.prior.draw(rng, n).astype(self.dtype)
        from gibbspost.models.user.functions import precision

        with precision(self.dtype == np.float64):
            return self.prior.draw(rng, n).astype(self.dtype)

    def log_prior(self, z: Array) -> Array:
        """Far out, a density can overflow to inf, which would trap a chain, or to NaN. Both count as 0."""
        values = self.prior.log_density(z)
        if not self.has_users_prior:
            return values
        import jax.numpy as jnp

        return jnp.where(jnp.isfinite(values), values, -jnp.inf)

    def reweighted(self, weights: np.ndarray) -> "Target":
        """The same target with one weight for each real row. It shares all compiled code."""
        padded = np.zeros(self.weights.size, self.dtype)
        padded[: len(weights)] = weights
        return replace(self, weights=padded.reshape(self.weights.shape))

    def flat_rows(
        self, chosen: np.ndarray | slice = slice(None), *, sparse: bool = False
    ) -> tuple[dict[str, Matrix], np.ndarray]:
        """(rows, weights) along the first axis, for a choice among the rows that have any weight.

        With `sparse`, `X` is `Factored` if it has few entries.
        """
        blocks, places = (index[chosen] for index in np.nonzero(self.weights))
        given = self.rows
        if sparse and self.sparse_rows is not None and (found := self.sparse_rows()) is not None:
            given = given | {"X": found}

        def taken(values: Matrix) -> Matrix:
            if not isinstance(values, Factored):
                return values[blocks, ..., places]
            rows = values[blocks * self.weights.shape[1] + places].astype(self.dtype)
            return rows if sparse else np.asarray(rows)

        return {name: taken(values) for name, values in given.items()}, self.weights[blocks, places]

    def subsampled(self, chosen: np.ndarray) -> "Target":
        """The target on some of its rows, which then weigh as much as all did."""
        rows, weights = self.flat_rows(chosen)
        blocks = {name: in_blocks(values, self.dtype, self.weights.shape[1]) for name, values in rows.items()}
        part = replace(self, sparse_rows=None, rows=blocks, weights=no_weights(blocks, self.dtype))
        return part.reweighted(weights * (self.weights.sum(dtype=float) / weights.sum(dtype=float)))

    def energy(self, z: Array) -> Array:
        """The exact weighted sum of the losses, without lam."""
        if self.loss.kind.ranks:
            return self.weights.sum() * ranking.traced_misranked(self._all_scores(z), *self._by_class())
        return self._sum_blocks(
            lambda rows, weights: self._total(self.losses(self.scorer(z, rows), rows), weights)
        )

    def energy_and_force(self, z: Array, width: Array, shift: Array | float = 0.0) -> tuple[Array, Array]:
        """The exact energy, and the gradient of a smooth surrogate for it.

        `width` has one entry a row. The 0-1 loss's smoothed step is centred at a margin of -`shift` widths.
        """
        import jax
        import jax.numpy as jnp

        if self.loss.kind.ranks:
            scores, pull_back = jax.vjp(self._all_scores, z)
            mass = self.weights.sum()
            slopes = ranking.smoothed_slopes(scores, *self._by_class(), _PAIR_WIDTH * jnp.mean(width))
            return mass * ranking.traced_misranked(scores, *self._by_class()), pull_back(mass * slopes)[0]

        def block(rows: dict[str, Array], weights: Array, width: Array) -> tuple[Array, Array]:
            guide, pull_back, losses = jax.vjp(lambda at: self.surrogate(at, rows, width), z, has_aux=True)
            if self.counts_errors:  # The slope of a step that is smoothed by a triangular kernel.
                sharpness = 1 / width
                slope = jnp.minimum(jnp.abs(guide * sharpness + shift) - 1, 0) * (weights * sharpness)
                if self.stakes is not None:
                    slope *= jnp.asarray(self.stakes[1], slope.dtype)[self.codes(rows["y"])]
            else:
                slope = jnp.broadcast_to(weights, guide.shape).astype(guide.dtype)
            return self._total(losses, weights), pull_back(slope)[0]

        return self._sum_blocks(block, width)

    def score_spread(self, z: Array, velocity: Array) -> Array:
        """How fast each row's margin or score changes when the points move: a root mean square, one a row."""
        import jax
        import jax.numpy as jnp

        def block(rows: dict[str, Array]) -> Array:
            def watched(at: Array) -> Any:
                scores = self.scorer(at, rows)
                if self.loss.kind.ranks:
                    return scores - scores.mean(axis=1, keepdims=True)
                return self._margins(scores, rows) if self.counts_errors else scores

            change = jax.tree.leaves(jax.jvp(watched, (z,), (velocity,))[1])[0]
            if change.dtype == jax.dtypes.float0:
                return jnp.zeros(change.shape[1], z.dtype)
            return jnp.sqrt((change.reshape(*change.shape[:2], -1) ** 2).mean(axis=(0, 2)))

        return jax.lax.map(block, self.rows)

    def losses(self, scores: Any, rows: dict[str, Array]) -> Array:
        """n × rows, clipped to the loss's range."""
        import jax.numpy as jnp
        from jax.scipy import special

        if callable(self.loss.fn):
            from gibbspost.models.user.functions import row_values

            values = row_values(self.loss.fn, scores, rows["y"].T)
        else:
            values = self.loss.kind.formula(jnp, special, self._plain(scores), rows["y"])
        if self.loss.value_range is None or self.loss.kind.is_error_rate:
            return values
        return jnp.clip(values, *self.loss.value_range)

    def trial_losses(self, z: Array, rows: dict[str, Array]) -> tuple[Array, Array, Array]:
        """The user's loss, unclipped: of each row alone, of the rows as one batch, and of made-up scores."""
        import jax

        from gibbspost.models.user import functions as user_functions

        assert callable(self.loss.fn)
        scores = self.scorer(z, rows)
        y = rows["y"].T
        if self.has_users_prior:
            batch = self.scorer.score_shapes(z[0], rows)
        else:
            batch = jax.ShapeDtypeStruct((len(y), *scores.shape[3:]), scores.dtype)
        return (
            user_functions.row_values(self.loss.fn, scores, y),
            user_functions.batch_values(self.loss.fn, scores, batch, y),
            user_functions.row_values(self.loss.fn, user_functions.made_up_scores(scores, y), y),
        )

    def codes(self, y: Array) -> Array:
        """The class codes of `rows["y"]`."""
        return (y > 0 if self.loss.task == "binary" else y).astype("int32")

    def _plain(self, scores: Array) -> Array:
        shape = (*scores.shape[:2], -1) if self.loss.task == "multiclass" else scores.shape[:2]
        return scores.reshape(shape).astype(self.dtype)

    def _all_scores(self, z: Array) -> Array:
        """n × rows, for a loss that compares rows across the blocks."""
        import jax

        def block(rows: dict[str, Array]) -> Array:
            return self._plain(self.scorer(z, rows))

        if len(self.weights) == 1:
            return block(jax.tree.map(lambda values: values[0], self.rows))
        return jax.lax.map(jax.checkpoint(block), self.rows).swapaxes(0, 1).reshape(len(z), -1)

    def _by_class(self) -> tuple[Array, Array]:
        """The weights of the positive rows and of the negative ones, in the order of `_all_scores`."""
        weights = self.weights.ravel()
        signs = self.rows["y"].ravel()
        return weights * (signs > 0), weights * (signs < 0)

    def _margins(self, scores: Array, rows: dict[str, Array]) -> Array:
        import jax.numpy as jnp

        return margins(jnp, self._plain(scores), rows["y"])

    def surrogate(self, z: Array, rows: dict[str, Array], width: Array) -> tuple[Array, Array]:
        """(what the force differentiates, the exact losses), from one pass over the scores."""
        scores = self.scorer(z, rows)
        if self.loss.kind.ranks:  # A row has no loss of its own.
            return self._plain(scores), self._plain(scores)
        losses = self.losses(scores, rows)
        if self.counts_errors:
            return self._margins(scores, rows), losses
        if (costs := self.loss.kind.costs) is not None:
            return smoothed_costs(costs, self._plain(scores), rows["y"], width), losses
        if self.loss.steer is None:
            return losses, losses
        from gibbspost.models.user.functions import row_values

        widths = (width,) if self.is_smoothed else ()
        return row_values(self.loss.steer, scores, rows["y"].T, *widths), losses

    def _total(self, losses: Array, weights: Array) -> Array:
        import jax.numpy as jnp

        # Counts of errors are whole numbers, which float32 adds exactly up to 2^24.
        return jnp.where(weights > 0, losses * weights, 0).sum(axis=1).astype(self.dtype)

    def _sum_blocks(self, function: Callable[..., Any], *per_row: Array) -> Any:
        import jax
        import jax.numpy as jnp

        blocks = (self.rows, self.weights, *per_row)
        if len(self.weights) == 1:
            return function(*jax.tree.map(lambda values: values[0], blocks))
        shapes = jax.eval_shape(function, *jax.tree.map(lambda values: values[0], blocks))
        zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
        return jax.lax.scan(
            lambda total, block: (jax.tree.map(jnp.add, total, function(*block)), None), zeros, blocks
        )[0]


@cache
def register_pytree() -> None:
    """Let JAX take a `Target` as an argument. Call it before tracing one."""
    import jax

    jax.tree_util.register_pytree_node_class(Target)
