"""The record of a mixture of models, with its global bound and two local ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from gibbspost import bounds
from gibbspost._support.checks import check_delta, check_option
from gibbspost.certificates.certificate import Caution, Certificate
from gibbspost.certificates.evidence import Evidence, checking_khat, mixed_evidence, value_range
from gibbspost.certificates.gibbs import GIBBS_METHODS, certify_evidence
from gibbspost.certificates.local import SAMPLED, issue_local
from gibbspost.certificates.questions import is_sampled, narrowed
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.certificates.vote import VOTE_METHODS
from gibbspost.models.losses.loss import Loss
from gibbspost.records.posterior import Part, PosteriorRecord
from gibbspost.records.setup import Setup
from gibbspost.sampling.seeds import Seed, Stage

LOCAL_METHODS = ("partially_local", "two_step")
# The values of xi_mod. They are few, since each takes a share of delta.
TWO_STEP_STRENGTHS = (0.02, 0.05, 0.1)
_NO_SHARE = "This model has a prior weight of 0, so no share of delta was kept for it."
_WITHOUT_KERNELS = (
    "Exact kernels have no deterministic draw, so it was picked among the other models. "
    "Kernel(features=512) would take part."
)
_RESERVE = (
    "The two-step bound needs log Z on the certified rows alone, and here the energy has reserve rows too."
)


@dataclass(frozen=True, eq=False, repr=False)
class SelectionRecord:
    """What `Selection` shows. Its docstring describes the fields that users see."""

    weights: np.ndarray
    posteriors: tuple[PosteriorRecord, ...]
    lam: float
    beta: float
    prior_weights: np.ndarray
    log_z: np.ndarray  # at lam, beta, gamma and zeta (4 × models), as the local theorems see it
    global_terms: Terms
    local_terms: Terms
    picked: int | None = None  # The model whose own picked draw is the mixture's.

    @property
    def setup(self) -> Setup:
        """The first model's. All have the same rows, loss and delta."""
        return self.posteriors[0].setup

    @property
    def parts(self) -> list[Part]:
        pairs = zip(self.weights, self.posteriors, strict=True)
        return [post.parts[0]._replace(weight=float(weight)) for weight, post in pairs if weight > 0]

    @property
    def evidence(self) -> Evidence:
        parts = [post.safe_evidence for post in self.posteriors]
        return mixed_evidence(parts, self.weights, self.prior_weights)

    @property
    def has_pick(self) -> bool:
        return self.picked is not None

    @property
    def picked_part(self) -> Part:
        # Without a pick, the heaviest model says why it has none.
        return self.posteriors[int(self.weights.argmax()) if self.picked is None else self.picked].picked_part

    def with_faults_of_models(self) -> "SelectionRecord":
        """With what a later check found in any model."""
        found = [post.setup.terms for post in self.posteriors if post.setup.terms.faults != (_NO_SHARE,)]
        return replace(
            self,
            global_terms=reduce(Terms.with_faults_of, found, self.global_terms),
            local_terms=reduce(Terms.with_faults_of, found, self.local_terms),
        )

    def _about_pick(self, terms: Terms, loss: Any, given: Any) -> tuple[Evidence, Terms, Loss]:
        """A model that is picked with the chance p adds ln(p / its prior weight) to its draw's Khat."""
        if (index := self.picked) is None:
            return self.posteriors[int(self.weights.argmax())].about_pick(terms, loss, given)
        chance = pick_chances(self.posteriors, self.weights)[index]
        if not all(post.has_pick for post in self.posteriors):
            terms = terms.assuming(Caution(_WITHOUT_KERNELS))
        terms = replace(terms, provenance={**terms.provenance, "model_index": index})
        extra = float(np.log(chance / self.prior_weights[index]))
        return self.posteriors[index].about_pick(terms, loss, given, extra)

    def about(self, of: str, loss: Any, given: Any) -> tuple[Evidence, Terms, Loss]:
        """The evidence, terms and loss that a global theorem gets for this question."""
        terms = checking_khat(self.global_terms, np.min([post.safe_evidence.kl for post in self.posteriors]))
        if of == "draw":
            return self._about_pick(terms, loss, given)
        return narrowed(self.evidence, terms, self.setup.loss, self.setup.schema.classes, loss, given)

    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        of: str = "gibbs",
        loss: Any = None,
        given: Any = None,
    ) -> Certificate:
        setup = self.setup
        evidence = self.evidence
        delta = check_delta(setup.delta if delta is None else delta)
        if method is not None:
            check_option("method", method, GIBBS_METHODS + VOTE_METHODS + LOCAL_METHODS)
        if method not in LOCAL_METHODS:
            return certify_evidence(*self.about(of, loss, given), delta, method=method, c=None, of=of)
        if given is not None or not is_sampled(loss, setup.loss, setup.schema.classes):
            raise ValueError(
                "a local bound needs log Z of the very loss and rows that it bounds, so loss= and given= "
                'need a global method, such as "seeger"'
            )
        check_option("of, for a local bound,", of, ("gibbs",))
        setup.require_local()
        terms = self.local_terms
        low, high = value_range(setup.loss, evidence.nans)
        if not all(post.sampling.exact for post in self.posteriors):
            terms = terms.failing(SAMPLED)
        at_lam, at_beta, at_gamma, at_zeta = self.log_z
        mixture = (self.weights, self.prior_weights, at_lam, at_beta)
        lam = self.lam * (high - low)
        beta = self.beta * (high - low)
        details = {"lam": self.lam, "beta": self.beta}
        if method == "partially_local":
            bound = bounds.partially_local(*mixture, terms.m, lam, beta, terms.share(delta))
        else:
            terms = terms.paying(
                Choice.among(len(TWO_STEP_STRENGTHS), "xi_mod from a grid", "values of xi_mod")
            )
            terms = terms.failing(_RESERVE) if terms.m < setup.m else terms
            bound, details["xi_mod"] = min(
                (bounds.two_step(*mixture, at_gamma, at_zeta, terms.m, lam, beta, terms.share(delta), xi), xi)
                for xi in TWO_STEP_STRENGTHS
            )
        details |= {"risk": evidence.risk, "kl": evidence.kl, "delta": delta}
        return issue_local(terms, setup.loss, evidence.clipped, bound, method=method, **details)


def pick_chances(posteriors: Sequence[PosteriorRecord], weights: np.ndarray) -> np.ndarray:
    """The mixture's weights, among the models that have a deterministic draw."""
    kept = weights * [post.has_pick for post in posteriors]
    return kept / (kept.sum() or 1)


def pick_model(posteriors: Sequence[PosteriorRecord], weights: np.ndarray, seed: Seed) -> int | None:
    chances = pick_chances(posteriors, weights)
    return int(seed.rng(Stage.ONE_DRAW).choice(len(chances), p=chances)) if chances.any() else None


def paying_for_model(post: PosteriorRecord, terms: Terms, prior_weight: float) -> PosteriorRecord:
    """One candidate's posterior, whose own certificate then holds even if it is picked for its result."""
    others = {"the other models": 1 - prior_weight} if prior_weight < 1 else {}
    if prior_weight > 0:
        terms = terms.paying(Choice("this model", prior_weight, others))
    else:
        terms = terms.failing(_NO_SHARE)
    return replace(post, setup=replace(post.setup, terms=terms))
