"""R1 and T1 against reference values, and against sums over every possible sample."""

import math

import numpy as np
import pytest
from scipy.special import rel_entr
from scipy.stats import hypergeom, multinomial

from gibbspost import bounds
from gibbspost.bounds import _transductive


def kl(q, p):
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def moment_by_definition(m, u):
    def at(errors):
        k = np.arange(max(errors - u, 0), min(errors, m) + 1)
        p = errors / (m + u)
        return np.exp(
            hypergeom.logpmf(k, m + u, errors, m) + m * kl(k / m, p) + u * kl((errors - k) / u, p)
        ).sum()

    return max(map(at, range(m + u + 1)))


def test_reference_values():
    assert bounds.relative(0.01, 0.06, 5, 2000, 0.05, 0.3) == pytest.approx(-0.027369217465, abs=1e-12)
    assert math.exp(_transductive.log_moment(20, 20)) == pytest.approx(24.2661608211, rel=1e-10)
    assert math.exp(_transductive.log_moment(500, 4500)) == pytest.approx(121.573959836, rel=1e-10)
    assert bounds.transductive(0.1, 10, 500, 4500, 0.05) == pytest.approx(0.203565823491, abs=1e-11)


def test_against_a_perfect_baseline_it_is_catonis_bound():
    catoni = bounds.catoni(0.1, 5, 300, 0.05, 0.7)
    assert bounds.relative(0.1, 0, 5, 300, 0.05, 1 - math.exp(-0.7)) == pytest.approx(catoni, rel=1e-12)


@pytest.mark.parametrize(("m", "u"), [(1, 1), (1, 9), (7, 3), (30, 200)])
def test_the_moment_is_the_largest_hypergeometric_sum(m, u):
    assert 0 <= _transductive.log_moment(m, u) - math.log(moment_by_definition(m, u)) < 1e-10


@pytest.mark.parametrize(
    ("m", "u", "most"), [(1, 300, 0.01), (50, 5000, 0.03), (60, 200, 0.8), (150, 150, 2.5)]
)
def test_the_forms_for_large_sizes_lie_above_the_exact_moment(m, u, most, monkeypatch):
    exact = _transductive.log_moment(m, u)
    monkeypatch.setattr(_transductive, "_MAX_CONVOLUTION", 256)
    assert 0 <= _transductive.log_moment.__wrapped__(m, u) - exact < most


def test_a_huge_batch_is_near_the_inductive_bound():
    assert 0 < bounds.transductive(0.1, 10, 500, 10**12, 0.05) - bounds.seeger(0.1, 10, 500, 0.05) < 0.01


def test_the_exact_chances_of_failing():
    """The controls claim 1,000 times as many examples as there are."""
    m = 40
    chances = [0.2, 0.3, 0.5]
    delta = 0.2
    counts = [(w, b) for w in range(m + 1) for b in range(m + 1 - w)]

    def relative(claimed):
        low = [(w, b) for w, b in counts if bounds.relative(w / m, b / m, 0, claimed, delta, 0.3) < -0.1]
        return multinomial.pmf([(w, b, m - w - b) for w, b in low], m, chances).sum()

    def transductive(errors, scale):
        k = np.arange(max(errors - 60, 0), min(errors, m) + 1)
        found = np.array([bounds.transductive(each / m, 0, scale * m, scale * 60, delta) for each in k])
        return hypergeom.pmf(k, m + 60, errors, m) @ (found < (errors - k) / 60)

    assert relative(m) <= delta < relative(1000 * m)
    assert max(transductive(errors, 1) for errors in range(0, 101, 5)) <= delta < transductive(41, 1000)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.relative(0.1, 0.1, 0, 10, 0.05, 1), "eta"),
        (lambda: bounds.relative(0.1, 0.1, 0, 10, 0.05, 0), "eta"),
        (lambda: bounds.relative(0.6, 0.6, 0, 10, 0.05, 0.5), "worse . better"),
        (lambda: bounds.transductive(0.1, 0, 10, 0, 0.05), "batch"),
        (lambda: bounds.transductive(0.1, math.nan, 10, 5, 0.05), "kl"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_an_infinite_kl_is_vacuous():
    assert (
        bounds.relative(0, 1, math.inf, 10, 0.05, 0.5) == bounds.transductive(0, math.inf, 10, 5, 0.05) == 1
    )
