"""The temperature path of a set of annealing runs. Any lam on it is read by reweighting the rung below."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbspost import bounds
from gibbspost.data import Rows
from gibbspost.models.scoring.ensemble import expected_losses
from gibbspost.records.diagnostics import pooled_log_z
from gibbspost.records.setup import Setup, Training
from gibbspost.sampling.precision import require_resolved, typical_size
from gibbspost.sampling.weights import relative_ess, reweight, weighted_mean

_EXACT_RUNGS = 400  # A sum is cheap to read, so its integral gets a fine ladder.
_BLOCK_VOTERS = 500  # This limits the memory of the table of voters × rows.


class Reading(NamedTuple):
    """Each chain's estimates at some temperatures: chains × lams."""

    log_z: np.ndarray
    energy: np.ndarray
    variance: np.ndarray
    certified_risk: np.ndarray
    test_risk: np.ndarray
    ess: np.ndarray


@dataclass(frozen=True)
class Path:
    """Weighted particles, as chains × rungs × particles. A finite class is one rung that holds every voter.

    Attributes:
        log_z: chains × rungs.
        certified_risk, test_risk: Each particle's mean loss on the certified and the test rows (or NaN). At
            a rung with no reported lam, the first may be an estimate from the energy.
        least_ess: The least relative ESS that the runs met.
    """

    rungs: np.ndarray
    log_z: np.ndarray
    log_weights: np.ndarray
    energy: np.ndarray
    certified_risk: np.ndarray
    test_risk: np.ndarray
    exact: bool = False
    least_ess: float = 1.0
    clipped: int = 0
    nans: int = 0

    @property
    def top(self) -> float:
        return np.inf if self.exact else float(self.rungs[-1])

    def read(self, lams: np.ndarray) -> Reading:
        return Reading(*np.stack([self._read(lam) for lam in lams], axis=-1))

    def pooled_log_z(self, lams: np.ndarray) -> np.ndarray:
        return pooled_log_z(self.read(lams).log_z)[0]

    def _read(self, lam: float) -> np.ndarray:
        rung = rung_below(self.rungs, lam)
        energy = self.energy[:, rung].astype(np.float64)
        log_weights, gain = reweight(self.log_weights[:, rung], energy, lam - self.rungs[rung])
        mean = weighted_mean(log_weights, energy)
        if self.exact:  # A sampled path has passed the same check in its pilot.
            require_resolved(float(lam), typical_size(mean))
        with np.errstate(invalid="ignore", over="ignore"):
            variance = weighted_mean(log_weights, (energy - mean[:, None]) ** 2)
        risks = (
            weighted_mean(log_weights, values[:, rung]) for values in (self.certified_risk, self.test_risk)
        )
        return np.stack([self.log_z[:, rung] + gain, mean, variance, *risks, relative_ess(log_weights)])

    def integrate(self, lams: np.ndarray, m: float) -> tuple[np.ndarray, np.ndarray]:
        """Thermodynamic integration on the internal ladder: (each chain's log Z, the rule's error)."""
        ladder = self.rungs
        top = float(np.max(lams))
        if self.exact and top > 0:
            ladder = np.concatenate([[0], np.geomspace(min(0.02 / m, top / 2), top, _EXACT_RUNGS)])
        reading = self.read(ladder)
        if not (np.isfinite(reading.energy).all() and np.isfinite(reading.variance).all()):
            return np.full((len(reading.energy), len(lams)), np.nan), np.full(len(lams), np.nan)
        # The rule takes risks in [0, 1]. It is linear, so any other loss can be shifted and scaled to fit.
        low = min(reading.energy.min(), 0.0)
        scale = max(reading.energy.max() - low, 1.0)
        means = (reading.energy - low) / scale
        slopes = reading.variance / scale
        log_z = bounds.thermodynamic_integration(ladder, means, slopes, 1, at=lams)[0]
        error = bounds.thermodynamic_integration(ladder, means.mean(0), slopes.mean(0), 1, at=lams)[1]
        return scale * log_z - low * lams, scale * error


def rung_below(rungs: np.ndarray, lam: float) -> int:
    return int(np.searchsorted(rungs, lam, side="right")) - 1


def finite_path(setup: Setup, training: Training, test: Rows | None = None) -> Path:
    """The exact path of `Voters`."""
    voters = np.arange(setup.predictor.finite_size)

    def errors(rows: Rows, *weights: np.ndarray) -> np.ndarray:
        """For each set of the rows' `weights`, every voter's weighted sum of losses."""
        view = setup.predictor.at(rows.X)
        parts = np.split(voters, np.arange(_BLOCK_VOTERS, len(voters), _BLOCK_VOTERS))
        tables = (expected_losses(setup.loss, view, {"voter": part}, rows.y)[0] for part in parts)
        return np.concatenate([[table @ each for each in weights] for table in tables], axis=1)

    rows = training.rows
    is_certified = np.isin(np.arange(len(rows.y)), training.certified)
    energy, certified = errors(rows, rows.energy_weights, rows.shares * is_certified)
    tested = np.full(len(voters), np.nan) if test is None else errors(test, test.shares)[0] / test.examples
    arrays = (np.full(len(voters), -np.log(len(voters))), energy, certified / setup.terms.m, tested)
    log_weights, energy, certified, tested = (values[None, None] for values in arrays)
    return Path(np.zeros(1), np.zeros((1, 1)), log_weights, energy, certified, tested, exact=True)


def best_exact_lam(path: Path, setup: Setup, delta: float) -> float:
    """The smallest lam whose Seeger bound is within 1% of the best. For an exact sum the choice is free."""
    m = setup.terms.m
    lams = setup.lam_unit * np.concatenate([[0], np.geomspace(0.1 / np.sqrt(m), 20, 60)])
    reading = path.read(lams)
    kls = -reading.log_z[0] - lams * reading.energy[0]
    risks = np.clip(reading.certified_risk[0], 0, 1)
    values = np.array(
        [bounds.seeger(risk, max(kl, 0), m, delta) for risk, kl in zip(risks, kls, strict=True)]
    )
    return float(lams[np.argmax(values <= 1.01 * values.min())])
