"""The one draw that a run picks as its deterministic predictor (S5)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gibbspost.certificates.evidence import Evidence
from gibbspost.certificates.terms import Choice
from gibbspost.data import Rows
from gibbspost.models.base import Draws
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scoring.ensemble import Ensemble
from gibbspost.records.measuring import measure_ensemble
from gibbspost.records.setup import Setup

NO_FIXED_DRAW = (
    "an exact kernel has no deterministic draw, since a draw's score on a new row needs fresh noise. Use "
    "random Fourier features: Kernel(features=512)"
)
PICKED_BLIND = (
    "The predictor is the one draw that the run picked from its own seed, so delta covers that pick too."
)


@dataclass(frozen=True)
class Pick:
    """One draw, chosen once.

    Attributes:
        place: Its chain, and its position in that chain.
        evidence: Its own risk, and Khat = -ln(the chains' mean Zhat) - its own energy.
        choices: What its certificate pays for, even where the whole posterior's need not.
    """

    place: tuple[int, int]
    evidence: Evidence
    choices: tuple[Choice, ...] = ()


def pick_chain(log_z: np.ndarray, rng: np.random.Generator) -> int:
    """A chain, with a chance in proportion to its Zhat. Only then does the mean Zhat serve its draw."""
    chances = special.softmax(log_z) if np.isfinite(log_z.max()) else None
    return int(rng.choice(len(log_z), p=chances))


def draws_khat(log_z: np.ndarray, lam: float, energy: float) -> float:
    return float(np.log(len(log_z)) - np.logaddexp.reduce(log_z) - (lam and lam * energy))


def draws_loss(loss: Loss) -> Loss:
    """A deterministic predictor adds no noise to its scores, which leaves of the probit loss the 0-1 loss."""
    return replace(loss, fn="zero_one") if loss.kind.score_noise else loss


def one_draw(setup: Setup, draws: Draws, place: tuple[int, int]) -> Ensemble:
    member = {name: values[place][None, None] for name, values in draws.items()}
    return Ensemble(setup.predictor, draws_loss(setup.loss), member, np.ones((1, 1)))


def make_pick(
    setup: Setup, draws: Draws, place: tuple[int, int], rows: Rows, khat: float, nans: int = 0
) -> Pick | None:
    """The draw at `place`, measured on the certified `rows`. None if a draw is not deterministic."""
    if not setup.predictor.has_fixed_draws:
        return None
    ensemble = one_draw(setup, draws, place)
    return Pick(
        place, measure_ensemble(ensemble, rows, setup.schema.classes, kl=khat, exact=False, nans=nans)
    )
