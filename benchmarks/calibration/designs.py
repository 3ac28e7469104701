"""Simulated data sets in which the true value of one parameter is known."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit

import gibbspost as gp

SLOPE = 2.0
THRESHOLD = 0.5


class Design(NamedTuple):
    data: Callable[[np.random.Generator], pd.DataFrame]
    options: dict[str, Any]
    parameter: str
    truth: float


def factors(rng, rows=300):
    """A slope and three text columns of three levels. The noise is Student's t with 3 degrees of freedom."""
    x = rng.normal(size=rows)
    codes = rng.integers(3, size=(3, rows))
    y = 1 + SLOPE * x + 0.5 * codes.sum(axis=0) + rng.standard_t(3, rows)
    texts = dict(zip("abc", np.array(["low", "mid", "top"])[codes], strict=True))
    return pd.DataFrame({"x": x, **texts, "y": y})


def clusters(rng, groups=60, size=4):
    """Two thirds of the variance of x, and of the noise, is shared within a group."""
    group = np.repeat(np.arange(groups), size)
    x, noise = np.sqrt(2) * rng.normal(size=(2, groups))[:, group] + rng.normal(size=(2, len(group)))
    return pd.DataFrame({"x": x, "group": group, "y": 1 + SLOPE * x + noise})


def patients(rng, rows=240):
    """The chance that a patient reports an improvement passes one half where x passes the threshold."""
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": rng.random(rows) < expit(2 * (x - THRESHOLD))})


def threshold_prior():
    return numpyro.sample("threshold", dist.Normal(0.0, 2.0))


def threshold_score(threshold, X):
    return X[:, 0] - threshold


DESIGNS = {
    "factors": Design(factors, {"loss": "absolute"}, "w[x]", SLOPE),
    "grouped": Design(clusters, {"loss": "squared", "groups": "group"}, "w[x]", SLOPE),
    "ungrouped": Design(clusters, {"loss": "squared", "drop": ["group"]}, "w[x]", SLOPE),
    "threshold": Design(
        patients,
        {"loss": "zero_one", "model": gp.Model(threshold_prior, threshold_score)},
        "threshold",
        THRESHOLD,
    ),
}
