"""The prior owes nothing to the certified rows, and a result keeps predicting what was certified.

The files named older_* were saved by version 0.1.0, which centred the kernel on all rows and probed functions
without the data's ranges. The kernels are on `X`, with and without the sentinel, and the voters are `cuts()`.
"""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from sklearn.tree import DecisionTreeClassifier

import gibbspost as gp
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.models.families.kernel import fit_kernel, gram_features
from gibbspost.storage.placeholders import with_functions, without_functions

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = np.random.default_rng(0).standard_normal((24, 2))
Y = (X[:, 0] > 0).astype(int)
SPOILED = X.copy()
SPOILED[3, 1] = 99999999999.0
KERNEL = gp.Kernel(gamma=1.0, standardize=False)
WAGES = np.linspace(2e4, 1e5, 400)[:, None]


def cuts(*values):
    return gp.Voters([lambda X, cut=cut: (X[:, 0] > cut).astype(int) for cut in values or (4e4, 6e4, 8e4)])


@pytest.mark.parametrize(
    "rows", [X, SPOILED, X + 1e9, np.where(X > 1, 1e200, X)], ids=["plain", "sentinel", "far", "huge"]
)
def test_each_kernel_value_comes_from_its_own_two_rows(rows):
    with np.errstate(over="ignore"):
        exact = np.exp(-((rows[:, None] - rows) ** 2).sum(axis=2))
    kernel = fit_kernel(KERNEL, rows)
    np.testing.assert_allclose(kernel.gram(rows, rows), exact, rtol=0, atol=1e-11)
    assert gram_features(kernel, rows).reproduces_kernel()


def test_a_sentinel_does_not_move_the_default_width():
    widths = [fit_kernel(gp.Kernel(standardize=False), rows).gamma for rows in (X, SPOILED)]
    assert widths[1] == pytest.approx(widths[0], rel=0.3)


def test_features_longer_than_one_are_a_fault(monkeypatch):
    def stretched(kernel, rows):
        features = gram_features(kernel, rows)
        return replace(features, projection=1.001 * features.projection)

    monkeypatch.setattr("gibbspost.models.families.kernel.gram_features", stretched)
    assert "Gram matrix" in gp.PBGD(model=KERNEL).fit(X, Y).certificate().assumptions[0]
    assert "Gram matrix" in setup_of((X, Y), KERNEL, gp.Loss("zero_one")).terms.faults[0]


def test_an_older_files_kernel_is_checked(tmp_path):
    assert gp.load(FIXTURES / "older_sound_kernel.nc").certificate().guaranteed
    gp.load(FIXTURES / "older_sentinel_kernel.nc").save(tmp_path / "again.nc")
    found = gp.load(tmp_path / "again.nc").certificate()
    assert not found.guaranteed
    assert "Gram matrix" in found.assumptions[0]


@pytest.mark.parametrize("rows", [X, SPOILED], ids=["sound", "sentinel"])
def test_an_older_pickles_kernel_voters_are_checked(rows):
    fitted = gp.PBSC(model=KERNEL, aligned=False).fit(rows, Y)
    assert pickle.loads(pickle.dumps(fitted)).certificate().guaranteed
    fitted._terms = copy.copy(fitted._terms)
    del vars(fitted._terms)["seen"], fitted._terms.provenance["split_key"]
    assert pickle.loads(pickle.dumps(fitted)).certificate().guaranteed == (rows is X)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: tree,
        lambda tree: tree.predict,
        lambda tree: lambda rows: tree.predict(rows),
        lambda tree: lambda rows, trees=(tree,): trees[0].predict(rows),
        lambda tree: eval("lambda rows: tree.predict(rows)", {"tree": tree}),
    ],
    ids=["estimator", "method", "closure", "default", "global"],
)
def test_refitting_a_voter_changes_no_result(wrap, tmp_path):
    tree = DecisionTreeClassifier().fit([[-1, 0], [1, 0]], [0, 1])
    model = gp.Voters([wrap(tree)])
    post = gp.sample((X, Y), model=model)
    post.save(tmp_path / "post.nc")
    results = [post, gp.load(tmp_path / "post.nc", model=model), gp.KLVote(model=model).fit(X, Y)]
    tree.fit(X, 1 - Y)
    for result in results:
        np.testing.assert_array_equal(result.predict(X), Y)
    assert gp.sample((X, Y), model=model).risk == 1  # A new run takes the voter as it is now.


def test_voters_are_checked_where_the_data_lies(tmp_path):
    gp.sample((WAGES, (WAGES[:, 0] > 6e4) * 1), model=cuts()).save(path := tmp_path / "post.nc")
    assert gp.load(path, model=cuts()).predict([[5e4], [7e4]]).tolist() == [0, 1]
    for other in (cuts(8e4, 4e4, 6e4), cuts(4e4, 6.01e4, 8e4)):
        with pytest.raises(ValueError, match="does not reproduce"):
            gp.load(path, model=other)


def setup_of(data, model, loss):
    return make_problem(model, loss, split_for(model, read_for(loss, data, None, ()), None, 0), 0).setup


def test_a_model_and_a_loss_are_checked_where_the_data_lies():
    def model(cap=7e4):
        return gp.Model(
            lambda: numpyro.sample("w", dist.Normal()), lambda w, X: w * jnp.minimum(X[:, 0], cap)
        )

    def loss(cap=7e4):
        return gp.Loss(lambda scores, y: jnp.abs(scores - jnp.minimum(y, cap)), task="regression")

    saved = without_functions(setup_of((WAGES, WAGES[:, 0]), model(), loss()))
    assert with_functions(saved, model(), loss()).loss.fn(1.0, 3.0) == 2
    for other in ((model(8e4), loss()), (model(), loss(8e4))):
        with pytest.raises(ValueError, match="does not reproduce"):
            with_functions(saved, *other)


def test_an_older_file_refuses_voters_that_it_cannot_tell_apart():
    assert gp.load(FIXTURES / "older_voters.nc").certificate().guaranteed
    with pytest.raises(ValueError, match="cannot tell them apart"):
        gp.load(FIXTURES / "older_voters.nc", model=cuts(8e4, 4e4, 6e4))
    swept = gp.load(FIXTURES / "older_voters_sweep.nc", model=cuts())
    assert swept.posterior().predict([[5e4], [7e4]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="errors on the training rows"):
        gp.load(FIXTURES / "older_voters_sweep.nc", model=cuts(8e4, 4e4, 6e4))


def test_a_prior_mean_keeps_its_shape():
    mean = np.arange(12.0).reshape(4, 3)
    for model in (
        gp.Linear(prior_mean=mean),
        copy.deepcopy(replace(gp.Linear(prior_mean=mean), prior_scale=2)),
    ):
        np.testing.assert_array_equal(model.weight_prior(4, 3)[0], mean)
    np.testing.assert_array_equal(gp.Linear(prior_mean=[[1, 2, 3]]).weight_prior(3)[0], [[1], [2], [3]])
    rows = np.c_[X, X[:, 0] ** 2]
    for wrong, message in ((mean.T, "Transpose it"), (mean.ravel(), "12 entries")):
        with pytest.raises(ValueError, match=message):
            gp.sample((rows, np.arange(24) % 3), 1.0, model=gp.Linear(prior_mean=wrong))
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        gp.PBGD(model=gp.Linear(prior_mean=np.eye(2))).fit(rows, Y)
