"""`Linear`, the default model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbspost._support.checks import check_count, check_number
from gibbspost.data import Prepared, Schema
from gibbspost.data.sparse import Matrix, SparseRows
from gibbspost.models.base import LinearForm, ModelSpec, RowsNeeded
from gibbspost.models.factored import Factored
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear_scores import FeatureMap
from gibbspost.models.scaling import Scaling, fit_scaling, fit_target_scaling


@dataclass(frozen=True)
class Linear(FeatureModel):
    """Scores w·x under the prior N(prior_mean, prior_scale² I) on `w`.

    Args:
        standardize: Scale each column by the reserve rows' mean and standard deviation. For classification
            the result is then clipped to ±3, so the model is linear in the clipped features. For regression
            the target is scaled too. Without an intercept nothing is centred.
        intercept: Add a constant feature, last.
        prior_mean: A number, or one for each feature. For more than two classes it may be a matrix of
            features × classes, which is the transpose of scikit-learn's `coef_`.
        prior_scale: The prior's standard deviation.
        columns: The names or positions of the columns to use. The default is all of them.
        drop_first: Leave out the first level of each text column. The coefficients of the other levels are
            then differences from it, which the data identify.

    Raises:
        ValueError: If an option is out of range, or no feature would be left.

    Examples:
        >>> gp.sample((X, y), 1.0, model=gp.Linear(intercept=False), draws=10).draws["w"].shape
        (4, 10, 2)
    """

    standardize: bool = True
    intercept: bool = True
    prior_mean: float | Sequence[float] = 0
    prior_scale: float = 1
    columns: Sequence[int | str] | None = None
    drop_first: bool = field(default=False, kw_only=True)
    reads_sparse_rows = True

    def __post_init__(self) -> None:
        self._set(prior_mean=_checked_mean(self.prior_mean))
        self._set(prior_scale=check_number("prior_scale", self.prior_scale, positive=True))
        if not isinstance(self.drop_first, bool | np.bool_):
            raise ValueError(f"drop_first must be True or False; got {self.drop_first!r}")
        if self.columns is not None:
            given = [self.columns] if isinstance(self.columns, str | int) else self.columns
            columns = [str(c) if isinstance(c, str) else check_count("a column", c, 0) for c in given]
            if not columns and not self.intercept:
                raise ValueError("Linear needs at least one column or an intercept")
            self._set(columns=tuple(columns))

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(reserve=self.standardize)

    def feature_map(self, data: Prepared, basis_rows: int | None = None) -> FeatureMap:
        if not self.intercept:
            self._require_columns(data)
        columns = _column_positions(self, data.schema)
        clip = data.schema.classes is not None
        if self.drop_first:
            columns = columns[~np.isin(columns, [levels[0] for levels in _full_sets(columns, data.schema)])]
            if not len(columns) and not self.intercept:
                raise ValueError("drop_first leaves no feature, since each text column has one level")
        rows = data.prior_rows.X[:, columns]
        scaling = fit_scaling(rows, standardize=self.standardize, center=self.intercept, clip=clip)
        chosen = tuple(data.schema.names[column] for column in columns)
        constant = "intercept"
        while constant in chosen:
            constant = f"({constant})"
        return LinearFeatures(columns, scaling, self.intercept, chosen + (constant,) * self.intercept)

    def weight_prior(self, width: int, outputs: int = 1) -> tuple[np.ndarray, float]:
        shape = np.shape(self.prior_mean)
        entries = np.ravel(self.prior_mean)
        if shape == (width, outputs):
            return entries.reshape(shape), self.prior_scale
        if shape in ((), (1,), (width,)):
            return np.zeros((width, outputs)) + entries[:, None], self.prior_scale
        found = f"{len(entries)} entries" if len(shape) == 1 else f"shape {shape}"
        matrix = f", or a matrix of features × classes, {(width, outputs)}" if outputs > 1 else ""
        hint = ". Transpose it" if shape == (outputs, width) else ""
        raise ValueError(
            f"prior_mean has {found}, but the model has {width} features, any intercept last; it takes a "
            f"number, or one for each feature{matrix}{hint}"
        )

    def _target_scaling(self, data: Prepared) -> Scaling:
        return fit_target_scaling(data, standardize=self.standardize, center=self.intercept)


@dataclass(frozen=True)
class LinearFeatures(FeatureMap):
    """The chosen columns, scaled, then a constant if there is an intercept."""

    columns: np.ndarray
    scaling: Scaling
    intercept: bool
    names: tuple[str, ...]

    def transform(self, X: Matrix) -> np.ndarray:
        scaled = self.scaling.transform(np.asarray(X)[:, self.columns])
        return np.column_stack([scaled, np.ones(len(X))]) if self.intercept else scaled

    def unit(self, X: Matrix) -> Matrix:
        """A sparse row's features are those of a row of zeros, with a change for each of its entries."""
        if not isinstance(X, SparseRows):
            return super().unit(X)
        from scipy import sparse

        zero = self.transform(np.zeros((1, X.width)))[0]
        entries = X.csr[:, self.columns]
        count = len(X)
        places = entries.indices
        rows = np.repeat(np.arange(count), np.diff(entries.indptr))
        center = self.scaling.center[places]
        scale = self.scaling.scale[places]
        values = replace(self.scaling, center=center, scale=scale).transform(entries.data)
        # Dividing by each row's largest feature keeps the squares in range.
        sizes = np.full(count, np.abs(zero).max())
        np.maximum.at(sizes, rows, np.abs(values))
        sizes[sizes == 0] = 1
        changes = np.bincount(rows, (values / sizes[rows]) ** 2 - (zero[places] / sizes[rows]) ** 2, count)
        of_zero = np.linalg.norm(zero) / sizes
        lengths = np.sqrt(of_zero**2 + changes)
        lengths[lengths == 0] = 1
        entries.data = (values - zero[places]) / sizes[rows] / lengths[rows]
        shares = sparse.csr_array((of_zero / lengths)[:, None])
        direction = sparse.csr_array(zero[None] / (np.linalg.norm(zero) or 1))
        return Factored(
            sparse.hstack([entries, shares], format="csr"),
            sparse.vstack([sparse.eye_array(len(self.columns), len(zero)), direction], format="csr"),
        )

    def length(self, w: np.ndarray) -> np.ndarray:
        return super().length(w[..., : len(self.columns) or None])

    def aliased(self, schema: Schema) -> list[int]:
        sets = _full_sets(self.columns, schema)
        if len(sets) + self.intercept < 2:
            return []
        dummies = np.flatnonzero(np.isin(self.columns, np.concatenate(sets))).tolist()
        return dummies + [len(self.columns)] * self.intercept

    def linear_form(self, w: np.ndarray) -> LinearForm:
        center = self.scaling.center
        scale = self.scaling.scale
        reach = scale * (np.inf if self.scaling.clip is None else self.scaling.clip)
        slopes = w[: len(self.columns)] / scale[:, None]
        constant = w[len(self.columns) :].sum(axis=0)
        return LinearForm(self.columns, center - reach, center + reach, slopes, constant - center @ slopes)

    def in_user_units(self, w: np.ndarray, target: Scaling) -> np.ndarray:
        width = len(self.columns)
        slopes = target.scale * w[..., :width] / self.scaling.scale
        if not self.intercept:
            return slopes
        intercept = target.center + target.scale * w[..., width:] - (slopes @ self.scaling.center)[..., None]
        return np.concatenate([slopes, intercept], axis=-1)


