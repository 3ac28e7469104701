"""Losses. The built-in formulas run on NumPy or on JAX, so the sampler and the predictor share them."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gibbspost._support.checks import check_fraction, check_number, check_option
from gibbspost._support.messages import listing
from gibbspost.models.losses.costs import Matrix, costs_of, describe_costs, in_order_of, labelled_costs

TASKS = ("regression", "binary", "multiclass")
_CLASSES = ("binary", "multiclass")
_NUMBERS = ("regression", "binary")


def margins(xp: Any, scores: Any, y: Any) -> Any:
    """y·score, or the true class's lead over the best other. A row is right only where this is above 0."""
    if scores.ndim == 2:
        return y * scores
    scores, own = _rows_last(xp, scores, y)
    return xp.where(own, scores, 0).sum(axis=-2) - xp.where(own, -xp.inf, scores).max(axis=-2)


def _rows_last(xp: Any, scores: Any, y: Any) -> tuple[Any, Any]:
    """(the scores, where the true class's are). Sums over a few classes vectorise only along the rows."""
    return scores.swapaxes(-1, -2), y == xp.arange(scores.shape[-1])[:, None]


def _logistic(xp: Any, special: Any, scores: Any, y: Any) -> Any:
    if scores.ndim == 2:
        return xp.logaddexp(0, -(y * scores))
    scores, own = _rows_last(xp, scores, y)
    return special.logsumexp(scores, axis=-2) - xp.where(own, scores, 0).sum(axis=-2)


class LossKind(NamedTuple):
    """All that the package knows of a loss. Other code reads these fields, and never tests the name.

    Attributes:
        name: None for the user's own.
        tasks: The first is the default.
        formula: `formula(xp, special, scores, y)`, unclipped, on NumPy's or JAX's modules. The scores are
            draws × rows, or draws × rows × classes.
        is_error_rate: It is the chance of a wrong class, so its range is [0, 1] and it has a majority vote.
        counts_errors: It is a step in the margin, so the sampler smooths it to get a force.
        is_convex: It is convex in the scores.
        score_noise: The deviation of the Gaussian noise that its Gibbs predictor adds to a score.
        degree: In a regression, multiplying the units by c multiplies the loss by c to this power.
        tau: A quantile loss's level.
        costs: A cost loss's matrix.
        labels: The classes that a frame of costs named, until `settle_task` has put them in order.
        ranks: It is a loss of (positive, negative) pairs, so it has no formula for one row.
        is_likelihood: It stands for the likelihood of a NumPyro function, whose one score is the energy.
    """

    name: str | None
    tasks: tuple[str, ...]
    formula: Any = None
    is_error_rate: bool = False
    counts_errors: bool = False
    is_convex: bool = False
    score_noise: float = 0.0
    degree: int = 0
    tau: float | None = None
    costs: Matrix | None = None
    ranks: bool = False
    labels: tuple[Any, ...] | None = None
    is_likelihood: bool = False

    @property
    def is_chance(self) -> bool:
        """Whether it is the chance of an event, so that its range is [0, 1] and nothing is clipped."""
        return self.is_error_rate or self.ranks

    @property
    def is_stepped(self) -> bool:
        """Whether it jumps where scores change their order, and ignores their length."""
        return self.reads_labels or self.ranks

    @property
    def reads_labels(self) -> bool:
        """Whether it depends on the predicted class alone, and so not on the length of the scores."""
        return self.counts_errors or self.costs is not None


