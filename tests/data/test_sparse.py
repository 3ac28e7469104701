"""Sparse rows give what their dense copy gives, and rows that are too wide get a remedy that works."""

import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import SparseRandomProjection
from sklearn.utils import get_tags

import gibbspost as gp
from gibbspost.api.problem import split_for
from gibbspost.data import read
from gibbspost.data.sparse import SparseRows
from gibbspost.models.families.linear import LinearFeatures
from gibbspost.models.scaling import fit_scaling
from tests.sampling.support import TINY

RNG = np.random.default_rng(0)
X = np.where(RNG.random((48, 2)) < 0.7, RNG.standard_normal((48, 2)), 0)
Y = X[:, 0] + 0.3 * RNG.standard_normal(48) > 0
ESTIMATORS = [gp.GibbsClassifier(lam=0.5, **TINY), gp.PBGD(), gp.MinCq(), gp.KLVote(), gp.PBSC()]

# Each message has three words of its own class, and three of any.
SPAM = RNG.random(500) < 0.5
TEXTS = [
    " ".join(
        [*(f"w{spam}{i}" for i in RNG.integers(8, size=3)), *(f"w{i}" for i in RNG.integers(999, size=3))]
    )
    for spam in SPAM
]


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_an_estimator_takes_sparse_rows_as_it_takes_dense_ones(estimator, form):
    dense = clone(estimator).fit(X, Y)
    found = clone(estimator).fit(form(X), Y)
    assert get_tags(found).input_tags.sparse
    assert found.certificate() == dense.certificate()
    np.testing.assert_array_equal(found.predict(form(X)), dense.predict(X))
    assert found.evaluate(form(X), Y) == dense.evaluate(X, Y)


@pytest.mark.parametrize("remedy", [SparseRandomProjection, HashingVectorizer])
def test_the_remedy_for_too_many_columns_works_as_it_is_written(remedy):
    wide = HashingVectorizer(n_features=2**17)
    learner = gp.PBGD(model=gp.Linear(standardize=False))
    with pytest.raises(ValueError, match="131,072 columns") as refusal:
        make_pipeline(wide, learner).fit(TEXTS, SPAM)
    step = eval(re.search(rf"{remedy.__name__}\(.*?\)", str(refusal.value))[0])
    steps = [step] if remedy is HashingVectorizer else [wide, step]
    pipeline = make_pipeline(*steps, learner).fit(TEXTS[:400], SPAM[:400])
    assert pipeline.score(TEXTS[400:], SPAM[400:]) > 0.9
    assert learner.certificate().guaranteed and learner.certificate().bound < 0.45
    # The map is the same whatever the rows, so it is part of a prior that has not seen them.
    other = make_pipeline(*map(clone, steps)).fit(["quite", "other", "words"])
    assert (other.transform(TEXTS) != pipeline[:-1].transform(TEXTS)).nnz == 0


def test_rows_that_would_not_fit_in_memory_are_refused_before_they_are_made_dense():
    rows = sparse.csr_array((1_000_000, 100_000))
    labels = np.arange(1_000_000) % 2
    for fit in (gp.PBGD().fit, gp.GibbsClassifier().fit, lambda *data: gp.sample(data)):
        with pytest.raises(ValueError, match=r"sparse 1,000,000 × 100,000 matrix.*SparseRandomProjection"):
            fit(rows, labels)


QUICK = {"lam": 0.002, "chains": 2, "draws": 32, "particles": 32, "progress": False}


def categories(rows, levels):
    """(three columns of codes, their one-hot matrix, labels that depend on them)."""
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=(rows, 3))
    places = (codes + levels * np.arange(3)).ravel()
    matrix = sparse.csr_array((np.ones(places.size), places, 3 * np.arange(rows + 1)))
    return codes, matrix, matrix @ rng.standard_normal(3 * levels) + rng.standard_normal(rows) > 0


@pytest.fixture(scope="module")
def large():
    _, matrix, y = categories(30_000, 50)
    return matrix, y, gp.sample((matrix, y), **QUICK)


@pytest.mark.parametrize("form", ["SciPy", "text columns"])
def test_a_run_takes_far_less_memory_than_one_dense_copy(form, large):
    codes, matrix, y = categories(100_000, 100)
    rows = matrix if form == "SciPy" else pd.DataFrame(codes, columns=list("abc")).astype("category")
    tracemalloc.start()
    post = gp.sample((rows, y), **QUICK)
    post.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert post.certificate().guaranteed
    assert peak < 0.5 * 8 * 100_000 * 300


