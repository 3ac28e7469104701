"""The record of a run at one temperature, and what follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import Evidence
from gibbspost.certificates.gibbs import certify_evidence
from gibbspost.certificates.questions import NOT_RECORDED, is_sampled, narrowed
from gibbspost.certificates.terms import Terms
from gibbspost.models.base import Draws
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scoring.ensemble import Ensemble
from gibbspost.records.diagnostics import SUMMED, Diagnostics, diagnose_draws, pooled_log_z
from gibbspost.records.pick import NO_FIXED_DRAW, PICKED_BLIND, Pick, draws_loss, one_draw
from gibbspost.records.setup import Setup
from gibbspost.sampling.precision import lost_in_rounding


@dataclass(frozen=True)
class Sampling:
    """How the draws were made.

    Attributes:
        sampler: The sampler's saved name, or `"exact"` for a finite class.
        statistics: chains × draws: `risk`, and what the sampler reports.
        mixing_lam: A lam at which the pilot's particles moved freely.
        exact_weights: For a finite class, the posterior itself.
        divergences: How many transitions diverged. They are not counted under a steered force.
        missed: The weight of the annealed particles that lie where no draw does.
        log_z_variance: The variance of one chain's log Zhat, from its particles' ancestry. NaN if unknown.
        route: One sentence on how the chains started and moved, and why.
        walkers: How many walkers' draws lie end to end in each chain.
        doubt: Why the pilot expected log Z to be wrong, if it did.
    """

    sampler: str
    statistics: dict[str, np.ndarray]
    thinning: int = 1
    scale_free: bool = False
    mixing_lam: float = 0.0
    exact_weights: np.ndarray | None = None
    divergences: int = 0
    missed: float = 0.0
    log_z_variance: float = np.nan
    route: str = ""
    walkers: int = 1
    doubt: str = ""

    @property
    def exact(self) -> bool:
        return self.exact_weights is not None


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` reached. The arrays follow the rows of `summary`, and are None if not recorded.

    Attributes:
        failure: Why the search did not converge. It is empty if it did.
        chosen: Which parameters set lam. `coverage` is the mean of their `own_coverage`.
        calibrated: Which intervals cover at about `level`.
    """

    level: float
    coverage: float
    bootstraps: int
    failure: str = ""
    own_coverage: np.ndarray | None = None
    chosen: np.ndarray | None = None
    calibrated: np.ndarray | None = None


