"""Thermodynamic integration against exactly summed classes."""

import numpy as np
import pytest
from scipy.special import logsumexp

from gibbspost.bounds import thermodynamic_integration

M = 200
RISKS = np.arange(10, 120) / M
LOG_PRIOR = -(((RISKS - 0.5) / 0.12) ** 2) - logsumexp(-(((RISKS - 0.5) / 0.12) ** 2))


def exact(lams):
    logs = LOG_PRIOR - M * np.multiply.outer(lams, RISKS)
    log_z = logsumexp(logs, axis=-1)
    q = np.exp(logs - log_z[..., None])
    mean = q @ RISKS
    return log_z, mean, (q * (RISKS - mean[..., None]) ** 2).sum(axis=-1)


def ladder(rungs):
    return 5 * np.linspace(0, 1, rungs) ** 2


@pytest.mark.parametrize("rungs", [8, 15, 30, 60])
def test_error_estimate_covers_the_error_without_dwarfing_it(rungs):
    lams = ladder(rungs)
    at = np.linspace(0, 5, 301)
    log_z, error = thermodynamic_integration(lams, *exact(lams)[1:], M, at=at)
    actual = np.abs(log_z - exact(at)[0])
    assert np.all(actual <= error + 1e-12)
    assert error.max() < 100 * actual.max()


def test_rule_is_of_fourth_order_and_beats_the_trapezoid():
    worst = []
    for lams in (ladder(61), ladder(121)):
        truth, mean, variance = exact(lams)
        worst.append(np.abs(thermodynamic_integration(lams, mean, variance, M)[0] - truth).max())
    assert worst[1] < worst[0] / 12
    assert worst[1] < abs(-M * np.sum(np.diff(lams) * (mean[1:] + mean[:-1]) / 2) - truth[-1]) / 100


def test_a_cubic_is_integrated_exactly_between_rungs():
    risk = np.polynomial.Polynomial([0.5, -0.2, 0.03, -0.01])
    lams = np.array([0, 0.3, 1.1, 2])
    at = np.array([2, 0, 0.7, 0.7, 0.3, 1.9])
    log_z, error = thermodynamic_integration(lams, risk(lams), -risk.deriv()(lams) / M, M, at=at)
    np.testing.assert_allclose(log_z, -M * risk.integ()(at), rtol=1e-12)
    assert error.max() < 1e-10


def test_batch_axes_are_independent():
    lams = ladder(9)
    _, mean, variance = exact(lams)
    scales = np.linspace(0.5, 1, 6).reshape(2, 3, 1)
    one = np.array(thermodynamic_integration(lams, mean, variance, M, at=[1, 4]))
    many = thermodynamic_integration(lams, scales * mean, scales * variance, M, at=[1, 4])
    np.testing.assert_allclose(many, one[:, None, None] * scales, rtol=1e-9)
    assert thermodynamic_integration(lams, scales * mean, scales * variance, M, at=1.0)[1].shape == (2, 3)


def test_ladders_of_one_and_two_points():
    assert (
        np.array(thermodynamic_integration([0], [[0.5], [0.4]], [[0.1], [0.1]], M)).tolist()
        == [[[0], [0]]] * 2
    )
    assert thermodynamic_integration([0], [0.5], [0.1], M, at=[0, 0])[0].tolist() == [0, 0]
    lams = np.array([0, 0.05])
    truth, mean, variance = exact(lams)
    log_z, error = thermodynamic_integration(lams, mean, variance, M)
    assert abs(log_z[1] - truth[1]) <= error[1] < 0.1


def test_a_very_short_step_does_not_magnify_noise():
    lams = np.append(ladder(40), 5 + 1e-9)
    _, mean, variance = exact(lams)
    mean[-1] += 1e-4
    assert thermodynamic_integration(lams, mean, variance, M)[1][-1] < 0.05
