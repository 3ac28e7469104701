"""`select`: its weights, the rows that it certifies, and the bounds on its mixture."""

import numpy as np
import pytest
from scipy import stats

import gibbspost as gp
from gibbspost import bounds
from gibbspost.certificates.gibbs import catoni_grid
from tests.exact import Arcs, noisy_halfplane
from tests.finite_classes import Thresholds, noisy_threshold, reserve_rows_for_voters

CLASSES = [Thresholds([0.2, 0.47]), Thresholds(np.linspace(0, 1, 31)), Thresholds([0.1, 0.9])]
MODELS = [each.model for each in CLASSES]
PRIOR = np.array([0.2, 0.5, 0.3])
ROWS = noisy_threshold(200, 0)
PLANE = gp.Linear(standardize=False, intercept=False)
DATA = noisy_halfplane()
FIRST_COLUMN = gp.Voters([lambda X: np.sign(X[:, 0]), lambda X: -np.sign(X[:, 0])])


@pytest.fixture(scope="module")
def exact():
    return gp.select(ROWS, MODELS, weights=[2, 5, 3])


@pytest.fixture(scope="module")
def mixed():
    return gp.select(DATA, [PLANE, FIRST_COLUMN], draws=250)


def log_z(lam):
    return np.array([each.log_z(ROWS, lam) for each in CLASSES])


def test_the_weights_follow_the_fall_in_free_energy(exact):
    expected = PRIOR * np.exp((log_z(exact.lam) - log_z(exact.beta)) / 2)
    np.testing.assert_allclose(exact.weights, expected / expected.sum())
    assert exact.lam in catoni_grid(200)
    assert 0.01 < exact.weights[0] < 0.99


def test_every_bound_is_evaluated_at_the_weights_that_predict(exact):
    nu = exact.weights
    lam = exact.lam
    beta = exact.beta
    inner = [each.weights(ROWS, lam) for each in CLASSES]
    risk = nu @ [weights @ each.errors(ROWS) / 200 for weights, each in zip(inner, CLASSES, strict=True)]
    kl = stats.entropy(nu, PRIOR) + nu @ [stats.entropy(weights, np.ones(len(weights))) for weights in inner]
    assert exact.evaluate(ROWS).gibbs_risk == pytest.approx(risk)
    share = 0.05 / (4 * len(catoni_grid(200)))
    ends = (log_z(lam), log_z(beta))
    inside = [log_z(value) for value in bounds.two_step_temperatures(lam, beta)]
    expected = {
        "seeger": bounds.seeger(risk, kl, 200, 0.05),
        "partially_local": bounds.partially_local(nu, PRIOR, *ends, 200, lam, beta, share),
        "two_step": min(
            bounds.two_step(nu, PRIOR, *ends, *inside, 200, lam, beta, share / 3, xi)
            for xi in (0.02, 0.05, 0.1)
        ),
    }
    for method, bound in expected.items():
        found = exact.certificate(method=method)
        assert found.guaranteed
        assert (found.bound, found.risk) == pytest.approx((bound, risk))
        assert sum(found.ledger.values()) == pytest.approx(0.05)


def test_the_mixture_predicts_with_its_weights(exact):
    grid = np.linspace(0, 1, 101)[:, None] + 1e-3
    chance = exact.weights @ [
        each.weights(ROWS, exact.lam) @ (each.cuts[:, None] < grid.T) for each in CLASSES
    ]
    np.testing.assert_allclose(exact.predict_proba(grid)[:, 1], chance, atol=1e-9)
    np.testing.assert_array_equal(exact.predict(grid), np.where(chance > 0.5, 1, -1))
    drawn = exact.predict_gibbs(np.repeat(grid[48:49], 4000, axis=0), seed=0)
    assert np.mean(drawn == 1) == pytest.approx(chance[48], abs=4 * 0.5 / np.sqrt(4000))


def test_a_candidates_own_certificate_pays_for_its_prior_weight(exact):
    assert [post.certificate().penalty for post in exact.posteriors] == pytest.approx(-np.log(PRIOR))
    left_out = gp.select(ROWS, MODELS, weights=[1, 0, 1])
    assert left_out.weights[1] == 0
    assert left_out.certificate().guaranteed
    assert not left_out.posteriors[1].certificate().guaranteed


def test_a_sampled_mixture_pays_for_the_whole_grid_and_has_only_a_global_guarantee(mixed):
    found = mixed.certificate()
    grid = catoni_grid(48)
    arcs = Arcs(*DATA)
    assert mixed.lam in grid
    assert found.guaranteed
    assert found.penalty == pytest.approx(np.log(len(grid)))
    assert found.risk == pytest.approx(mixed.evaluate(DATA).gibbs_risk)
    assert mixed.posteriors[0].log_z == pytest.approx(arcs.log_z(mixed.lam), abs=0.3)
    for method in ("partially_local", "two_step"):
        assert "log Z was sampled" in mixed.certificate(method=method).assumptions[0]
    assert str(mixed).count("an estimate, not guaranteed") == 2


def test_the_pilots_end_the_annealing_before_the_grid_does(monkeypatch):
    from gibbspost.api import select as selecting

    tops = []
    sweep_problem = selecting.sweep_problem

    def recording(problem, top, *rest):
        tops.append(top)
        return sweep_problem(problem, top, *rest)

    monkeypatch.setattr(selecting, "sweep_problem", recording)
    gp.select(DATA, [PLANE], draws=5)
    gp.select(DATA, [FIRST_COLUMN])
    assert 0.5 < tops[0] < tops[1] == catoni_grid(48)[-1]


def test_only_rows_that_no_prior_saw_are_certified():
    learned = gp.LearnedPrior(PLANE, fraction=0.5)
    selection = gp.select(DATA, [FIRST_COLUMN, learned], lam=1, draws=20)
    unseen = gp.sweep(DATA, [0], model=learned)._record.training.certified
    found = selection.certificate()
    assert found.guaranteed
    assert [each.certificate().m for each in (selection, *selection.posteriors)] == [24] * 3
    assert found.risk == pytest.approx(selection.evaluate((DATA[0][unseen], DATA[1][unseen])).gibbs_risk)
    assert found.risk != pytest.approx(selection.evaluate(DATA).gibbs_risk)


def test_reserve_rows_make_only_the_two_step_bound_an_estimate(monkeypatch):
    reserve_rows_for_voters(monkeypatch)
    selection = gp.select(ROWS, MODELS, reserve=20)
    methods = ("seeger", "partially_local", "two_step")
    assert [selection.certificate(method=method).guaranteed for method in methods] == [True, True, False]


def test_one_leaking_prior_spoils_every_guarantee():
    selection = gp.select(DATA, [FIRST_COLUMN, gp.Linear(intercept=False)], lam=1, reserve=0, draws=5)
    assert not selection.certificate().guaranteed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "not empty"),
        ({"models": PLANE}, "list of models"),
        ({"weights": [1, -1, 1]}, "weights"),
        ({"weights": [1, np.nan, 1]}, "weights"),
        ({"weights": [1, 1]}, "wrong length"),
        ({"weights": [0, 0, 0]}, "all be 0"),
        ({"lam": 0}, "lam"),
        ({"lam": "best"}, "auto"),
        ({"delta": 0}, "delta"),
        ({"loss": "hinge"}, "no range"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gp.select(ROWS, **{"models": MODELS, **options})
