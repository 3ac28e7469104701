"""From the user's data, model and loss to a problem that is ready to sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gibbspost._support.checks import check_count
from gibbspost.api.risks import risk_reader
from gibbspost.certificates.pairs import paired
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.data import Dataset, Prepared, Rows, read, require_memory
from gibbspost.migrations.checkpoints import has_other_coordinates
from gibbspost.models.base import ModelSpec, score_count
from gibbspost.models.losses.loss import Loss, data_task, has_users_code, settle_task
from gibbspost.models.make_target import make_target
from gibbspost.models.quantiles import rough_quantiles
from gibbspost.models.scoring.ensemble import names_classes
from gibbspost.models.target import Target
from gibbspost.records.setup import Setup, Training
from gibbspost.sampling.options import USUAL_PARTICLES, Run
from gibbspost.sampling.pilot.search import Search
from gibbspost.sampling.runtime import hosts

DELTA = 0.05
# What a chain takes however short it is: its task, its random streams and its arrays' headers.
_CHAIN_BYTES = 4096
# Where this share of the examples is certified, the energy tells their risk well enough to choose lam.
_MIN_CERTIFIED_SHARE = 0.9


@dataclass(frozen=True)
class Problem:
    setup: Setup
    training: Training

    @cached_property
    def target(self) -> Target:
        return make_target(self.setup.predictor, self.setup.loss, self.training.rows)

    @property
    def is_finite(self) -> bool:
        return self.setup.predictor.finite_size > 0

    def paying(self, choice: Choice) -> "Problem":
        return replace(self, setup=replace(self.setup, terms=self.setup.terms.paying(choice)))

    def without_prior_rows(self) -> "Problem":
        """With the certified rows alone in the energy. A prior that has learned the others gains nothing."""
        rows = self.training.certified_rows
        if not rows.energy_weights.any():
            raise ValueError("sample_weight is zero in all of its certified rows")
        setup = replace(self.setup, weight=float(rows.energy_weights.sum()), certified_only=True)
        return Problem(setup, self.training.only_certified())

    def in_numpyro_coordinates(self) -> "Problem":
        """The same problem, with each angle of a user's prior on an interval instead of a ring."""
        predictor = self.setup.predictor.in_numpyro_coordinates()
        return replace(self, setup=replace(self.setup, predictor=predictor))

    def resuming(self, run: Run) -> "Problem":
        """The problem in the coordinates of the run's checkpoint."""
        if self.is_finite or not run.checkpoint.active or not has_other_coordinates(run, self.target.dim):
            return self
        return self.in_numpyro_coordinates()

    def search(self, *, beyond: float | None = None) -> Search:
        """What the pilot needs to find the lam of the best certificate.

        A classification loss that has no range is searched for the best bound on the error rate.
        """
        if self.setup.loss.value_range is None and self._names_classes():
            errors = replace(self.setup, loss=Loss("zero_one", task=self.setup.loss.task))
            counted = risk_reader(errors, self.training.certified_rows)
            rng = np.random.default_rng(0)
            share = errors.terms.share(errors.delta)
            return Search(
                lambda z: float(counted(z, rng)[0].mean()),
                errors.terms.m,
                share,
                beyond,
                surrogate=True,
                lam_unit=errors.lam_unit,
            )
        if self.setup.loss.value_range is None:
            raise ValueError(
                f'lam="auto" looks for the best certificate, and the loss {self.setup.loss} has no range, '
                "so it has none. Give a lam, give the loss a value_range, "
                "or use gibbspost.calibrate to get intervals that cover"
            )
        setup = self.setup
        low, high = self.setup.loss.value_range
        m = setup.terms.m
        delta = setup.terms.share(setup.delta)
        if m >= _MIN_CERTIFIED_SHARE * setup.m and setup.weight is None and not setup.terms.prior_risks:
            return Search(None, m, delta, beyond, lam_unit=setup.lam_unit)
        read = risk_reader(setup, self.training.certified_rows)
        rng = np.random.default_rng(0)
        return Search(
            lambda z: float((read(z, rng)[0].mean() - low) / (high - low)),
            m,
            delta,
            beyond,
            lam_unit=setup.lam_unit,
        )

    def _names_classes(self) -> bool:
        setup = self.setup
        rng = np.random.default_rng(0)
        if setup.schema.classes is None:
            return False
        view = setup.predictor.at_coordinates(self.training.X[:1])(rng)
        return names_classes(
            setup.loss, view.scores(self.target.draw_prior(rng, 1)), len(setup.schema.classes)
        )

    def require_memory(self, run: Run) -> None:
        width = self.setup.predictor.draw_size
        particles = run.particles or USUAL_PARTICLES
        require_memory(
            run.chains * (_CHAIN_BYTES + 3 * 8 * (run.draws * width + particles * (self.target.dim + 2))),
            f"{run.chains:,} chains of {run.draws:,} draws and {particles:,} particles, "
            f"with {width:,} parameters",
            "use fewer draws, particles or chains, or a smaller model",
        )


