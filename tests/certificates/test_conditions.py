"""Conditions of the theorems that the user's own code, or the user's own choices, can break."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import pytest
from numpyro import distributions
from numpyro.distributions.transforms import AffineTransform

import gibbspost as gp
from gibbspost.models.user import prior as user_prior
from gibbspost.sampling.kernels.traced.start_checks import probe
from tests.editing import edited
from tests.exact import noisy_halfplane
from tests.finite_classes import Thresholds, noisy_threshold
from tests.sampling.support import PLAIN, TINY, problem_of, tiny

DATA = noisy_threshold(200, 0)
HONEST = Thresholds([0.3, 0.5, 0.7]).model
SORTED_COINS = DATA[0], np.repeat([-1, 1], 100)


def by_position(X):
    return np.where(np.arange(len(X)) < len(X) / 2, -1, 1)


def by_batch_median(X):
    return np.where(X[:, 0] > np.median(X[:, 0]), 1, -1)


CERTIFICATES = {
    "sample": lambda model, data: gp.sample(data, 1.0, model=model, draws=2).certificate(),
    "local": lambda model, data: gp.sweep(data, [1.0], model=model).local_bound(),
    "select": lambda model, data: gp.select(data, [HONEST, model], draws=2).certificate(),
    "select_local": lambda model, data: gp.select(data, [HONEST, model], draws=2).certificate(
        method="partially_local"
    ),
    "klvote": lambda model, data: gp.KLVote(model=model).fit(*data).certificate(),
}


@pytest.mark.parametrize("path", CERTIFICATES)
def test_voters_that_look_at_the_batch_are_not_guaranteed(path):
    for voter, data in ((by_position, SORTED_COINS), (by_batch_median, DATA)):
        found = CERTIFICATES[path](gp.Voters([*HONEST.classifiers, voter]), data)
        assert not found.guaranteed
        assert "Voter 3 " in found.assumptions[0]
    honest = CERTIFICATES[path](HONEST, DATA)
    assert honest.guaranteed
    assert sum("each row alone" in line for line in honest.assumptions) == 1


def test_a_voter_cannot_change_the_rows():
    def shifting(X):
        X -= 0.5
        return np.sign(X[:, 0])

    X = DATA[0].copy()
    with pytest.raises(ValueError, match="read-only"):
        gp.sample((X, DATA[1]), 1.0, model=gp.Voters([shifting]))
    np.testing.assert_array_equal(X, DATA[0])


def test_keeping_the_best_of_several_tries_is_warned_of():
    for found in (CERTIFICATES["sample"](HONEST, DATA), gp.PBGD().fit(*DATA).certificate()):
        assert any("delta / K" in line for line in found.assumptions)


def test_a_given_c_is_an_assumption_of_the_vote_too():
    post = gp.sample(DATA, 1.0, model=HONEST, draws=2)
    for c in (None, 0.5):
        lines = post.certificate(of="vote", method="catoni", c=c).assumptions
        assert sum("Catoni's c" in line for line in lines) == (c is not None)


def test_a_local_bound_names_its_own_predictor():
    found = gp.sweep(DATA, [0.01], model=HONEST).local_bound()
    assert any(f"lam = {found.to_dict()['lam']!r}" in line for line in found.assumptions)


@pytest.mark.parametrize("khat", [-50.0, np.nan])
def test_an_impossible_khat_spoils_a_mixture(khat):
    mixed = gp.select(DATA, [HONEST, HONEST], draws=2)
    first, second = mixed.posteriors
    broken = edited(second, evidence=replace(second._record.evidence, kl=khat))
    assert mixed.certificate().guaranteed
    assert not edited(mixed, posteriors=(first._record, broken._record)).certificate().guaranteed


def test_holdout_knows_the_training_rows_of_every_result():
    data = noisy_halfplane()
    fitted = [
        tiny(data).predict,
        gp.GibbsClassifier(lam=0.5, model=PLAIN, **TINY).fit(*data),
        gp.select(data, [HONEST], draws=2),
        gp.PBGD().fit(*data).predict,
    ]
    for classifier in fitted:
        assert not gp.holdout(classifier, data).guaranteed
        assert gp.holdout(classifier, noisy_halfplane(seed=1)).guaranteed


def test_a_prior_has_no_density_where_it_has_no_draws():
    def prior():
        """Its declared support is the whole line, but its draws lie in [0, 2]."""
        stretched = distributions.TransformedDistribution(distributions.Uniform(), AffineTransform(0.0, 2.0))
        return numpyro.sample("w", stretched)

    with numpyro.validation_enabled(False):
        density = jax.jit(jax.vmap(lambda z: user_prior.log_density(prior, {"w": ()}, z)))
        inside, outside = density(np.array([[1.0], [5.0]]))
    assert inside == pytest.approx(np.log(0.5))
    assert outside == -np.inf


def test_a_checkpoint_tells_apart_priors_whose_draws_have_the_same_energies():
    def problem(scale):
        def prior():
            return numpyro.sample("w", distributions.Normal(0, scale).expand([2]))

        return problem_of(noisy_halfplane(), gp.Model(prior, lambda w, X: X @ w))

    narrow = problem(1.0)
    wide = problem(3.0)
    assert not np.array_equal(probe(narrow.target), probe(wide.target))
    assert any("log_prob" in line for line in narrow.setup.terms.assumptions)
