"""With known true risks, certificates fail on at most a share delta of data sets. Invalid ones fail more."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from gibbspost import bounds as b

DELTA = 0.05
TRIALS = 400


class Sample:
    """One data set for a uniform prior over groups of voters that err independently.

    Voters of one group with the same error count are interchangeable, so only their number is drawn.
    """

    def __init__(self, rng, m, true_risks, counts, laws):
        tally = rng.multinomial(counts, laws)
        group, self.errors = np.nonzero(tally)
        self.m, self.prior, self.true = (
            m,
            tally[group, self.errors] / sum(counts),
            np.array(true_risks)[group],
        )

    def log_z(self, lam):
        least = self.errors.min()
        return math.log(self.prior @ np.exp(-lam * (self.errors - least))) - lam * least

    def gibbs(self, lam):
        """The true risk, empirical risk and KL of the Gibbs posterior."""
        q = self.prior * np.exp(-lam * self.errors - self.log_z(lam))
        risk = q @ self.errors / self.m
        return q @ self.true, risk, -self.log_z(lam) - lam * self.m * risk


def samples(m, true_risks, counts, seed=0):
    rng = np.random.default_rng(seed)
    laws = binom.pmf(np.arange(m + 1), m, np.array(true_risks)[:, None])
    laws /= laws.sum(axis=1, keepdims=True)
    return [Sample(rng, m, true_risks, counts, laws) for _ in range(TRIALS)]


def assert_covers(trials):
    """Each trial maps a name to (bound, truth)."""
    for name in trials[0]:
        bound, truth = np.transpose([trial[name] for trial in trials])
        assert np.mean(bound < truth) <= DELTA, name
        assert np.median(bound) < 1, f"{name} is vacuous here, so it was not tested"


CLASSES = {
    "coin flips": (100, [0.5], [10_000]),
    "one voter": (200, [0.3], [1]),
    "graded": (300, [0.1, 0.15, 0.25, 0.5], [2, 30, 300, 3000]),
}


@pytest.mark.parametrize("name", CLASSES)
def test_global_and_local_certificates(name):
    lam = 0.5
    beta = 0.05
    trials = []
    for s in samples(*CLASSES[name]):
        truth = s.gibbs(lam)[0]
        cold_truth = s.gibbs(2.0)[0]
        cold = s.gibbs(2.0)[1:]
        arguments = (s.log_z(lam), s.log_z(beta), s.m, lam, beta, DELTA)
        trials.append(
            {
                "G2": (b.seeger(*cold, s.m, DELTA), cold_truth),
                "G3": (b.mcallester(*cold, s.m, DELTA), cold_truth),
                "G4": (b.catoni(*cold, s.m, DELTA, lam), cold_truth),
                "E2": (b.deviation(s.log_z(lam), s.m, lam, DELTA), truth),
                "L3": (b.local(*arguments, linear=True), truth),
                "L4": (b.local(*arguments), truth),
                "L5": (b.local(*arguments, eta=0.3), truth),
                "L5, any posterior": (b.local_posterior(*cold, *arguments[1:], eta=0.3), cold_truth),
            }
        )
    assert_covers(trials)


def test_control_the_gibbs_posterior_is_not_a_valid_prior():
    failures = []
    for s in samples(*CLASSES["coin flips"]):
        truth, risk, kl = s.gibbs(2.0)
        failures.append(b.seeger(risk, b.localized_kl(risk, kl, s.log_z(2.0), s.m, 2.0), s.m, DELTA) < truth)
    assert np.mean(failures) > 0.5


@pytest.mark.parametrize("true_risks", [[0.5] * 30, np.linspace(0.2, 0.5, 30)], ids=["coin flips", "graded"])
def test_model_selection_certificates(true_risks):
    m = 100
    lam = 0.6
    beta = 0.05
    eta = 0.3
    mu = np.full(30, 1 / 30)
    temperatures = (lam, beta, *b.two_step_temperatures(lam, beta, eta=eta))
    trials = []
    for models in zip(*(samples(m, [r], [20], seed) for seed, r in enumerate(true_risks)), strict=True):
        curves = [[s.log_z(t) for s in models] for t in temperatures]
        truths, risks, kls = np.transpose([s.gibbs(lam) for s in models])
        nu = b.local_weights(mu, *curves[:2], c=1 + beta / eta)
        trials.append(
            {
                "M0": (b.catoni(nu @ risks, b.mixture_kl(nu, mu, kls), m, DELTA, lam), nu @ truths),
                "M1": (b.partially_local(nu, mu, *curves[:2], m, lam, beta, DELTA, eta=eta), nu @ truths),
                "M2": (b.two_step(nu, mu, *curves, m, lam, beta, DELTA, 0.1, eta=eta), nu @ truths),
            }
        )
    assert_covers(trials)


def test_vote_certificates_where_the_oracle_bounds_are_equalities():
    # One voter is always right and the other errs with probability p. Their even vote ties, and so errs, with
    # probability p, which is also 2 R, 4 e and the C-bound. Only its sampling allowance keeps a bound valid.
    p = 0.3
    m = 2000
    trials = []
    counts = np.random.default_rng(0).binomial(m, p, 200)
    for errors in counts:
        rate = errors / m
        values = {
            "G5": b.vote_factor_two(b.seeger(rate / 2, 0, m, DELTA)),
            "V2": b.c_bound_moments(rate / 2, rate / 2, 0, m, DELTA),
            "V3": b.c_bound_joint(rate / 4, rate / 2, 0, m, DELTA),
            "V4": b.tandem(rate / 4, 0, m, DELTA),
            "V6": b.kl_free(1 - rate, 1 - rate, m, DELTA),
            "X1": b.margin_loss(rate, 0, m, DELTA, loss="quadratic", scale=1),
            "S3 tandem": b.tandem_runs(rate / 2, 0, math.log(2), 2, m, DELTA),
            "S3 C-bound": b.c_bound_runs(rate / 2, rate, math.log(2), 2, m, DELTA),
        }
        trials.append({name: (value, p) for name, value in values.items()})
    assert_covers(trials)
    # Control: the C-bound of the empirical moments is not a certificate.
    assert np.mean([b.c_bound(1 - k / m, 1 - k / m) < p for k in counts]) > 0.3


def test_vote_certificates_pay_for_choosing_the_voters():
    # The even vote of a perfect voter and the best of 10^8 voters of risk 0.3, against a prior that
    # gives the perfect voter half its mass. Control: a bound that ignores the choice.
    p = 0.3
    m = 2000
    n = 10**8
    kl = math.log(n) / 2
    trials = []
    unpaid = []
    for s in samples(m, [p], [n])[:100]:
        rate = s.errors.min() / m
        values = {
            "V2": b.c_bound_moments(rate / 2, rate / 2, kl, m, DELTA),
            "V3": b.c_bound_joint(rate / 4, rate / 2, kl, m, DELTA),
            "V4": b.tandem(rate / 4, kl, m, DELTA),
        }
        trials.append({name: (value, p) for name, value in values.items()})
        unpaid.append(b.binomial(s.errors.min(), m, DELTA) < p)
    assert_covers(trials)
    assert np.mean(unpaid) > 0.5