_TABLE = (
    LossKind(
        "zero_one",
        _CLASSES,
        lambda xp, _, s, y: 1.0 - (margins(xp, s, y) > 0),
        is_error_rate=True,
        counts_errors=True,
    ),
    LossKind("probit", ("binary",), lambda _, sp, s, y: sp.ndtr(-(y * s)), is_error_rate=True, score_noise=1),
    LossKind("auc", ("binary",), ranks=True),
    LossKind("hinge", ("binary",), lambda xp, _, s, y: xp.maximum(1 - y * s, 0), is_convex=True),
    LossKind("logistic", _CLASSES, _logistic, is_convex=True),
    LossKind("exponential", ("binary",), lambda xp, _, s, y: xp.exp(-(y * s)), is_convex=True),
    LossKind("squared", _NUMBERS, lambda xp, _, s, y: (y - s) ** 2, degree=2, is_convex=True),
    LossKind("absolute", _NUMBERS, lambda xp, _, s, y: xp.abs(y - s), degree=1, is_convex=True),
)
_BUILT_IN = {str(kind.name): kind for kind in _TABLE}
LIKELIHOOD = "negative log likelihood"
_OF_FUNCTION = LossKind(LIKELIHOOD, ("regression",), lambda xp, _, s, y: s, is_likelihood=True)


def _quantile(tau: float) -> LossKind:
    def pinball(xp: Any, special: Any, scores: Any, y: Any) -> Any:
        return xp.maximum(tau * (y - scores), (tau - 1) * (y - scores))

    return LossKind("quantile", ("regression",), pinball, degree=1, is_convex=True, tau=tau)


@dataclass(frozen=True, repr=False)
class Loss:
    """A loss for each example.

    Args:
        fn: `fn(scores, y)`, written with `jax.numpy`, gives one value for each row. It sees one row at a
            time, as a batch of one, and must not compare rows. Or the name of a built-in loss, to give that
            loss a `value_range`.
        task: `"regression"`, `"binary"` (y is ±1) or `"multiclass"` (y is 0 to K-1). A name implies it.
            Under `"regression"`, your own `fn` may take a y of several columns, such as a time and an event.
        value_range: `(low, high)`. The loss is clipped to it everywhere, and can then be certified.
        steer: A smooth surrogate `steer(scores, y)` whose gradient guides the sampler. It changes the speed,
            never the posterior. With a third argument it also gets the width, in score units, over which the
            pilot suggests to smooth a jump.

    Raises:
        ValueError: If the name or the task is unknown, or the range is empty.

    Examples:
        >>> gp.Loss("hinge", value_range=(0, 2)).value_range
        (0.0, 2.0)
    """

    fn: Callable[[Any, Any], Any] | str
    _: KW_ONLY
    task: str | None = None
    value_range: tuple[float, float] | None = None
    steer: Callable[..., Any] | None = None
    _tau: float | None = field(default=None, repr=False)
    _costs: Matrix | None = field(default=None, repr=False)
    _labels: tuple[Any, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.fn, str):
            if self._tau is None and self._costs is None and self.fn != LIKELIHOOD:
                check_option("loss", self.fn, _BUILT_IN)
            if self.task is not None:
                check_option(f"task for the {self.fn} loss", self.task, self.kind.tasks)
        elif callable(self.fn):
            check_option("task", self.task, TASKS)
        else:
            raise ValueError(f"a loss is a function fn(scores, y) or a name; got {self.fn!r}")
        if self.steer is not None and not callable(self.steer):
            raise ValueError(f"steer must be a function steer(scores, y); got {self.steer!r}")
        if self.value_range is not None:
            object.__setattr__(self, "value_range", _check_range(self.value_range))
        if self.kind.is_chance:
            if self.value_range not in (None, (0, 1)) or self.steer is not None:
                raise ValueError(f"the {self.fn} loss has its own range and steering; pass it by name alone")
            object.__setattr__(self, "value_range", (0.0, 1.0))
        if self._costs is not None:
            object.__setattr__(self, "value_range", (min(map(min, self._costs)), max(map(max, self._costs))))

    @classmethod
    def costs(cls, matrix: Any) -> "Loss":
        """The cost `matrix[true, predicted]` of a prediction, with the classes in sorted order.

        With the classes 0 and 1, `[[0, 1], [5, 0]]` charges 5 for a false negative and 1 for a false
        positive. A tie costs the most that the row's true class can cost. A DataFrame is read by its
        labels: the true classes in its index, and the predicted ones in its columns.
        """
        costs, labels = labelled_costs(matrix)
        return cls("costs", _costs=costs, _labels=labels)

    @classmethod
    def quantile(cls, tau: float, *, value_range: tuple[float, float] | None = None) -> "Loss":
        """The pinball loss max(tau r, (tau - 1) r) of the residual r = y - score, for the `tau` quantile."""
        return cls("quantile", task="regression", value_range=value_range, _tau=check_fraction("tau", tau))

    @property
    def kind(self) -> LossKind:
        """The loss's entry in the package's own table."""
        if not isinstance(self.fn, str):
            return LossKind(None, (str(self.task),))
        if self.fn == LIKELIHOOD:
            return _OF_FUNCTION
        if self._costs is not None:
            return LossKind(
                "costs", _CLASSES, partial(costs_of, self._costs), costs=self._costs, labels=self._labels
            )
        return _BUILT_IN[self.fn] if self._tau is None else _quantile(self._tau)

    def __repr__(self) -> str:
        if self._costs is not None:
            return f"costs({describe_costs(self._costs)})"
        name = self.kind.name or f"Loss({function_name(self.fn)})"
        name += "" if self._tau is None else f"({self._tau:g})"
        if self.value_range is None or self.kind.is_chance:
            return name
        return "{} clipped to [{:g}, {:g}]".format(name, *self.value_range)