class Part(NamedTuple):
    """One component of the mixture that predicts."""

    weight: float
    setup: Setup
    ensemble: Ensemble


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorRecord:
    """What `Posterior` shows. Its docstring describes the fields that users see."""

    lam: float
    draws: Draws
    risk: float
    chain_log_z: np.ndarray
    setup: Setup
    sampling: Sampling
    evidence: Evidence
    calibration: Calibration | None = None
    pick: Pick | None = None
    diagnosed: Diagnostics | None = None  # A file keeps them in place of the rows' span, which they need.

    def __post_init__(self) -> None:
        for values in self.draws.values():
            values.flags.writeable = False  # The certificate is for these draws and no others.

    @property
    def m(self) -> int:
        return self.setup.m

    @property
    def log_z(self) -> float:
        return float(pooled_log_z(self.chain_log_z)[0])

    @property
    def log_z_se(self) -> float:
        """A few chains can agree by luck, so it is the larger of what their spread and ancestry give."""
        if self.sampling.exact:
            return 0.0
        spread = float(pooled_log_z(self.chain_log_z)[1])
        ancestry = self.sampling.log_z_variance / len(self.chain_log_z)
        return float(np.sqrt(ancestry)) if ancestry > spread**2 else spread

    @property
    def kl(self) -> float:
        return max(-self.log_z - (self.lam and self.lam * self.setup.mass * self.risk), 0.0)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        if self.diagnosed is not None:
            return self.diagnosed
        sampling = self.sampling
        predictor = self.setup.predictor
        risks = sampling.statistics["risk"]
        if sampling.exact:
            return Diagnostics(1.0, float(risks.size), (), route=SUMMED)
        parameters = np.concatenate(
            [values.reshape(*risks.shape, -1) for values in predictor.sampled_sites(self.draws).values()],
            axis=2,
        )
        parameters = predictor.sampled_part(parameters)
        remedy = "more draws"
        if 0 < sampling.mixing_lam < 0.9 * self.lam:
            # Other models can have separate modes, such as a network's symmetries, that the pilot cannot see.
            outlook = "which should mix" if predictor.is_linear else "where moves are easier"
            remedy = f"lam={sampling.mixing_lam:.2g}, {outlook}, or more draws"
        return diagnose_draws(
            parameters,
            risks,
            sampling.statistics["acceptance"],
            scale_free=sampling.scale_free,
            remedy=remedy,
            nans=self.evidence.nans,
            divergences=sampling.divergences,
            route=sampling.route,
            walkers=sampling.walkers,
            missed=sampling.missed,
            log_z_se=self.log_z_se,
            doubt=sampling.doubt,
        )

    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        c: float | None = None,
        of: str = "gibbs",
        loss: Any = None,
        given: Any = None,
    ) -> Certificate:
        delta = self.setup.delta if delta is None else delta
        return certify_evidence(*self.about(of, loss, given), delta, method=method, c=c, of=of)

    def about(self, of: str, loss: Any, given: Any) -> tuple[Evidence, Terms, Loss]:
        """The evidence, terms and loss that a global theorem gets for this question."""
        setup = self.setup
        if of == "draw":
            return self.about_pick(setup.terms, loss, given)
        return narrowed(self.safe_evidence, setup.terms, setup.loss, self.classes, loss, given)

    @property
    def safe_evidence(self) -> Evidence:
        """With Khat raised by what rounding may have taken from it."""
        return replace(self.evidence, kl=self.evidence.kl + self._rounding)

    @property
    def _rounding(self) -> float:
        """An exact sum's KL comes from its normalised weights, in which nothing cancels."""
        return 0.0 if self.sampling.exact else lost_in_rounding(self.chain_log_z)

    def about_pick(
        self, terms: Terms, loss: Any, given: Any, extra_kl: float = 0.0
    ) -> tuple[Evidence, Terms, Loss]:
        """The evidence, terms and loss that bound the picked draw."""
        pick = self._checked_pick
        sampled = self.setup.loss
        for choice in pick.choices:
            terms = terms.without(choice).paying(choice)
        terms = replace(terms, provenance={**terms.provenance, "draw": list(pick.place)}).assuming(
            PICKED_BLIND
        )
        evidence = replace(pick.evidence, kl=pick.evidence.kl + extra_kl + self._rounding)
        loss = None if is_sampled(loss, sampled, self.classes) else loss
        return narrowed(evidence, terms, draws_loss(sampled), self.classes, loss, given)

    @property
    def classes(self) -> np.ndarray | None:
        return self.setup.schema.classes

    @property
    def has_pick(self) -> bool:
        return self.pick is not None

    @property
    def _checked_pick(self) -> Pick:
        if self.pick is None:
            fixed = self.setup.predictor.has_fixed_draws
            raise ValueError(NOT_RECORDED.format('predict_draw or of="draw"') if fixed else NO_FIXED_DRAW)
        return self.pick

    @property
    def picked_part(self) -> Part:
        return Part(1.0, self.setup, one_draw(self.setup, self.draws, self._checked_pick.place))

    @property
    def parts(self) -> list[Part]:
        setup = self.setup
        exact = self.sampling.exact_weights
        ensemble = drawn_ensemble(setup, self.draws) if exact is None else finite_ensemble(setup, exact)
        return [Part(1.0, setup, ensemble)]


@dataclass(frozen=True, eq=False, repr=False)
class ParticlesRecord:
    """A sweep's weighted particles at `lam`."""

    lam: float
    setup: Setup
    ensemble: Ensemble

    @property
    def parts(self) -> list[Part]:
        return [Part(1.0, self.setup, self.ensemble)]

    @property
    def has_pick(self) -> bool:
        return False

    @property
    def picked_part(self) -> Part:
        raise ValueError("a sweep's particles have no picked draw; use the sweep's posterior(lam)")


def drawn_ensemble(setup: Setup, draws: Draws) -> Ensemble:
    chains, count = next(iter(draws.values())).shape[:2]
    return Ensemble(setup.predictor, setup.loss, draws, np.full((chains, count), 1 / count))


def finite_ensemble(setup: Setup, weights: np.ndarray) -> Ensemble:
    return Ensemble(setup.predictor, setup.loss, {"voter": np.arange(len(weights))[None]}, weights[None])
