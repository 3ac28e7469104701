"""The record of a sweep, and the curves, bounds and checks that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gibbspost._support.checks import check_delta, check_number
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import Evidence
from gibbspost.certificates.gibbs import certify_evidence, in_unit_range
from gibbspost.certificates.local import local_grid
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.records.curve import Curve
from gibbspost.records.diagnostics import (
    MAX_LOG_Z_SPREAD,
    ONE_CHAIN,
    SUMMED,
    Diagnostics,
    nan_problem,
    pooled_log_z,
    standard_error,
)
from gibbspost.records.path import Path, Reading
from gibbspost.records.setup import NEEDS_ROWS, Setup, Training
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.precision import lost_in_rounding
from gibbspost.sampling.seeds import Seed

Formula = Callable[[float, float, int, float], float]  # (risk, kl, m, delta)

# Below this relative ESS a few particles carry a rung's whole estimate.
_MIN_RELATIVE_ESS = 0.2
# Estimates of log Z that differ by more than both of these do not agree, however wide their error bars are.
_LOG_Z_ATOL = 2.0
_LOG_Z_RTOL = 0.01
_EXACT = "The predictor is posterior(lam={lam!r})."
_WEIGHTED = (
    "The predictor is the sweep's weighted particles, particles(lam={lam!r}); posterior(lam) has a "
    "certificate for its own draws."
)


def choice_of_lam(count: int) -> Choice:
    return Choice.among(count, "lam from the sweep", "temperatures")


@dataclass(frozen=True, eq=False, repr=False)
class SweepRecord:
    """What `Sweep` shows. Its docstring describes the curves."""

    lams: np.ndarray
    setup: Setup  # Unless the sum is exact, its terms already pay for `choice_of_lam`.
    kept: Training | None  # None in a sweep that was loaded without its rows.
    path: Path
    plan: Plan | None  # None for a finite class, as is `starts`.
    starts: np.ndarray | None  # chains × distinct lams × walkers × dim
    seed: Seed
    chains: int

    @property
    def training(self) -> Training:
        if self.kept is None:
            raise ValueError(NEEDS_ROWS)
        return self.kept

    @cached_property
    def reading(self) -> Reading:
        return self.path.read(self.lams)

    @cached_property
    def _integral(self) -> tuple[np.ndarray, np.ndarray]:
        return self.path.integrate(self.lams, self.setup.mass)

    def _error(self, chain_values: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.lams)) if self.path.exact else standard_error(chain_values)

    @property
    def log_z(self) -> np.ndarray:
        return pooled_log_z(self.reading.log_z)[0]

    @property
    def log_z_se(self) -> np.ndarray:
        return self._error(self.reading.log_z)

    @property
    def log_z_ti(self) -> np.ndarray:
        return self._integral[0].mean(axis=0)

    @property
    def log_z_ti_se(self) -> np.ndarray:
        return self._error(self._integral[0])

    @property
    def log_z_ti_error(self) -> np.ndarray:
        return self._integral[1].copy()

    @property
    def risk(self) -> np.ndarray:
        return self.reading.energy.mean(axis=0) / self.setup.mass

    @property
    def test_risk(self) -> np.ndarray:
        return self.reading.test_risk.mean(axis=0)

    @property
    def kl(self) -> np.ndarray:
        return np.maximum(-self.log_z - self._tempered(self.setup.mass * self.risk), 0)

    @property
    def free_energy(self) -> np.ndarray:
        return np.divide(-self.log_z, self.setup.mass * self.lams, out=self.risk, where=self.lams > 0)

    @property
    def heat_capacity(self) -> np.ndarray:
        return self.reading.variance.mean(axis=0)

    @cached_property
    def bound(self) -> np.ndarray:
        if self.setup.loss.value_range is None or self.path.nans:
            return np.full(len(self.lams), np.nan)
        return np.array([self.certificate_at(index).bound for index in range(len(self.lams))])

    def _tempered(self, energy: np.ndarray) -> np.ndarray:
        return self.lams * np.where(self.lams > 0, energy, 0)

    def evidence_at(self, index: int) -> Evidence:
        reading = self.reading
        path = self.path
        khat = (-reading.log_z - self._tempered(reading.energy))[:, index].mean()
        khat += lost_in_rounding(reading.log_z[:, index])
        return Evidence(reading.certified_risk[:, index].mean(), khat, clipped=path.clipped, nans=path.nans)

    def certificate_at(
        self,
        index: int,
        delta: float | None = None,
        method: str | None = None,
        c: float | None = None,
        of: str = "gibbs",
    ) -> Certificate:
        setup = self.setup
        path = self.path
        evidence = self.evidence_at(index)
        lam = float(self.lams[index])
        terms = replace(setup.terms, provenance={**setup.terms.provenance, "lam": lam})
        terms = terms.assuming((_EXACT if path.exact else _WEIGHTED).format(lam=lam))
        delta = setup.delta if delta is None else delta
        return certify_evidence(evidence, terms, setup.loss, delta, method=method, c=c, of=of)

    def own_bound_at(self, index: int, formula: Formula, delta: float | None = None) -> float:
        """The user's bound, from the inputs that a global theorem gets. Nothing vouches for it."""
        setup = self.setup
        evidence = self.evidence_at(index)
        delta = setup.terms.share(check_delta(setup.delta if delta is None else delta))
        risk = float(evidence.risk)
        low, high = setup.loss.value_range or (0.0, 1.0)
        if setup.loss.value_range is not None:
            risk = in_unit_range(risk, (low, high))
        value = formula(risk, max(float(evidence.kl), 0.0), setup.terms.m, delta)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
            raise ValueError(f"method(risk, kl, m, delta) must return one number; got {value!r}")
        return low + (high - low) * float(value)

    def certificate(self) -> Certificate:
        return self.certificate_at(self.index(None))

    def index(self, lam: float | None) -> int:
        """The position of `lam` among `lams`. None means the best bound's, or a likelihood's nearest to 1."""
        if lam is None and self.setup.loss.kind.is_likelihood:
            return int(np.abs(self.lams - 1).argmin())
        if lam is None:
            self.certificate_at(0)  # Raises if there is no certificate to rank the temperatures by.
            return int(np.argmin(self.bound))
        gaps = np.abs(self.lams - check_number("lam", lam))
        if gaps.min() > 1e-6 * lam:
            nearest = float(self.lams[gaps.argmin()])
            raise ValueError(f"lam = {lam!r} is not one of the sweep's lams; the nearest is {nearest!r}")
        return int(gaps.argmin())

    def in_local_grid_only(self, lam: float) -> tuple[int, float] | None:
        """The position and value of `lam` in the local bound's grid, if it is there and not among `lams`."""
        has_grid = self.setup.loss.value_range is not None and not self.setup.local_refusal
        if not has_grid or np.abs(self.lams - lam).min() <= 1e-6 * lam:
            return None
        grid = sorted({high for high, _ in self.local_grid(None, None)[0]})
        return next(((index, at) for index, at in enumerate(grid) if abs(at - lam) <= 1e-6 * lam), None)

    @property
    def curve(self) -> Curve:
        return Curve(self.path, self.setup)

    def local_grid(
        self, lam: float | None, beta: float | None, eta: float | None = None
    ) -> tuple[list[tuple[float, float]], Terms]:
        """The local bound searches its own grid, so it does not pay for `lams`."""
        self.setup.require_local()
        terms = self.setup.terms.without(choice_of_lam(len(self.lams)))
        return local_grid(terms, self.curve.span, lam, beta, eta)

    def local_certificates(
        self,
        delta: float | None = None,
        lam: float | None = None,
        beta: float | None = None,
        eta: float | None = None,
    ) -> list[tuple[float, float, Certificate | None]]:
        """(lam, beta, the certificate) for each pair of the grid. It is None beyond the end of the path."""
        delta = check_delta(self.setup.delta if delta is None else delta)
        pairs, terms = self.local_grid(lam, beta, eta)
        return [
            (
                high,
                low,
                self.curve.certificate(high, low, terms, delta, eta) if high <= self.path.top else None,
            )
            for high, low in pairs
        ]

    def local_bound(
        self,
        delta: float | None = None,
        lam: float | None = None,
        beta: float | None = None,
        eta: float | None = None,
    ) -> Certificate:
        reachable = [found for _, _, found in self.local_certificates(delta, lam, beta, eta) if found]
        if not reachable:
            raise ValueError(
                f"the sweep ends at lam = {self.path.top:g}, below this local bound's lam; sweep further"
            )
        return min(reachable, key=lambda certificate: certificate.bound)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        path = self.path
        chains, _, particles = path.energy.shape
        if path.exact:
            return Diagnostics(np.nan, np.inf, (), route=SUMMED)
        from scipy import stats

        assert self.plan is not None
        problems = nan_problem(path.nans)
        remedy = "Use more particles or more moves."
        share = min(path.least_ess, self.reading.ess.min())
        if share < _MIN_RELATIVE_ESS:
            problems.append(f"The particles' ESS fell to {share * particles:.1f} of {particles}. {remedy}")
        if chains < 2:
            failed = (*problems, ONE_CHAIN)
            return Diagnostics(np.nan, share * particles, failed, 0, self.plan.route, failed)
        spread = self.log_z_se * np.sqrt(chains)
        if spread.max() > MAX_LOG_Z_SPREAD:
            problems.append(
                f"The chains' log Z has a standard deviation of {spread.max():.3g} at lam = "
                f"{self.lams[spread.argmax()]:.3g}. Above {MAX_LOG_Z_SPREAD} its error bars are too narrow. "
                f"{remedy}"
            )
        of_log_z = tuple(problems)  # Integration can fail where log_z is right.
        gap = np.abs(self.log_z - self.log_z_ti)
        allowed = (
            stats.t.ppf(0.995, chains - 1) * np.hypot(self.log_z_se, self.log_z_ti_se) + self.log_z_ti_error
        )
        if np.isnan(gap).any():
            problems.append("Thermodynamic integration is undefined, since some particles' loss is infinite.")
        elif (gap > allowed + 1e-6).any():
            worst = int(np.argmax(gap - allowed))
            problems.append(
                f"SMC and thermodynamic integration disagree by {gap[worst]:.2f} nats at lam = "
                f"{self.lams[worst]:.3g}, more than their errors allow. Integration fails under a "
                f"heavy-tailed loss. Otherwise: {remedy}"
            )
        elif (excess := gap - np.maximum(_LOG_Z_ATOL, _LOG_Z_RTOL * np.abs(self.log_z))).max() > 0:
            worst = int(excess.argmax())
            problems.append(
                f"Thermodynamic integration cannot work here, as under a heavy-tailed loss: at lam = "
                f"{self.lams[worst]:.3g} its own error is {allowed[worst]:.3g} nats, and it is "
                f"{gap[worst]:.3g} from log_z. Ignore log_z_ti. Nothing confirms log_z but its own error bar."
            )
        return Diagnostics(np.nan, share * particles, tuple(problems), 0, self.plan.route, of_log_z)
