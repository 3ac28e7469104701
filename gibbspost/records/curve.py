"""A temperature path as Catoni's local theorems see it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbspost import bounds
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import value_range
from gibbspost.certificates.local import SAMPLED, issue_local
from gibbspost.certificates.terms import Terms
from gibbspost.records.diagnostics import pooled_log_z
from gibbspost.records.path import Path
from gibbspost.records.setup import Setup


class LocalReading(NamedTuple):
    """The inputs of a local bound on the certified rows, for the loss scaled to [0, 1]."""

    log_z_lam: float
    log_z_beta: float
    risk: float
    kl: float  # from the localised prior


@dataclass(frozen=True)
class Curve:
    path: Path
    setup: Setup

    @property
    def span(self) -> float:
        low, high = value_range(self.setup.loss, self.path.nans)
        return high - low

    def log_z(self, *lams: float) -> np.ndarray:
        """For the loss shifted to start at 0."""
        at = np.array(lams)
        return self.path.pooled_log_z(at) + at * self.setup.mass * value_range(self.setup.loss)[0]

    def read(self, lam: float, beta: float) -> LocalReading:
        """The reserve rows stay in the energy. At `beta` they count as part of the prior, which they may be.

        Then m G = ln Z(beta) - ln Z(lam) - (lam - beta) × the reserve's energy under Q_lam.
        """
        low = value_range(self.setup.loss)[0]
        m = self.setup.terms.m
        reading = self.path.read(np.array([lam, beta]))
        log_z = pooled_log_z(reading.log_z)[0] + np.array([lam, beta]) * self.setup.mass * low
        energy = float(reading.energy[:, 0].mean()) - self.setup.mass * low
        risk = float(reading.certified_risk[:, 0].mean())
        reserve = max(energy - m * (risk - low), 0.0) if m < self.setup.m else 0.0
        kl = max(log_z[1] - log_z[0] - (lam - beta) * energy, 0.0)
        at_lam = min(log_z[0] + (lam - beta) * reserve, log_z[1])
        return LocalReading(float(at_lam), float(log_z[1]), risk, float(kl))

    def for_selection(self, lam: float, beta: float) -> list[float]:
        """log Z at lam, beta, gamma and zeta, as the bounds on a mixture of models need it."""
        gamma, zeta = np.array(bounds.two_step_temperatures(lam * self.span, beta * self.span)) / self.span
        return [*self.read(lam, beta)[:2], *self.log_z(gamma, zeta)]

    def certificate(
        self, lam: float, beta: float, terms: Terms, delta: float, eta: float | None = None
    ) -> Certificate:
        """The local bound at this pair, which `terms` must pay for."""
        self.setup.require_local()
        seen = self.read(lam, beta)
        span = self.span
        terms = terms if self.path.exact else terms.failing(SAMPLED)
        terms = terms.assuming(
            f"The predictor is the posterior at lam = {lam!r}, whatever the sweep's lams. Get it with "
            "posterior(lam), or with sample for a lam of your own."
        )
        scaled = (lam * span, beta * span, terms.share(delta))
        bound = bounds.local(seen.log_z_lam, seen.log_z_beta, terms.m, *scaled, eta=eta and eta * span)
        details = {"delta": delta, "method": "local", "lam": lam, "beta": beta, **seen._asdict()}
        details |= {} if eta is None else {"eta": float(eta)}
        return issue_local(terms, self.setup.loss, self.path.clipped, bound, **details)