def test_the_certified_risk_of_sparse_rows_is_that_of_the_draws_on_dense_ones(large):
    matrix, y, post = large
    setup = post._record.setup
    scores = post.draws["w"].reshape(-1, 151) @ setup.predictor.features.transform(matrix.toarray()).T
    certified = split_for(gp.Linear(), read((matrix, y)), None, 0).split.certified_rows
    assert post.certificate().risk == pytest.approx(((scores > 0) != y)[:, certified].mean(), abs=1e-12)
    np.testing.assert_allclose(post.predict_proba(matrix)[:, 1], (scores > 0).mean(axis=0))
    assert post.certificate() == gp.sample((matrix.toarray(), y), **QUICK).certificate()


def test_results_on_sparse_rows_are_saved_verified_and_continued(large, tmp_path):
    matrix, y, post = large
    post.save(tmp_path / "post.nc")
    assert gp.verify(tmp_path / "post.nc", (matrix, y)).bound == pytest.approx(post.certificate().bound)
    path = gp.sweep((matrix, y), [0.001, 0.002], chains=2, particles=32, progress=False)
    path.save(tmp_path / "bare.nc")
    path.save(tmp_path / "whole.nc", include_rows=True)
    again = gp.load(tmp_path / "bare.nc", data=(matrix, y)), gp.load(tmp_path / "whole.nc")
    expected = path.posterior(0.002, draws=4).draws["w"]
    for other in (*again, pickle.loads(pickle.dumps(path))):
        np.testing.assert_array_equal(other.posterior(0.002, draws=4).draws["w"], expected)


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_sparse_features_are_the_dense_ones(standardize, intercept, size):
    rng = np.random.default_rng(0)
    rows = size * np.where(rng.random((200, 6)) < 0.2, rng.standard_normal((200, 6)), 0)
    columns = np.array([4, 0, 1, 5])
    scaling = fit_scaling(rows[:30, columns], standardize=standardize, center=intercept)
    features = LinearFeatures(columns, scaling, intercept, ())
    found = np.asarray(features.unit(SparseRows.of(sparse.csr_array(rows))))
    expected = features.unit(rows)
    np.testing.assert_allclose(found, expected, atol=1e-14)
    np.testing.assert_array_equal(found.any(axis=1), expected.any(axis=1))


def test_a_bad_entry_of_a_large_sparse_matrix_is_named(large):
    matrix = large[0].tolil()
    matrix[1234, 56] = np.nan
    with pytest.raises(ValueError, match="NaN in row 1234, column 56"):
        gp.sample((matrix, large[1]))


def test_copied_sparse_rows_void_the_guarantee_of_a_hold_out():
    rng = np.random.default_rng(0)
    rows = HashingVectorizer().transform(
        " ".join(f"w{word}" for word in rng.integers(9999, size=30)) for _ in range(300)
    )
    y = np.arange(300) % 2

    def is_guaranteed(chosen):
        return gp.holdout(lambda X: np.zeros(X.shape[0], int), (rows[chosen], y[chosen])).guaranteed

    assert is_guaranteed(np.arange(300))
    assert not is_guaranteed(np.arange(300) % 100)


def test_a_regression_hold_out_does_not_make_its_rows_dense():
    _, matrix, y = categories(100_000, 5000)
    loss = gp.Loss("squared", value_range=(0, 1))
    tracemalloc.start()
    found = gp.holdout(lambda X: np.zeros(X.shape[0]), (matrix, y / 2), loss=loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.risk == pytest.approx(y.mean() / 4)
    assert peak < 50e6


@pytest.mark.parametrize("rows", [60, 61])
def test_a_matrix_with_about_as_many_columns_as_rows(rows, monkeypatch):
    data = sparse.eye_array(rows, 60, format="csr"), np.arange(rows) % 2
    dense = gp.sample(data, **QUICK).certificate()
    monkeypatch.setattr("gibbspost.data.sparse.MIN_SIZE", 1)
    assert gp.sample(data, **QUICK).certificate().bound == pytest.approx(dense.bound, abs=0.05)


def test_repeated_entries_give_the_hash_of_the_dense_copy():
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(30_000), 20), rng.zipf(2, 600_000) % 150
    matrix = sparse.coo_array((rng.random(600_000), places))
    held, dense = (read((rows, np.arange(30_000) % 2)) for rows in (matrix, matrix.toarray()))
    assert isinstance(held.table, SparseRows)
    assert (held.fingerprint, held.contents) == (dense.fingerprint, dense.contents)