def read_for(
    loss: Loss,
    data: Any,
    target: str | Sequence[str] | None,
    drop: Sequence[str],
    groups: Any = None,
    sample_weight: Any = None,
) -> Dataset:
    """A regression whose loss has no range has no certificate, so nothing need be kept from its prior."""
    dataset = read(
        data, target=target, drop=drop, task=data_task(loss), groups=groups, sample_weight=sample_weight
    )
    return (
        replace(dataset, certifiable=False)
        if dataset.classes is None and loss.value_range is None
        else dataset
    )


def split_for(model: ModelSpec, dataset: Dataset, reserve: int | None, split_seed: int) -> Prepared:
    """The encoded rows, with those that the model's prior may see set aside."""
    return model.prepared(dataset, reserve, check_count("split_seed", split_seed, 0))


def _baseline(rows: Rows) -> float:
    return float(1 - np.bincount(rows.y, rows.shares).max() / rows.examples)


def make_problem(model: ModelSpec, loss: Loss, data: Prepared, seed: int, delta: float = DELTA) -> Problem:
    """Fit the prior on the rows set aside for it."""
    loss = settle_task(loss, data.schema.classes)
    predictor = model.fit(data, loss)
    built_in = predictor.users_code is None
    if built_in:
        predictor = hosts.first_hosts_copy(predictor)
    if built_in and has_users_code(loss):  # A user's model has checked the loss on its own scores.
        from gibbspost.models.user.functions import check_loss_on_plain_scores

        check_loss_on_plain_scores(loss, data.y, score_count(data, loss))
    baseline = None if data.schema.classes is None else _baseline(data.rows)
    terms = Terms.of_data(data, seed=check_count("seed", seed, 0)).under(predictor.conditions(data.X))
    certified = data.split.certified_rows
    if loss.kind.ranks:
        if not predictor.has_fixed_draws:
            raise ValueError(
                "the auc loss compares two rows' scores under one draw, and an exact kernel's draw does not "
                "fix its scores on new rows. Use random Fourier features: Kernel(features=512)"
            )
        kept, terms = paired(data.certified_rows, terms)
        certified = certified[kept]
    own_regression = data.schema.classes is None and has_users_code(loss)
    setup = Setup(
        predictor,
        loss,
        data.schema,
        terms,
        model.describe(),
        data.rows.examples,
        delta,
        baseline,
        predictor.notes,
        quantiles=None if built_in else rough_quantiles(data.X[:, : len(data.schema.names)]),
        target_quantiles=rough_quantiles(data.y.reshape(len(data.y), -1)) if own_regression else None,
        rows=None if data.groups is None else len(data.y),
        weight=None if data.weights is None else float(data.rows.energy_weights.sum()),
        set_aside=data.rows.examples - data.certified_examples,
    )
    return Problem(setup, Training(data.X, data.y, certified, data.weights, data.groups))
