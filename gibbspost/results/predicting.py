"""The methods that a posterior, a mixture of posteriors and a sweep's particles share."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gibbspost._support.checks import check_count
from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows, Schema, read
from gibbspost.models.losses.costs import cost_table
from gibbspost.models.losses.loss import data_task
from gibbspost.models.losses.ranking import class_shares, misranked
from gibbspost.models.scoring.ensemble import Ensemble, NoClassesError, map_scores, point_losses
from gibbspost.records.evaluation import Evaluation
from gibbspost.records.measuring import on_all_cores
from gibbspost.records.posterior import Part, ParticlesRecord, PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.setup import Setup
from gibbspost.results.base import Result

R = TypeVar("R", bound=PosteriorRecord | SelectionRecord | ParticlesRecord)
_TIE_TOLERANCE = 1e-12  # Shares of a vote that differ by less are equal but for rounding.


class _AtRows(NamedTuple):
    """A `Part`, and some rows in its own encoding."""

    weight: float
    setup: Setup
    ensemble: Ensemble
    X: np.ndarray


class Predicting(Result[R]):
    def __gibbspost_training__(self) -> tuple[Terms, Schema]:
        return self._record.setup.terms, self._record.setup.schema

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, in the order of `predict_proba`'s columns. None for regression."""
        return self._record.parts[0].setup.schema.classes

    @property
    def _labels(self) -> np.ndarray | None:
        """The classes, if predictions name them. A regression and a ranking predict scores."""
        return None if self._record.parts[0].setup.loss.kind.ranks else self.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """rows × classes: the chance that `predict_gibbs` names each class.

        Returns:
            An array whose columns follow `classes`, and whose rows sum to 1.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows, or the model names no
                classes.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.predict_proba(X[:5]).shape
            (5, 2)
        """
        if self.classes is None:
            raise ValueError("predict_proba is for classification; this posterior has a regression loss")
        if self._labels is None:
            raise ValueError(
                "a ranking has no threshold, so it gives no class a chance; predict gives scores"
            )
        return self._probabilities([_at_rows(part, X) for part in self._record.parts])

    def predict(self, X: Any) -> Any:
        """The majority vote, which `certificate(of="vote")` covers. For regression or auc, the mean score.

        For a NumPyro function, `X` is a dict of its keyword arguments. The answer is a dict of posterior
        predictive draws, each chains × draws × ....
        """
        if self._labels is not None:
            return self._labels[self.predict_proba(X).argmax(axis=1)]
        return _mean_scores([_at_rows(part, X) for part in self._record.parts])

    def predict_gibbs(self, X: Any, *, seed: int | None = None) -> Any:
        """The prediction of a fresh draw for each row. This is the predictor that `certificate()` covers.

        Under the auc loss, one fresh draw scores all the rows, so that they can be compared.

        Returns:
            A label or a number for each row.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.predict_gibbs(X[:5], seed=0).shape
            (5,)
        """
        rng = np.random.default_rng(None if seed is None else check_count("seed", seed, 0))
        weights = np.array([weight for weight, _, _ in self._record.parts])
        rows = [setup.schema.encode(X) for _, setup, _ in self._record.parts]
        drawn = [
            part.draw(encoded, rng) for encoded, (_, _, part) in zip(rows, self._record.parts, strict=True)
        ]
        chosen = rng.choice(len(weights), len(rows[0]), p=weights / weights.sum())
        if self._record.setup.loss.kind.ranks:
            chosen[:] = chosen[:1]
        mixed = map_scores(lambda *values: np.stack(values)[chosen, np.arange(len(chosen))], *drawn)
        return mixed if self._labels is None else self._labels[mixed]

    def predict_draw(self, X: Any) -> Any:
        """The predictions of one draw, which the run picked and `certificate(of="draw")` covers.

        They are the same on every call, and after saving and loading. A tie goes to the first class.

        Returns:
            A label or a number for each row.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows, or there is no fixed draw,
                as for an exact kernel.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> bool((post.predict_draw(X) == post.predict_draw(X)).all())
            True
        """
        _, setup, draw = self._record.picked_part
        if self._labels is None:
            return draw.mean_scores(setup.schema.encode(X))
        return self._labels[self._probabilities([_at_rows(self._record.picked_part, X)]).argmax(axis=1)]

    def evaluate(self, data: Any, *, groups: Any = None) -> Evaluation:
        """The `gibbs_risk`, `vote_risk` and `draw_risk` on labelled rows: `(X, y)`, a DataFrame or a path.

        An error rate is NaN for a user's model whose scores name no class. With `groups`, or a table that has
        the fit's column of groups, each risk is a mean over the groups.

        Returns:
            An `Evaluation`, which has the three risks as attributes.

        Raises:
            ValueError: If the data lacks a column, or has a label that the training rows lacked.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.evaluate((X, y)).vote_risk < 0.5
            True
        """
        first = self._record.parts[0].setup
        given = read(data, task=data_task(first.loss), like=first.schema, groups=groups)
        rows = Rows(given.table, given.y, groups=given.groups)
        loss = first.loss
        # A vote names a class and has no score, so a loss that reads scores cannot price it.
        mixed = self._labels is not None and not (loss.kind.is_error_rate or loss.kind.reads_labels)
        error_rates = ["vote_risk"] * mixed
        drawn = np.nan
        parts = [_at_rows(part, rows.X, reused=True) for part in self._record.parts]
        picked = [_sharing_rows(self._record.picked_part, parts)] if self._record.has_pick else []
        if picked and mixed and loss.value_range is None:
            drawn = self._risk_of_vote(picked, rows)
            error_rates.append("draw_risk")
        elif picked:
            drawn = _mean_loss(picked, rows)
        return Evaluation(_mean_loss(parts, rows), self._risk_of_vote(parts, rows), drawn, tuple(error_rates))

    def _risk_of_vote(self, parts: list[_AtRows], rows: Rows) -> float:
        loss = parts[0].setup.loss
        if loss.kind.ranks:
            return float(misranked(_mean_scores(parts)[None], *class_shares(rows))[0])
        if self.classes is None:
            return float(rows.mean(point_losses(loss, _mean_scores(parts), rows.y)))
        try:
            masses = self._probabilities(parts)
        except NoClassesError:
            return np.nan
        leaders = masses >= masses.max(axis=1, keepdims=True) - _TIE_TOLERANCE
        named = np.where(leaders.sum(axis=1) == 1, leaders.argmax(axis=1), len(self.classes))
        losses = named != rows.y if loss.kind.costs is None else cost_table(loss.kind.costs)[rows.y, named]
        return float(rows.mean(losses))

    def _probabilities(self, parts: list[_AtRows]) -> np.ndarray:
        masses = []
        for weight, _, part, encoded in parts:
            with on_all_cores(part, len(encoded)) as shared:
                masses.append(weight * shared.class_probabilities(encoded))
        if any(mass.shape[1] != len(np.asarray(self.classes)) for mass in masses):
            raise NoClassesError
        return np.sum(masses, axis=0)


def _at_rows(part: Part, X: Any, *, reused: bool = False) -> _AtRows:
    weight, setup, ensemble = part
    encoded = setup.schema.encode(X)
    if reused:
        ensemble = replace(ensemble, predictor=ensemble.predictor.remembering(encoded))
    return _AtRows(weight, setup, ensemble, encoded)


def _sharing_rows(picked: Part, parts: list[_AtRows]) -> _AtRows:
    """The picked draw, with the rows of the part that it was picked from."""
    own = next(part for part in parts if part.setup is picked.setup)
    return own._replace(weight=1.0, ensemble=replace(picked.ensemble, predictor=own.ensemble.predictor))


def _mean_scores(parts: list[_AtRows]) -> Any:
    weights = [part.weight for part in parts]
    means = [part.ensemble.mean_scores(part.X) for part in parts]
    return map_scores(lambda *values: np.average(values, axis=0, weights=weights), *means)


def _mean_loss(parts: list[_AtRows], rows: Rows) -> float:
    total = 0.0
    for weight, _, part, encoded in parts:
        with on_all_cores(part, len(rows.y)) as shared:
            losses = shared.run_losses(rows._replace(X=encoded))[0]
        total += weight * float(rows.mean(losses).mean())
    return total
