"""Bad input raises a ValueError that names the cause."""

import math

import numpy as np
import pytest
from scipy.special import rel_entr

from gibbspost import bounds as b

CURVES = ([-40, -50], [-4, -5])
EVEN = [0.5, 0.5]

VALID = [
    (b.xi, 10),
    (b.kl_upper, 0.1, 0.1),
    (b.kl_lower, 0.1, 0.1),
    (b.seeger, 0.1, 1, 100, 0.05),
    (b.mcallester, 0.1, 1, 100, 0.05),
    (b.catoni, 0.1, 1, 100, 0.05, 1),
    (b.binomial, 3, 100, 0.05),
    (b.vote_factor_two, 0.1),
    (b.expected_risk, 0.1, 1, 100, 1),
    (b.optimal_lam, 0.1, 1, 100),
    (b.deviation, -9, 100, 1, 0.05),
    (b.expected_local, -9, -1, 100, 1, 0.1),
    (b.oracle, [0.1, 0.2], EVEN, 100, 1),
    (b.mutual_information, [EVEN, EVEN]),
    (b.free_energy, -9, 100, 1),
    (b.local, -9, -1, 100, 1, 0.1, 0.05),
    (b.local_posterior, 0.1, 1, -1, 100, 1, 0.1, 0.05),
    (b.localized_kl, 0.1, 1, -1, 100, 0.1),
    (b.mixture_kl, EVEN, EVEN, [1, 2]),
    (b.partially_local, EVEN, EVEN, *CURVES, 100, 1, 0.1, 0.05),
    (b.two_step, EVEN, EVEN, *CURVES, *CURVES, 100, 1, 0.1, 0.05, 0.1),
    (b.c_bound, 0.3, 0.2),
    (b.c_bound_moments, 0.2, 0.2, 1, 100, 0.05),
    (b.c_bound_joint, 0.1, 0.2, 1, 100, 0.05),
    (b.tandem, 0.1, 1, 100, 0.05),
    (b.kl_free, 0.3, 0.2, 100, 0.05),
    (b.tandem_runs, 0.2, 0.1, 1, 4, 100, 0.05),
    (b.c_bound_runs, 0.2, 0.2, 1, 4, 100, 0.05),
    (b.quasi_uniform_kl, [0.1, -0.2]),
]


@pytest.mark.parametrize("call", VALID, ids=lambda call: call[0].__name__)
def test_single_precision_gives_a_float_and_nan_is_refused_in_every_argument(call):
    function, *arguments = call
    assert type(function(*map(np.float32, arguments))) is float
    for i, argument in enumerate(arguments):
        with pytest.raises(ValueError, match=f"{function.__code__.co_varnames[i]} (is|contains) NaN"):
            function(*arguments[:i], np.multiply(argument, math.nan), *arguments[i + 1 :])


