"""`certify`: fit a short list of priors, sample the most promising, and pay for the whole list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gibbspost._support.checks import check_delta, check_option
from gibbspost.api.candidates import Forecast, candidates, estimate_bound
from gibbspost.api.options import FilePath, make_run, verb
from gibbspost.api.problem import Problem, make_problem, read_for, split_for
from gibbspost.api.sample import sample_problem
from gibbspost.certificates.gibbs import GIBBS_METHODS
from gibbspost.certificates.terms import Choice
from gibbspost.data import Prepared
from gibbspost.migrations.candidates import resumed_candidates, resumed_method
from gibbspost.migrations.checkpoints import resumed_data
from gibbspost.models.base import ModelSpec
from gibbspost.models.losses.loss import Loss, check_loss, settle_task
from gibbspost.models.priors.blended_prior import Candidate
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.options import Run
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.seeds import Stage

LEAKY_LIST = "With reserve=0, some candidates' preprocessing was fitted on the certified rows."


@verb
def certify(
    data: Any,
    *,
    delta: float = 0.05,
    method: str = "catoni",
    loss: str | Loss = "zero_one",
    target: str | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
    reserve: int | None = None,
    split_seed: int = 0,
    seed: int = 0,
    progress: bool | None = None,
    sampler: str = "auto",
    chains: int = 4,
    draws: int = 1000,
    particles: int | None = None,
    moves: int | None = None,
    checkpoint: FilePath | None = None,
) -> Posterior:
    """The Gibbs classifier with the tightest certificate that a short list of priors promises.

    The prior is learned on some of the rows: its mean blends kernel ridge regression and trees, tuned on
    those rows at no cost. The other rows are certified. The list, which depends on the data's shape alone,
    holds one or two such splits and a plain linear model. Each entry keeps its share of `delta`, whether or
    not it is sampled; `certificate().ledger` names them all.

    Args:
        delta: The chance that the bound fails. It is what `delta=None` means on the result.
        method: The theorem to aim at, and what `method=None` means on the result. `"catoni"` is usually the
            tightest, since the prior's rows give its constant. Choose it before you see any bound.
        loss: `"zero_one"` or a `Loss.costs`. The prior's mean then names the class of least expected cost.

    The other options are `sample`'s. With `reserve=0` the certificate is only an estimate.

    Returns:
        The winner's `Posterior`, whose certificates pay for the whole list.

    Raises:
        ValueError: If the target is not classes, the loss is not one of those above, or no candidate can
            serve the data.

    Examples:
        >>> gp.certify((X, y), draws=10).certificate().method
        'catoni'
    """
    delta = check_delta(delta)
    method = check_option("method", method, GIBBS_METHODS)
    loss = check_loss(loss)
    if not loss.kind.reads_labels:
        raise ValueError(f'certify takes loss="zero_one" or a Loss.costs; for {loss}, use sample')
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    if dataset.classes is None:
        raise ValueError("certify is for classification; for regression, use sample with a bounded loss")
    call = ("certify", dataset.fingerprint, delta, reserve, split_seed, method, loss)
    run = make_run(call, seed, progress, sampler, chains, draws, particles, moves, checkpoint)
    dataset = resumed_data(dataset, run, split_seed)
    method = resumed_method(run, method)
    split = partial(split_for, dataset=dataset, reserve=reserve, split_seed=split_seed)
    listed = resumed_candidates(
        run, candidates(dataset.examples, dataset.table.shape[1], method), dataset, split
    )
    search = _Search(listed, split, settle_task(loss, dataset.classes), reserve == 0, delta, method, run)
    saved = run.checkpoint.get("winner") or hosts.from_first(search.screen())
    run.checkpoint.put("winner", saved.copy)
    index = int(saved["index"])
    problem = search.problem(index)
    # A forecast is good only near the prior, so under a plain prior the pilot chooses.
    lam = float(saved["lam"]) if search.listed[index].certified_only else None
    note = f"Chosen from {len(search.listed)} candidates, each of which keeps its share of delta."
    setup = replace(problem.setup, notes=(*problem.setup.notes, note, *saved["notes"].tolist()))
    own = replace(run, seed=run.seed.child(Stage.MODEL, index))
    return sample_problem(replace(problem, setup=setup), lam, own)


@dataclass(frozen=True)
class _Search:
    """The candidates on one data set. Whatever picks the winner, the union bound over the list covers it."""

    listed: list[Candidate]
    split: Callable[[ModelSpec], Prepared]
    loss: Loss
    leaks: bool
    delta: float
    method: str
    run: Run
    _problems: dict[int, Problem] = field(default_factory=dict)

    def problem(self, index: int) -> Problem:
        if index not in self._problems:
            model, name, share, certified_only = self.listed[index]
            problem = make_problem(model, self.loss, self.split(model), self.run.seed.entropy, self.delta)
            if certified_only:
                problem = problem.without_prior_rows()
            others = {
                f"screened out: {other.name}": other.share for other in self.listed if other.name != name
            }
            terms = replace(problem.setup.terms, method=self.method).paying(Choice(name, share, others))
            if self.leaks and not terms.faults:
                terms = terms.failing(LEAKY_LIST)
            self._problems[index] = replace(problem, setup=replace(problem.setup, terms=terms))
        return self._problems[index]

    def screen(self) -> dict[str, np.ndarray]:
        """The winner's `index` and `lam`, and `notes` on the candidates that this data cannot serve."""
        forecasts = dict[int, Forecast]()
        errors = dict[str, ValueError]()
        with self.run.progress.stage("learning the priors", len(self.listed)):
            for index, candidate in enumerate(self.listed):
                try:
                    forecasts[index] = estimate_bound(
                        self.problem(index), self.run.seed.rng(Stage.SCREEN, index)
                    )
                except ValueError as error:
                    errors[candidate.name] = error
                self.run.progress.advance()
        if not forecasts:
            raise next(iter(errors.values()))
        winner = min(forecasts, key=lambda index: forecasts[index].bound)
        notes = np.array([f"Not tried: {name}, because {error}" for name, error in errors.items()], dtype=str)
        return {"index": np.asarray(winner), "lam": np.asarray(forecasts[winner].lam), "notes": notes}
