"""The groups of an ArviZ tree that need the training data: the observations, and each draw's densities."""

from typing import Any

import numpy as np

from gibbspost._support.limits import require_memory
from gibbspost.data import Rows
from gibbspost.models.base import Draws
from gibbspost.models.scoring.ensemble import expected_losses
from gibbspost.records.parameters import by_chain, pooled
from gibbspost.records.posterior import PosteriorRecord


def of_function(post: PosteriorRecord) -> tuple[dict[str, Draws], Draws]:
    """(the groups of draws, the observed data). A site with masked entries becomes the list of the others."""
    predictor: Any = post.setup.predictor
    _require_room(post, post.m)
    draws = pooled(post.draws)
    observed, masks = predictor.observed()
    replicated = predictor.predictive(draws, predictor.arguments, np.random.default_rng(0))

    def unmasked(sites: Draws, *leading: slice) -> Draws:
        return {k: v if masks[k].all() else v[*leading, masks[k]] for k, v in sites.items() if k in masks}

    log_likelihoods = unmasked(predictor.log_likelihoods(draws), slice(None))
    groups = {
        "log_likelihood": {name: post.lam * values for name, values in log_likelihoods.items()},
        "posterior_predictive": unmasked(replicated, slice(None)),
        "log_prior": predictor.log_priors(draws),
    }
    return _by_chain(post, groups), unmasked(observed)


def of_loss(post: PosteriorRecord, rows: Rows) -> tuple[dict[str, Draws], Draws]:
    """The same for the rows of the energy. Where they have groups, each group is one observation."""
    setup = post.setup
    if setup.loss.kind.ranks:
        raise ValueError(
            "auc is a loss of pairs, so no row has a log likelihood; call to_arviz() without data"
        )
    _require_room(post, len(rows.y))
    view = setup.predictor.at(rows.X)
    chains = ({name: values[c] for name, values in post.draws.items()} for c in range(len(post.chain_log_z)))
    losses = np.concatenate([expected_losses(setup.loss, view, chain, rows.y)[0] for chain in chains])
    terms = -post.lam * np.where(rows.energy_weights > 0, losses, 0) * rows.energy_weights
    name = "y"
    if rows.groups is not None:
        order = np.argsort(rows.groups, kind="stable")
        terms = np.add.reduceat(terms[:, order], np.unique(rows.groups[order], return_index=True)[1], axis=1)
        name = "group"
    groups = {"log_likelihood": {name: terms}, "log_prior": setup.predictor.log_priors(pooled(post.draws))}
    return _by_chain(post, groups), {"y": rows.y}


def _by_chain(post: PosteriorRecord, groups: dict[str, Draws]) -> dict[str, Draws]:
    return {name: by_chain(group, len(post.chain_log_z)) for name, group in groups.items() if group}


def _require_room(post: PosteriorRecord, observations: int) -> None:
    draws = post.sampling.statistics["risk"].size
    what = f"a log likelihood of {draws:,} draws and {observations:,} observations"
    require_memory(4 * 8 * draws * observations, what, "sample fewer draws")
