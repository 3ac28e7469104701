"""Weighted draws as a predictor, in NumPy float64."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from gibbspost.data import Rows
from gibbspost.models.base import Draws, Predictor, View
from gibbspost.models.losses.costs import cost_table
from gibbspost.models.losses.loss import Loss, loss_targets, margins
from gibbspost.models.losses.ranking import class_shares, misranked, misranked_under
from gibbspost.models.scoring.envelope import SETTLED_BLOCK, Envelope, envelope_of, on_rows, with_settled_rows
from gibbspost.models.scoring.tallies import class_masses, standardized, weight_of, wrong_answers

T = TypeVar("T")
# A block of scores this size takes 4 MB.
_ROWS = 1024
_DRAWS = 500
_LINEAR_DRAWS = 250  # Linear scores cost little to call for, and so few can be counted in one byte.
_BLOCKS_AT_ONCE = 64  # Enough to keep many threads busy.
_NODES = 32  # Gauss-Hermite nodes, for the mean of a loss over a score's noise.


class NoClassesError(ValueError):
    """The scores of a user's model, which only the user's loss understands, name no class."""

    def __init__(self) -> None:
        super().__init__(
            "classes are predicted from one score a row, or one for each class; use scores(X) for this model"
        )


def _plain(loss: Loss, scores: Any) -> np.ndarray:
    """Scores as draws × rows, or draws × rows × classes."""
    wanted = 2 + (loss.task == "multiclass")
    if isinstance(scores, np.ndarray):
        scores = scores.reshape(*scores.shape[:2], math.prod(scores.shape[2:]))
        if (scores.shape[2] > 1) == (wanted == 3):
            return scores if wanted == 3 else scores[:, :, 0]
    raise NoClassesError


def names_classes(loss: Loss, scores: Any, classes: int) -> bool:
    try:
        return _plain(loss, scores).shape[2:] in ((), (classes,))
    except NoClassesError:
        return False


def _noise(loss: Loss, view: View) -> np.ndarray | float | None:
    """The deviation of the Gaussian noise that the Gibbs predictor adds to a score."""
    if own := loss.kind.score_noise:
        return float(own) if view.noise is None else np.sqrt(own**2 + view.noise**2)
    return view.noise


def gibbs_view(loss: Loss, view: View) -> View:
    """With the noise that the Gibbs predictor of `loss` adds, so that another loss can be measured on it."""
    noise = _noise(loss, view)
    return view._replace(noise=None if noise is None else np.asarray(noise))


def _raw_losses(loss: Loss, scores: Any, y: np.ndarray) -> np.ndarray:
    if callable(loss.fn):
        from gibbspost.models.user.functions import loss_values

        return loss_values(loss, scores, y)
    with np.errstate(over="ignore", invalid="ignore"):
        return loss.kind.formula(np, special, _plain(loss, scores), y)


def expected_losses(loss: Loss, view: View, members: Any, y: np.ndarray) -> tuple[np.ndarray, int]:
    """(each member's loss on each row, averaged over any score noise; how many of those were clipped)."""
    scores = view.scores(members)
    y = loss_targets(loss, y)
    noise = _noise(loss, view)
    if loss.kind.is_error_rate:
        if noise is None:
            return _raw_losses(loss, scores, y), 0
        errors = special.ndtr(-standardized(margins(np, _plain(loss, scores), y), noise))
        return np.nan_to_num(errors, copy=False, nan=1.0), 0
    if loss.kind.costs is not None and noise is not None:
        second = special.ndtr(standardized(_plain(loss, scores), noise))
        table = cost_table(loss.kind.costs)
        first_cost, second_cost, worst = table[(y > 0).astype(int)].T
        return np.where(np.isnan(second), worst, first_cost + (second_cost - first_cost) * second), 0
    values = _raw_losses(loss, scores, y)
    low, high = loss.value_range or (-np.inf, np.inf)
    clipped = int(np.count_nonzero((values < low) | (values > high)))
    if view.noise is None:
        return np.clip(values, low, high), clipped
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    noisy = (np.clip(_raw_losses(loss, scores + node * view.noise[:, None], y), low, high) for node in nodes)
    return sum(map(np.multiply, weights / weights.sum(), noisy), np.zeros_like(values)), clipped


def excused(loss: Loss, values: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """A row of weight 0 needs no finite loss. If it has none, a certificate charges it the most it can."""
    most = 0.0 if loss.value_range is None else loss.value_range[1]
    return np.where((sample_weight == 0) & ~np.isfinite(values), most, values)


def summed_losses(
    loss: Loss,
    view: View,
    members: Any,
    y: np.ndarray,
    weights: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """(each member's `expected_losses`, summed with the rows' `weights`; how many were clipped)."""
    if loss.kind.counts_errors and view.noise is None:
        return weight_of(wrong_answers(_plain(loss, view.scores(members)), y).T, weights), 0
    values, clipped = expected_losses(loss, view, members, y)
    values = values if sample_weight is None else excused(loss, values, sample_weight)
    return np.where(weights > 0, values, 0) @ weights, clipped


def energies_under(weights: np.ndarray, loss: Loss, view: View, members: Any, y: np.ndarray) -> np.ndarray:
    """sets × members: the energy under each of sets × rows `weights`."""
    if loss.kind.ranks:
        scores = _plain(loss, view.scores(members)).astype(np.float64)
        return weights.sum(axis=1, keepdims=True) * misranked_under(weights, scores, y)
    return weights @ np.where(weights.any(axis=0), expected_losses(loss, view, members, y)[0], 0).T


def misranked_shares(
    loss: Loss, view: View, members: Draws, shares: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Each member's share of wrongly ranked pairs, under the rows' `shares` as positives and negatives."""
    parts = _blocks(len(next(iter(members.values()))), max(_ROWS * _DRAWS // len(shares[0]), 1))
    scores = (view.scores({name: values[part] for name, values in members.items()}) for part in parts)
    return np.concatenate([misranked(_plain(loss, some).astype(np.float64), *shares) for some in scores])


def map_scores(function: Callable[..., np.ndarray], *scores: Any) -> Any:
    """Apply `function` to an array of scores, or to each leaf of a user's pytree."""
    if isinstance(scores[0], np.ndarray):
        return function(*scores)
    import jax

    return jax.tree.map(function, *scores)


def _without_batch_axis(scores: np.ndarray, axis: int) -> np.ndarray:
    return scores.squeeze(axis) if scores.shape[axis] == 1 else scores


def _join(parts: list[Any], axis: int = 0) -> Any:
    return map_scores(lambda *pieces: np.concatenate(pieces, axis=axis), *parts)


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


class Tally(NamedTuple):
    """What an ensemble does on some rows. The last two are None unless its scores name classes.

    Attributes:
        losses, errors: runs × rows: the mean loss, and the chance of a wrong class.
        clipped: The number of clipped values.
        confusion: For each set of the rows' shares, the share of each true class that gets each prediction.
    """

    losses: np.ndarray
    clipped: int
    errors: np.ndarray | None = None
    confusion: np.ndarray | None = None


@dataclass(frozen=True)
class Ensemble:
    """Independent runs, which weigh equally, of weighted members.

    Attributes:
        members: name → runs × members × ....
        weights: runs × members. Each run's sum to 1.
        spread: A `map` for the blocks of rows. The results do not depend on which thread takes a block.
    """

    predictor: Predictor
    loss: Loss
    members: Draws
    weights: np.ndarray
    spread: Callable[..., Iterable[Any]] = field(default=map, compare=False)

    def _views(self, X: np.ndarray, size: int = _ROWS) -> Iterator[tuple[slice, View]]:
        return ((rows, self.predictor.at(X[rows])) for rows in _blocks(len(X), size))

    def _by_blocks(
        self, X: np.ndarray, function: Callable[[slice, View], T], size: int = _ROWS
    ) -> Iterator[T]:
        """`function` of each block of rows, in order. Only a few results are held at a time."""
        blocks = _blocks(len(X), size)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            yield from self.spread(lambda rows: function(rows, self.predictor.at(X[rows])), some)

    def _chunks(self) -> Iterator[tuple[int, Draws, np.ndarray]]:
        size = _LINEAR_DRAWS if self.predictor.is_linear else _DRAWS
        for run, weights in enumerate(self.weights):
            for part in _blocks(len(weights), size):
                yield run, {name: values[run, part] for name, values in self.members.items()}, weights[part]

    def _average(self, X: np.ndarray, total: Callable[[View, Draws, np.ndarray], Any]) -> Any:
        """The mean over the runs of `total(view, members, weights)`, which is rows × ...."""

        def block(_: slice, view: View) -> Any:
            sums = [total(view, members, weights) for _, members, weights in self._chunks()]
            return map_scores(lambda *parts: np.sum(parts, axis=0) / len(self.weights), *sums)

        return _join(list(self._by_blocks(X, block)))

    def run_losses(self, data: Rows) -> tuple[np.ndarray, int]:
        """(each run's mean loss on each row; the number of clipped values).

        A loss of pairs belongs to no one row, so every row gets the run's whole risk.
        """
        if self.loss.kind.ranks:
            view = self.predictor.at(data.X)
            shares = class_shares(data)
            risks = np.zeros((len(self.weights), 1))
            for run, members, weights in self._chunks():
                risks[run] += weights @ misranked_shares(self.loss, view, members, shares)
            return np.broadcast_to(risks, (len(risks), len(data.y))), 0
        found = self.tally(data)
        return found.losses, found.clipped

    def _envelope(self, X: np.ndarray) -> Envelope | None:
        if not self.predictor.is_linear or (affine := self.predictor.at(X[:1]).affine) is None:
            return None
        (weights,) = self.members.values()
        return envelope_of(weights.reshape(-1, weights.shape[-1]), as_cone=not affine[1].any())

    def tally(self, data: Rows, classes: int = 0, shares: np.ndarray | None = None) -> Tally:
        """The losses, from one pass. With the number of `classes` and the rows' `shares`, the rest too."""
        kind = self.loss.kind
        runs = len(self.weights)
        by_class = kind.is_error_rate or kind.reads_labels
        envelope = self._envelope(data.X) if by_class else None

        def block(rows: slice, view: View) -> Tally:
            y = data.y[rows]
            noise = _noise(self.loss, view)
            losses = np.zeros((runs, len(y)))
            clipped = 0
            masses = [0.0] * runs
            named = bool(by_class or classes)
            signs = None
            if envelope is not None and noise is None and view.affine is not None:
                signs = envelope.signs(*view.affine)
                view = on_rows(view.affine, signs == 0)
            for run, members, weights in self._chunks():
                scores = view.scores(members)
                if not by_class:
                    values, count = expected_losses(self.loss, View(lambda s: s, view.noise), scores, y)
                    losses[run] += weights @ values
                    clipped += count
                named = named and (by_class or names_classes(self.loss, scores, classes))
                if named:
                    masses[run] = masses[run] + class_masses(_plain(self.loss, scores), noise, weights)
            if data.weights is not None:
                losses = excused(self.loss, losses, data.weights[rows])
            if not named:
                return Tally(losses, clipped)
            table = np.array(masses) if signs is None else with_settled_rows(np.array(masses), signs)
            errors = np.einsum("rik,ik->ri", table, np.arange(table.shape[2]) != y[:, None])
            if by_class:
                losses = (
                    errors
                    if kind.costs is None
                    else np.einsum("rik,ik->ri", table, cost_table(kind.costs)[y])
                )
            if shares is None:
                return Tally(losses, clipped)
            confusion = np.zeros((len(shares), classes, classes + 1))
            np.add.at(confusion.swapaxes(0, 1), y, shares.T[rows, :, None] * table.mean(axis=0)[:, None])
            return Tally(losses, clipped, errors, confusion)

        losses = []
        errors = []
        clipped = 0
        confusion = None
        for part in self._by_blocks(data.X, block, _ROWS if envelope is None else SETTLED_BLOCK):
            losses.append(part.losses)
            clipped += part.clipped
            if part.confusion is not None:
                errors.append(part.errors)
                confusion = part.confusion if confusion is None else confusion + part.confusion
        return Tally(_join(losses, 1), clipped, _join(errors, 1) if errors else None, confusion)

    def summed_over(self, X: np.ndarray, total: Callable[[slice, View, Draws], np.ndarray]) -> np.ndarray:
        """runs × members: the sum over blocks of rows of `total(rows, view, members)`."""

        def block(rows: slice, view: View) -> np.ndarray:
            return np.concatenate([total(rows, view, members) for _, members, _ in self._chunks()])

        return sum(self._by_blocks(X, block), np.zeros(self.weights.size)).reshape(self.weights.shape)

    def class_probabilities(self, X: np.ndarray) -> np.ndarray:
        """rows × classes: the chance that the Gibbs predictor names each class. A tie splits it evenly."""

        def votes(view: View, members: Draws, weights: np.ndarray) -> np.ndarray:
            scores = _plain(self.loss, view.scores(members))
            return class_masses(scores, _noise(self.loss, view), weights, split_ties=True)[:, :-1]

        mass = np.clip(self._average(X, votes), 0, 1)
        return mass / mass.sum(axis=1, keepdims=True)

    def mean_scores(self, X: np.ndarray) -> Any:
        means = self._average(
            X, lambda view, members, w: map_scores(lambda s: np.tensordot(w, s, 1), view.scores(members))
        )
        return map_scores(lambda values: _without_batch_axis(values, 1), means)

    def scores(self, X: np.ndarray) -> Any:
        """runs × members × rows × ...."""
        scores = _join(
            [_join([view.scores(m) for _, m, _ in self._chunks()]) for _, view in self._views(X)], 1
        )
        return map_scores(
            lambda s: _without_batch_axis(s.reshape(*self.weights.shape, *s.shape[1:]), 3), scores
        )

    def draw(self, X: np.ndarray, rng: np.random.Generator) -> Any:
        """For each row, what a fresh member with fresh noise predicts: a class code, or else a score."""
        weights = self.weights.ravel() / self.weights.sum()
        flat = {
            name: values.reshape(len(weights), *values.shape[2:]) for name, values in self.members.items()
        }
        if self.loss.kind.ranks:  # Scores can be compared only if one member gives them all.
            pick = rng.choice(len(weights), (1, 1), p=weights)
            member = {name: values[pick] for name, values in flat.items()}
            return Ensemble(self.predictor, self.loss, member, np.ones((1, 1))).mean_scores(X)
        chosen = rng.choice(len(weights), len(X), p=weights)
        parts = []
        for rows, view in self._views(X, 256):
            own = np.arange(len(chosen[rows]))
            noise = _noise(self.loss, view)
            picks = chosen[rows] if len(own) else [0]
            scores = view.scores({name: values[picks] for name, values in flat.items()})
            scores = map_scores(lambda values, own=own: values[own, own][None], scores)
            parts.append(
                scores if noise is None else scores + (noise * rng.standard_normal(len(own)))[:, None]
            )
        if self.loss.task == "regression":
            return map_scores(lambda values: _without_batch_axis(values[0], 1), _join(parts, 1))
        scores = _plain(self.loss, _join(parts, 1))[0]
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        return np.argmax(~(scores < scores.max(axis=1, keepdims=True)) + rng.random(scores.shape) / 2, axis=1)


def point_losses(loss: Loss, predictions: Any, y: np.ndarray) -> np.ndarray:
    """The loss of one regression prediction for each row."""
    scores = map_scores(lambda values: values[None, :, None], predictions)
    return expected_losses(loss, View(lambda _: scores), None, y)[0][0]
