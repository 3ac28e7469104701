"""PAC-Bayes bounds as plain functions of numbers.

Bounds are computed in float64 and rounded outward. Bounds on a risk are capped at 1, and a negative KL or
budget counts as 0. Temperatures are per example: Q_lam is proportional to P exp(-lam m r). Labels such as G2
name the sections of docs/bounds.md.
"""

from ._gaussian import gaussian_linear
from ._general import general, general_log_moment
from ._gibbs import (
    deviation,
    expected_local,
    expected_risk,
    free_energy,
    mutual_information,
    optimal_lam,
    oracle,
)
from ._global import binomial, catoni, mcallester, seeger, vote_factor_two
from ._integration import thermodynamic_integration
from ._kl import kl_lower, kl_upper, xi
from ._local import local, local_posterior, localized_kl
from ._margin import margin_constants, margin_loss
from ._quasi_uniform import quasi_uniform, quasi_uniform_kl
from ._relative import relative
from ._selection import local_weights, mixture_kl, partially_local, two_step, two_step_temperatures
from ._transductive import transductive
from ._votes import c_bound, c_bound_joint, c_bound_moments, c_bound_runs, kl_free, tandem, tandem_runs

__all__ = [
    "binomial",
    "c_bound",
    "c_bound_joint",
    "c_bound_moments",
    "c_bound_runs",
    "catoni",
    "deviation",
    "expected_local",
    "expected_risk",
    "free_energy",
    "gaussian_linear",
    "general",
    "general_log_moment",
    "kl_free",
    "kl_lower",
    "kl_upper",
    "local",
    "local_posterior",
    "local_weights",
    "localized_kl",
    "margin_constants",
    "margin_loss",
    "mcallester",
    "mixture_kl",
    "mutual_information",
    "optimal_lam",
    "oracle",
    "partially_local",
    "quasi_uniform",
    "quasi_uniform_kl",
    "relative",
    "seeger",
    "tandem",
    "tandem_runs",
    "thermodynamic_integration",
    "transductive",
    "two_step",
    "two_step_temperatures",
    "vote_factor_two",
    "xi",
]