def model_or_default(model: Any) -> ModelSpec:
    """The model that `model=` names: `None` is `Linear()`."""
    if model is None:
        return Linear()
    if isinstance(model, ModelSpec):
        return model
    raise ValueError(
        f"unknown model {model!r}; pass an instance of Linear, Kernel, Stumps, MLP, Voters, Model or "
        "LearnedPrior, such as gibbspost.Linear(). Only sample and sweep take a plain NumPyro function"
    )


class _Matrix(tuple[float, ...]):
    """A matrix's entries, row by row. A model must be hashable."""

    shape: tuple[int, ...]


def _checked_mean(given: Any) -> float | tuple[float, ...]:
    if not (shape := np.shape(given)):
        return check_number("prior_mean", given, signed=True)
    entries = [check_number("prior_mean", value, signed=True) for value in np.ravel(given).tolist()]
    if max(shape) == len(entries):  # A row or a column can be read in one way only.
        return tuple(entries)
    matrix = _Matrix(entries)
    matrix.shape = shape
    return matrix


def _full_sets(positions: np.ndarray, schema: Schema) -> list[np.ndarray]:
    """The encoded features of each text column that has all of its levels among `positions`."""
    sources = np.array(schema.source_columns, dtype=object)
    texts = (np.flatnonzero(sources == column.name) for column in schema.columns if column.kind == "text")
    return [levels for levels in texts if len(levels) and np.isin(levels, positions).all()]


def _column_positions(model: Linear, schema: Schema) -> np.ndarray:
    """The encoded features of the chosen columns. A text column brings all of its levels."""
    if model.columns is None:
        return np.arange(len(schema.names))
    sources = [column.name for column in schema.columns] or list(schema.source_columns)
    positions: list[int] = []
    for column in model.columns:
        if isinstance(column, int) and column >= len(sources):
            raise ValueError(f"Linear(columns=) names column {column}, but X has {len(sources)} columns")
        name = sources[column] if isinstance(column, int) else column
        found = [
            i for i, pair in enumerate(zip(schema.source_columns, schema.names, strict=True)) if name in pair
        ]
        if not found:
            kept = list(dict.fromkeys(schema.source_columns))
            why = f" {' '.join(schema.notes)}" * (name in sources)
            raise ValueError(f"Linear(columns=) names {name!r}, which is not among the columns {kept}.{why}")
        positions += found
    return np.array(list(dict.fromkeys(positions)), dtype=np.int64)