REFUSED = [
    (lambda: b.seeger(1.1, 1, 100, 0.05), r"risk must lie in \[0, 1\]"),
    (lambda: b.seeger([0.1], 1, 100, 0.05), "risk must be a single number"),
    (lambda: b.seeger(0.1, 1, 100, 0), r"delta must lie in \(0, 1\]"),
    (lambda: b.seeger(0.1, 1, 100, 5), r"delta must lie in \(0, 1\]"),
    (lambda: b.seeger(0.1, -math.inf, 100, 0.05), "kl is -inf"),
    (lambda: b.seeger(0.1, 1, 0, 0.05), "m must be a whole number"),
    (lambda: b.seeger(0.1, 1, 10.5, 0.05), "m must be a whole number"),
    (lambda: b.catoni(0.1, 1, 100, 0.05, 0), "c must be positive"),
    (lambda: b.binomial(11, 10, 0.05), "errors must be at most m"),
    (lambda: b.general(0.1, 1, 10, 0.05, lambda q, p: rel_entr(q, p)), "use seeger"),
    (lambda: b.general(0.1, 1, 10, 0.05, lambda q, p: 0.0), "elementwise"),
    (lambda: b.gaussian_linear([[1], [2]], [0, 1], [1]), "labels -1 and"),
    (lambda: b.optimal_lam(0, 1, 100), "strictly between"),
    (lambda: b.expected_local(-9, -1, 100, 0.4, 0.35), r"beta < 1 - exp\(-lam\) = 0.32968"),
    (lambda: b.local(-9, -1, 100, 0.4, 0.3, 0.05), r"beta < ln\(2 - exp\(-lam\)\) = 0.2849"),
    (lambda: b.local(-9, -1, 100, 0.4, -0.1, 0.05), "0 <= beta"),
    (lambda: b.local(-9, -1, 100, 0.4, 1e6, 0.05), "0 <= beta"),
    (lambda: b.local(-9, -1, 100, 0.4, 0.2, 0.05, eta=1), "beta < eta .* = 0.1918"),
    (lambda: b.local(-9, -1, 100, 0.4, 0.1, 0.05, eta=0), "eta must be positive"),
    (lambda: b.local(-1, -90, 100, 0.4, 0.1, 0.05), "swapped"),
    (lambda: b.mixture_kl([], [], []), "not empty"),
    (lambda: b.mixture_kl([1], EVEN, [1, 1]), "weights must have length 2"),
    (lambda: b.mixture_kl([2, -1], EVEN, [1, 1]), "weights must not be negative"),
    (lambda: b.mixture_kl(EVEN, [1, 1], [1, 1]), "prior_weights must sum to 1"),
    (lambda: b.two_step(EVEN, EVEN, *CURVES, *CURVES, 100, 1, 0.1, 0.05, 0.5), "xi_mod < 1/c = 0.5"),
    (lambda: b.two_step(EVEN, EVEN, *CURVES, *CURVES, 100, 1, 0, 0.05, 0.1), "needs a positive eta"),
    (lambda: b.c_bound(0.5, 0.1), "second moment"),
    (lambda: b.c_bound_moments(0.1, 0.4, 1, 100, 0.05), "disagreement cannot exceed 0.18"),
    (lambda: b.c_bound_joint(0, 0.4, 1, 100, 0.05), "disagreement cannot exceed"),
    (lambda: b.kl_free(1, 2, 100, 0.05), "voter_bound"),
    (lambda: b.tandem_runs(0.2, 0.1, 1, 1, 100, 0.05), "runs must be a whole number, at least 2"),
    (lambda: b.quasi_uniform([0, 0]), "all zeros"),
    (lambda: b.quasi_uniform([1, 1], margin=0.1), "together"),
    (lambda: b.quasi_uniform([1, 1], margin=0.5, voter_margins=[0.2, 0.4]), "at most 0.3"),
    (lambda: b.quasi_uniform_kl([0.6, 0]), r"\[-1/n, 1/n\]"),
    (lambda: b.margin_constants("hinge", 1), "'exponential' or 'quadratic'"),
    (lambda: b.margin_loss(5, 1, 100, 0.05, loss="quadratic", scale=1), r"must lie in \[0, 4\]"),
    (lambda: b.margin_loss(1, 1, 100, 0.05, loss="quadratic", scale=1, linear=True), "needs c"),
    (lambda: b.thermodynamic_integration([1, 2], EVEN, [0, 0], 10), "start at 0"),
    (lambda: b.thermodynamic_integration([0, 0], EVEN, [0, 0], 10), "increase strictly"),
    (lambda: b.thermodynamic_integration([0, 1, 2], EVEN, [0, 0], 10), "last axis"),
    (lambda: b.thermodynamic_integration([0, 1], [5, 4], [0, 0], 10), "risks must lie"),
    (lambda: b.thermodynamic_integration([0, 1], EVEN, [0, 0], 10, at=[2]), "inside the ladder"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
