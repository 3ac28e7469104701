"""One draw, another loss and one class: the numbers are those of a plain count, and the right Khat."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost import bounds
from gibbspost.data import Rows, permutation
from gibbspost.models.scoring.ensemble import Ensemble
from gibbspost.records.measuring import measure_ensemble
from gibbspost.records.pick import draws_khat, pick_chain

pytestmark = pytest.mark.usefixtures("split_by_place")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = (X[:, 0] + RNG.normal(size=120) > 0.3).astype(int)
PLAIN = gp.Linear(standardize=False, intercept=False)
RUN = {"chains": 2, "particles": 8, "draws": 5, "progress": False}
MATRIX = np.array([[0, 1], [5, 0]])
COSTS = gp.Loss.costs(MATRIX)


def cuts(column, count=4):
    return gp.Voters([lambda X, at=at: X[:, column] > at for at in np.linspace(-1, 1, count)])


@pytest.fixture(scope="module")
def post():
    return gp.sample((X, Y), 0.5, model=PLAIN, **RUN)


def test_the_draws_bound_is_seegers_at_its_own_risk_and_khat(post):
    found = post.certificate(of="draw")
    errors = (post.predict_draw(X) != Y).sum()
    khat = -post.log_z - 0.5 * errors
    assert found.bound == pytest.approx(bounds.seeger(errors / 120, max(khat, 0), 120, 0.05))
    assert post.evaluate((X, Y)).draw_risk == pytest.approx(errors / 120)
    assert "predict_draw" in repr(post)


def test_the_draw_answers_alike_row_by_row_and_after_saving(post, tmp_path):
    post.save(tmp_path / "post.nc")
    loaded = gp.load(tmp_path / "post.nc")
    assert [loaded.predict_draw(row[None])[0] for row in X] == post.predict_draw(X).tolist()
    asked = {"of": "draw", "given": 1, "loss": COSTS}
    assert loaded.certificate(**asked).to_dict() == post.certificate(**asked).to_dict()


def test_only_a_pick_in_proportion_to_zhat_is_unbiased():
    """Each chain is one draw of a fair coin. The weight exp(-Khat) must give either side half of the mass."""
    rng = np.random.default_rng(0)
    energy = np.array([0.0, 3.0])
    mass = np.zeros((2, 2))
    for sides in rng.integers(2, size=(3000, 2)):
        log_z = -energy[sides]
        for rule, chain in enumerate((pick_chain(log_z, rng), 0)):
            mass[rule, sides[chain]] += np.exp(-draws_khat(log_z, 1.0, energy[sides[chain]])) / 3000
    np.testing.assert_allclose(mass[0], 0.5, atol=0.12)  # Three and a half standard errors.
    assert mass[1, 1] > 2


@pytest.mark.parametrize("seed", range(3))
def test_a_mixtures_draw_pays_the_ratio_of_its_chance_to_its_prior(seed):
    models = [cuts(0), cuts(0, 9)]
    prior = np.array([0.1, 0.9])
    mixture = gp.select((X, Y), models, weights=prior, lam=0.2, draws=2, seed=seed)
    found = mixture.certificate(of="draw")
    index = found.to_dict()["model_index"]
    voter = mixture.posteriors[index].draws["voter"][0, 0]
    votes = [h(X) for h in models[index].classifiers]
    weights = np.exp(-0.2 * (np.array(votes) != Y).sum(axis=1))
    ratio = mixture.weights[index] / prior[index] * weights[voter] / weights.mean()
    assert found.kl == pytest.approx(max(np.log(ratio), 0))
    assert (mixture.predict_draw(X) == votes[voter]).all()


@pytest.mark.parametrize("model", [cuts(0), PLAIN])
def test_a_draw_from_a_sweep_pays_once_for_its_lam(model):
    swept = gp.sweep((X, Y), [0.1, 0.3, 0.5], model=model, chains=2, particles=8, progress=False)
    assert swept.posterior(draws=2).certificate(of="draw").penalty == pytest.approx(np.log(3))
    with pytest.raises(ValueError, match=r"posterior\(lam\)"):
        swept.certificate(of="draw")


def test_a_class_under_costs_with_groups_and_weights_is_a_mean_over_its_groups():
    groups = np.arange(120) % 50
    weights = np.linspace(0.5, 2, 120)
    post = gp.sample((X, Y), 0.5, model=PLAIN, groups=groups, sample_weight=weights, **RUN)
    named = post.predict_draw(X)
    energy = (weights * (named != Y) / np.bincount(groups)[groups]).sum()
    for label in (0, 1, None):
        rows = np.ones(120, bool) if label is None else label == Y
        means = [MATRIX[Y, named][rows & (groups == group)].mean() for group in set(groups[rows])]
        found = post.certificate(of="draw", loss=COSTS, given=label)
        top = MATRIX[Y[rows]].max()
        assert (found.m, found.risk) == (len(means), pytest.approx(np.mean(means)))
        assert found.kl == pytest.approx(max(-post.log_z - 0.5 * energy, 0), abs=1e-4)
        assert found.bound == pytest.approx(top * bounds.seeger(found.risk / top, found.kl, found.m, 0.05))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_fast_count_is_the_plain_one_with_ties_and_nans(classes):
    rng = np.random.default_rng(classes)
    rows = Rows(rng.integers(-1, 2, (1100, 2)).astype(float), rng.integers(classes, size=1100))
    setup = gp.sample(rows[:2], 0.0, model=PLAIN, **RUN)._record.setup
    w = rng.integers(-2, 3, (2, 256, 2, classes)[: classes + 1]).astype(float)
    w[0, 0] = np.nan
    scores = np.einsum("id,cnd...->cni...", setup.predictor.rows(rows.X), w)
    scores = np.stack([-scores, scores], axis=-1) if classes == 2 else scores
    own = np.take_along_axis(scores, rows.y[None, None, :, None], axis=3)
    wrong = (scores < own).sum(axis=3) < classes - 1
    ensemble = Ensemble(setup.predictor, setup.loss, {"w": w}, np.full((2, 256), 1 / 256))
    assert (ensemble.run_losses(rows)[0] * 256 == wrong.sum(axis=1)).all()
    counts = measure_ensemble(ensemble, rows, np.arange(classes), kl=0, exact=False).counts
    by_class = [wrong[..., rows.y == code].mean() for code in range(classes)]
    np.testing.assert_allclose(counts.risks, [*by_class, wrong.mean()], rtol=1e-12)


def test_an_unbounded_loss_is_tuned_for_the_error_rate_and_evaluated_in_named_units():
    tuned, cold = (
        gp.sample((X, Y), lam, model=PLAIN, loss="logistic", sampler="slice", **RUN) for lam in ("auto", 50)
    )
    assert tuned.certificate(loss="zero_one").bound < cold.certificate(loss="zero_one").bound
    with pytest.raises(ValueError, match='loss="zero_one"'):
        tuned.certificate()
    tested = tuned.evaluate((X, Y))
    assert tested.draw_risk == pytest.approx((tuned.predict_draw(X) != Y).mean())
    assert repr(tested).count("(error rate)") == 2


def test_costs_are_evaluated_as_costs():
    post = gp.sample((X, Y), 0.1, model=cuts(0), loss=COSTS)
    tested = post.evaluate((X, Y))
    assert tested.draw_risk == pytest.approx(MATRIX[Y, post.predict_draw(X)].mean())
    assert tested.vote_risk == pytest.approx(MATRIX[Y, post.predict(X)].mean())
    assert "error rate" not in repr(tested)


def test_the_classifier_has_the_posteriors_draw(post):
    fitted = gp.GibbsClassifier(lam=0.5, model=PLAIN, **RUN).fit(X, Y)
    assert (fitted.predict_draw(X) == post.predict_draw(X)).all()
    assert fitted.certificate(of="draw", given=1) == post.certificate(of="draw", given=1)
    assert gp.verify(fitted, (X, Y)).bound == pytest.approx(post.certificate().bound)


def test_an_exact_kernel_says_why_it_has_no_draw():
    post = gp.sample((X, Y), 0.0, model=gp.Kernel(), **RUN)
    for ask in (lambda: post.predict_draw(X), lambda: post.certificate(of="draw")):
        with pytest.raises(ValueError, match=r"fresh noise.*Kernel\(features=512\)"):
            ask()
    assert np.isnan(post.evaluate((X, Y)).draw_risk)
    assert "There is no predict_draw" in repr(post)


def test_a_class_with_no_certified_rows_is_refused():
    labels = np.zeros(120, int)
    labels[permutation(120, 0)[:3]] = 1
    with pytest.raises(ValueError, match="class 1 has no certified rows"):
        gp.sample((X, labels), 0.0, **RUN).certificate(given=1)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"given": 2}, "one of the classes"),
        ({"given": [0, 1]}, "one of the classes"),
        ({"loss": gp.Loss.costs(1 - np.eye(3))}, "shape 3 × 3, but the target has 2"),
        ({"loss": "hinge"}, "To certify hinge, sample it"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(post, asked, message):
    with pytest.raises(ValueError, match=message):
        post.certificate(**asked)
