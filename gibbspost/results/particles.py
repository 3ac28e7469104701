"""The predictor that a sampled sweep's certificate covers: its weighted particles at one temperature."""

from gibbspost.records.posterior import ParticlesRecord
from gibbspost.results.base import from_record
from gibbspost.results.predicting import Predicting


class Particles(Predicting[ParticlesRecord]):
    """A sweep's weighted particles at `lam`. Their bound is that entry of `Sweep.bound`.

    Examples:
        >>> particles = gp.sweep((X, y), [0.3, 1.0], particles=32).particles(1.0)
        >>> particles.predict_gibbs(X[:5]).shape
        (5,)
    """

    _record_type = ParticlesRecord
    lam: float = from_record("lam")

    def __repr__(self) -> str:
        return f"<{self._record.ensemble.weights.size} weighted particles at lam = {self.lam:.4g}>"
