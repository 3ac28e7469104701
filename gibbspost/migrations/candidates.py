"""What `certify` chose among in formats 1 and 2. A checkpoint names only the winner's place."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gibbspost.data import Dataset, Prepared
from gibbspost.migrations.checkpoints import ORIGIN
from gibbspost.migrations.ridge import fit_on_rows
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.kernel import Kernel, fit_kernel
from gibbspost.models.families.linear import Linear
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.priors.blended_prior import BlendedPrior, Candidate
from gibbspost.models.priors.learned_prior import LearnedPrior
from gibbspost.sampling.options import Run

Splitter = Callable[[ModelSpec], Prepared]


def resumed_method(run: Run, method: str) -> str:
    """The default was Seeger's bound, so a call that names no method may have aimed at that."""
    origin = run.checkpoint.get(ORIGIN)
    return "seeger" if origin is not None and origin["by_default"] else method


def resumed_candidates(
    run: Run, listed: list[Candidate], dataset: Dataset, split: Splitter
) -> list[Candidate]:
    """The list that the run's checkpoint was begun with. `listed` is today's."""
    winner = run.checkpoint.get("winner")
    if run.checkpoint.get(ORIGIN) is None or winner is None:
        return listed
    if "lam" not in winner:
        return _first_candidates(dataset, int(winner["index"]), split)
    return [
        each._replace(model=replace(each.model, fit_ridge=fit_on_rows))
        if isinstance(each.model, BlendedPrior)
        else each
        for each in listed
    ]


def _first_candidates(dataset: Dataset, winner: int, split: Splitter) -> list[Candidate]:
    """Those of format 1."""
    models = _models(dataset.m, dataset.table.shape[1], len(np.asarray(dataset.classes)))
    listed = [Candidate(model, model.describe(), 1 / len(models)) for model in models]
    if dataset.m <= 20_000 and len(models) > 3:
        sharper = listed[-1]._replace(name=f"{listed[-1].name} at 3 × the default gamma")
        if winner == len(listed) - 1:
            gamma = 3 * fit_kernel(Kernel(), split(sharper.model).prior_rows.X).gamma
            sharper = sharper._replace(model=LearnedPrior(Kernel(gamma=float(f"{gamma:.3g}"))))
        listed[-1] = sharper
    return listed


def _models(m: int, columns: int, classes: int) -> list[ModelSpec]:
    if not columns:
        return [Linear()]
    width = 26_000_000 // m
    cuts = min(10, (width if m <= 2000 and classes == 2 else min(width, 1000 // (classes - 1))) // columns)
    plain: list[FeatureModel] = [Linear(), *([Stumps(cuts)] if cuts >= 2 else [])]
    if classes > 2:
        return [*plain, Linear(standardize=False)]
    if m > 20_000:
        plain.append(Kernel(features=min(512, max(width, 32))))
        return [Linear(), *(LearnedPrior(base, round(min(0.2, 20_000 / m), 4)) for base in plain)]
    plain.append(Kernel())
    learned = [
        LearnedPrior(base, share) for base in (*plain, Kernel(standardize=False)) for share in (0.2, 0.5)
    ]
    return [*plain, *learned, LearnedPrior(Kernel())]