def _check_range(value_range: Any) -> tuple[float, float]:
    if np.shape(value_range) != (2,):
        raise ValueError(f"value_range must be a pair (low, high); got {value_range!r}")
    low, high = (check_number("each end of value_range", end, signed=True) for end in value_range)
    if not low < high:
        raise ValueError(f"value_range needs low < high; got {value_range!r}")
    return low, high


def check_loss(loss: Any) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        raise ValueError(
            'wrap a loss function as gibbspost.Loss(fn, task="regression"), or with another task'
        )
    return Loss(check_option("loss", loss, _BUILT_IN))


def data_task(loss: Loss) -> str:
    """How to read the target: `"classification"`, `"regression"`, or `"columns"` if it may have several."""
    if (loss.task or loss.kind.tasks[0]) != "regression":
        return "classification"
    return "columns" if callable(loss.fn) else "regression"


def in_class_order(loss: Loss, classes: np.ndarray | None) -> Loss:
    """A frame of costs as the plain matrix of these classes. Any other loss stays as it is."""
    kind = loss.kind
    if classes is None or kind.costs is None or kind.labels is None:
        return loss
    return replace(Loss.costs(in_order_of(classes, kind.costs, kind.labels)), task=loss.task)


def settle_task(loss: Loss, classes: np.ndarray | None) -> Loss:
    """The loss with its task filled in from the number of classes."""
    if classes is None:
        return replace(loss, task="regression")
    loss = in_class_order(loss, classes)
    if (costs := loss.kind.costs) is not None and len(costs) != len(classes):
        raise ValueError(
            f"the cost matrix has shape {len(costs)} × {len(costs)}, but the target has {len(classes)} "
            f"classes. It needs a row and a column for each, in this order: {listing(classes)}"
        )
    task = loss.task or ("binary" if len(classes) == 2 else "multiclass")
    if task not in loss.kind.tasks or (task == "binary" and len(classes) != 2):
        raise ValueError(
            f"the loss {loss} is for two classes, but the target has {len(classes)}; "
            'use "zero_one", "logistic" or Loss(fn, task="multiclass")'
        )
    return replace(loss, task=task)


def loss_targets(loss: Loss, y: np.ndarray) -> np.ndarray:
    """The `y` that a loss gets: class codes become ±1 for a binary task."""
    return 2.0 * y - 1.0 if loss.task == "binary" else y


def has_users_code(loss: Loss) -> bool:
    return callable(loss.fn) or loss.steer is not None


def takes_width(steer: Callable[..., Any] | None) -> bool:
    """Whether `steer` has a third positional argument without a default."""
    parameters = () if steer is None else inspect.signature(steer).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) > 2


def function_name(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
