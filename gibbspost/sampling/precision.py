"""Where rounding would decide a run, it is refused.

Khat is the difference of -ln Zhat and lam × the energy. Once those are so large that their last digits are
worth a part of a nat, the difference is lost, and a certificate that rests on it is wrong.
"""

import numpy as np

# The most that rounding may add to lam × the energy, in nats.
_MAX_ROUNDING = 0.02
_ROUNDING_COUNT = 32  # More roundings at the size of log Z than lie between a run and its Khat.


def typical_size(energy: np.ndarray) -> float:
    finite = energy[np.isfinite(energy)]
    return float(np.median(np.abs(finite))) if finite.size else 0.0


def rounding_of_sum(total: float, terms: np.ndarray) -> float:
    """Of a sum of some of the `terms`, in their own precision. Small whole numbers add exactly."""
    error = total * float(np.finfo(terms.dtype).eps)
    return 0.0 if error <= 1 and (terms == np.rint(terms)).all() else error


def require_resolved(lam: float, energy: float, rounding: float = 0.0) -> None:
    """`rounding` is that of the sum which gave the `energy`, if that is coarser than float64's."""
    finest = energy * float(np.finfo(np.float64).eps)
    if lam * max(rounding, finest) > _MAX_ROUNDING:
        raise too_narrow(lam, "float32" if rounding > finest else "float64")


def lost_in_rounding(log_z: np.ndarray) -> float:
    """The nats that rounding may have taken from a run's Khat."""
    nats = float(np.max(np.abs(log_z))) * float(np.finfo(np.float64).eps)
    return _ROUNDING_COUNT * nats if nats > _MAX_ROUNDING else 0.0


def too_narrow(lam: float, precision: str) -> ValueError:
    return ValueError(
        f"at lam = {lam:.3g} the posterior is too narrow for {precision} precision: rounding errors would "
        "decide the moves or the certificate. Lower lam, or rescale the data, the weights or the loss"
    )
