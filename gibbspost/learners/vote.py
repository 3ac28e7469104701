"""What MinCq, KLVote and PBSC share: a weighted vote of finitely many voters and their negatives."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from gibbspost import bounds
from gibbspost.certificates.moments import Moments, compressed_moments, fixed_moments
from gibbspost.certificates.terms import Terms
from gibbspost.certificates.vote import kl_free_bound, margin_loss_bound, standard_bounds
from gibbspost.data import Dataset, Prepared
from gibbspost.learners.base import Learner
from gibbspost.learners.voter_sets import VoterModel, fit_voters

COMPRESSED = (
    "The voters are built from training rows, so this is a sample-compression bound: the prior is on row "
    "positions, and no voter is scored on its own row."
)
COMPRESSED_GROUPS = (
    "The voters are built from training rows, so this is a sample-compression bound: the prior picks a "
    "group's position and then one of its rows, and no voter is scored on its own group."
)


@dataclass(frozen=True)
class Program:
    """A learner's checked options.

    Attributes:
        solve: From y h(x), rows × voters, and the rows' weights, to each voter's signed weight and its mass
            Q(h) + Q(-h). The mass is `None` for a quasi-uniform posterior, which gives every voter 1/n.
        margin_loss: The name and scale of the loss that it minimises, if any.
    """

    model: VoterModel
    solve: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | None]]
    margin_loss: tuple[str, float] | None = None


class WeightedVote(Learner):
    """The sign of Σ w_j h_j(x), with w_j = Q(h_j) - Q(-h_j) and a uniform prior on the 2n signed voters."""

    _certifies = "vote"
    _constant_voter: ClassVar[bool] = False

    @abstractmethod
    def _program(self) -> Program:
        """Check the options."""

    def _fit(self, dataset: Dataset) -> Prepared:
        program = self._program()
        data = self._prepare(dataset, program.model)
        self._voters = fit_voters(program.model, data, constant=self._constant_voter)
        margins = self._voters.votes(data.X) * data.rows.signs[:, None]
        self.coef_, mass = program.solve(margins, data.rows.energy_weights)
        self._certify(data, margins[data.split.certified_rows], mass, program.margin_loss)
        self._terms = self._terms.under(self._voters.conditions(data.X))
        return data

    def _certify(
        self, data: Prepared, margins: np.ndarray, mass: np.ndarray | None, loss: tuple[str, float] | None
    ) -> None:
        """Set what the certificates need, from the certified rows' `margins`."""
        voters = self._voters
        n = len(self.coef_)
        own_rows = voters.own_rows(data.split.certified_rows)
        rows = data.certified_rows
        uniform = own_rows is None or data.groups is None
        # A prior may name a group's position and then one of its rows, but cannot know the groups' sizes.
        prior = np.ones(n) if uniform else np.concatenate([data.rows.shares, np.ones(n - len(data.y))])

        def measure(weights: np.ndarray, mass: np.ndarray) -> Moments:
            if own_rows is None:
                return fixed_moments((1 - margins @ weights) / 2, rows)
            return compressed_moments(margins, own_rows, weights, mass, rows)

        # An l2 penalty can leave the box of the quasi-uniform posteriors. Shrinking keeps the vote.
        self._shrinkage = 1 / max(n * np.abs(self.coef_).max(), 1.0) if mass is None else 1.0
        weights = self._shrinkage * self.coef_
        masses = np.full(n, 1 / n) if mass is None else mass
        own = measure(weights, masses)
        aligned = mass is None and uniform
        self.kl_ = bounds.quasi_uniform_kl(weights) if aligned else _divergence(weights, masses, prior)
        self.risk_ = own.risk
        self._terms = replace(Terms.of_data(data), m=own.m)
        if own_rows is not None:
            self._terms = self._terms.assuming(COMPRESSED if uniform else COMPRESSED_GROUPS)

        # Mass that a voter shares with its negative cancels in the vote but adds to the Gibbs risk. The
        # posterior without it has the same vote and a KL of at most ln 2n, so these bounds use that one.
        if weights.any():
            pure = weights / np.abs(weights).sum()
            kl = _divergence(pure, np.abs(pure), prior)
            self._theorems = standard_bounds(measure(pure, np.abs(pure)), kl)
        else:
            self._theorems = standard_bounds(own, self.kl_)

        if loss is None:
            if own_rows is None and mass is None:
                self._theorems["kl_free"] = kl_free_bound(own)
            return
        name, scale = loss
        if own_rows is None:
            scaled = margins @ weights / scale
            value = float(rows.mean((1 - scaled) ** 2 if name == "quadratic" else np.exp(-scaled)))
        elif name == "quadratic":
            value = max(1 - 2 * own.first / scale + own.second / scale / scale, 0.0)
        else:  # The exponential loss draws any number of voters, so no fixed number of rows can be left out.
            return
        self._theorems["margin_loss"] = margin_loss_bound(own, self.kl_, value, name, scale)

    def _score_block(self, X: np.ndarray) -> np.ndarray:
        return self._voters.votes(X) @ self.coef_

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        return np.clip((1 + self._shrinkage * scores) / 2, 0, 1)


def _divergence(weights: np.ndarray, mass: np.ndarray, prior: np.ndarray) -> float:
    """The KL from the prior that is proportional to `prior`, and equal on a voter and its negative."""
    posterior = np.maximum(np.concatenate([mass + weights, mass - weights]) / 2, 0)
    return max(float(xlogy(posterior, posterior * (2 * prior.sum() / np.tile(prior, 2))).sum()), 0.0)
