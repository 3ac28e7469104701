"""Numbers with an error: a Bayes factor, Watanabe's WBIC and the learning coefficient (E5)."""

import math
from typing import NamedTuple

import numpy as np

from gibbspost.records.diagnostics import standard_error
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.setup import Setup
from gibbspost.records.sweep import SweepRecord

# One rung gives a noisy variance, so it is averaged over lams within this factor of 1 / ln n.
_LAM_WINDOW = 1.5


class Estimate(NamedTuple):
    """A number from a Monte Carlo run.

    Attributes:
        value: The estimate.
        se: Its standard error.
        ok: Whether the runs behind it passed the checks on which that error rests.
    """

    value: float
    se: float
    ok: bool

    def __str__(self) -> str:
        digits = max(1 - math.floor(math.log10(self.se)), 0) if 0 < self.se < math.inf else 2
        warning = "" if self.ok else " (NOT RELIABLE: see the diagnostics)"
        return f"{self.value:.{digits}f} +/- {self.se:.{digits}f}{warning}"


def log_z_difference(first: PosteriorRecord, second: PosteriorRecord) -> Estimate:
    if not math.isclose(first.lam, second.lam):
        raise ValueError(
            f"a Bayes factor needs one lam, and these posteriors have {first.lam:g} and {second.lam:g}"
        )
    _require_same_data(first.setup, second.setup)
    ok = first.diagnostics.log_z_ok and second.diagnostics.log_z_ok
    return Estimate(first.log_z - second.log_z, math.hypot(first.log_z_se, second.log_z_se), ok)


def _require_same_data(first: Setup, second: Setup) -> None:
    kinds = first.loss.kind, second.loss.kind
    if kinds[0].name != kinds[1].name or (kinds[0].name and first.loss != second.loss):
        raise ValueError(f"a Bayes factor needs one kind of loss; got {first.loss} and {second.loss}")
    if not kinds[0].is_likelihood:
        if (
            first.terms.provenance["data_hash"] != second.terms.provenance["data_hash"]
            or first.mass != second.mass
        ):
            raise ValueError("a Bayes factor needs the same data, and these posteriors have different rows")
        return
    observed, arrays = (
        [getattr(setup.predictor, name) for setup in (first, second)]
        for name in ("observed_hash", "arrays_hash")
    )
    if None not in observed and observed[0] != observed[1]:
        raise ValueError(
            f"a Bayes factor needs the same data, and these models observe other values ({first.m} and "
            f"{second.m} of them). To transform y, observe y itself under a TransformedDistribution"
        )
    if None in observed and arrays[0] != arrays[1]:
        raise ValueError(
            "a Bayes factor needs the same data. One of these models has no fixed obs= to show what it "
            "observes, so both must be given the same arrays"
        )


def wbic(sweep: SweepRecord) -> Estimate:
    return _pooled(sweep, sweep.path.read(np.array([_watanabes_lam(sweep)])).energy[:, 0])


def learning_coefficient(sweep: SweepRecord) -> Estimate:
    lam = _watanabes_lam(sweep)
    lams = np.geomspace(lam / _LAM_WINDOW, min(lam * _LAM_WINDOW, sweep.path.top), 25)
    return _pooled(sweep, (lams**2 * sweep.path.read(lams).variance).mean(axis=1))


def _watanabes_lam(sweep: SweepRecord) -> float:
    n = sweep.setup.mass
    if n < 3:
        raise ValueError(
            "this is read at lam = 1 / ln n, so it needs at least 3 observations. A likelihood that is one "
            "factor shows none: use obs=, or give the factor one entry for each observation"
        )
    lam = 1 / math.log(n)
    if lam > sweep.path.top:
        raise ValueError(
            f"this is read at lam = 1 / ln n = {lam:.3g}, and the sweep ends at {sweep.path.top:.3g}; "
            "sweep further"
        )
    return lam


def _pooled(sweep: SweepRecord, chain_values: np.ndarray) -> Estimate:
    se = 0.0 if sweep.path.exact else float(standard_error(chain_values))
    return Estimate(float(chain_values.mean()), se, sweep.diagnostics.log_z_ok)
