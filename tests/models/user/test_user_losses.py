"""Losses: their formulas, their ranges, and those with no gradient or with NaNs."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost import bounds
from gibbspost.models.target import Target
from gibbspost.models.user.functions import precision
from gibbspost.sampling.kernels.registry import find
from tests.exact import noisy_halfplane
from tests.models.user.examples import constant
from tests.sampling.support import LIMIT, chain_misfit, problem_of, thorough, tiny, z_misfit

X, LABELS = noisy_halfplane()
y = 1 + np.random.default_rng(0).standard_normal(48)
LOCATION = gp.Model(lambda: numpyro.sample("location", dist.Normal()), constant)
GRID = np.linspace(-8, 8, 32_001)


def assert_matches_quadrature(post, losses):
    """`losses` is GRID × rows, under the prior of `LOCATION`."""
    mass = stats.norm.pdf(GRID) * np.exp(-post.lam * losses.sum(axis=1))
    for power in (1, 2):
        assert chain_misfit(post.draws["location"] ** power, np.average(GRID**power, weights=mass)) < LIMIT
    assert z_misfit(post, np.log(mass.sum() * (GRID[1] - GRID[0]))) < LIMIT


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (gp.Loss("zero_one"), [0, 1, 1]),
        (gp.Loss("probit"), stats.norm.cdf([-2, 0.5, 0])),
        (gp.Loss("hinge"), [0, 1.5, 1]),
        (gp.Loss("logistic"), np.log1p(np.exp([-2, 0.5, 0]))),
        (gp.Loss("exponential"), np.exp([-2, 0.5, 0])),
        (gp.Loss("squared"), [1, 2.25, 1]),
        (gp.Loss("absolute"), [1, 1.5, 1]),
        (gp.Loss.quantile(0.9), [0.1, 0.15, 0.9]),
    ],
    ids=str,
)
def test_the_formulas(loss, expected):
    found = loss.kind.formula(np, special, np.array([[2.0, 0.5, 0.0]]), np.array([1.0, -1.0, 1.0]))
    np.testing.assert_allclose(found[0], expected)


def test_the_multiclass_logistic_loss_is_the_cross_entropy():
    scores = np.log([[[1.0, 2.0, 5.0]]])
    assert gp.Loss("logistic").kind.formula(np, special, scores, np.array([1])) == pytest.approx(np.log(4))


def test_a_loss_with_a_range_is_clipped_everywhere_and_certified_in_its_own_units():
    loss = gp.Loss(lambda score, y: (y - score) ** 2 - 1, task="regression", value_range=(-1, 2))
    post = thorough((None, y), 0.2, model=LOCATION, loss=loss)
    assert_matches_quadrature(post, np.minimum((y - GRID[:, None]) ** 2 - 1, 2))
    raw = (y - post.draws["location"][..., None]) ** 2 - 1
    certificate = post.certificate()
    assert certificate.risk == pytest.approx(np.minimum(raw, 2).mean())
    unit = bounds.seeger((certificate.risk + 1) / 3, certificate.kl, 48, 0.05)
    assert certificate.bound == pytest.approx(3 * unit - 1)
    assert f"clipped to [-1, 2]; {(raw > 2).sum()} values" in certificate.assumptions[-1]
    assert "clipped" in str(post)
    assert dict(post.evaluate((None, [1e6]))) == pytest.approx({"gibbs_risk": 2, "vote_risk": 2})
    with pytest.raises(ValueError, match="only for the zero_one and probit"):
        post.certificate(of="vote")
    assert tiny((None, y), "auto", model=LOCATION, loss=loss).certificate().bound < 1


def test_a_loss_without_a_range_explains_how_to_get_a_certificate():
    post = tiny((X, y), loss="squared")
    with pytest.raises(ValueError, match=r"Loss\('squared', value_range="):
        post.certificate()
    assert "No certificate" in str(post)
    assert "still holds" not in str(post)


def missed(score, y):
    return jnp.abs(y - score) > 1


def test_a_loss_with_no_gradient_goes_to_the_slice_sampler():
    with pytest.warns(UserWarning, match="no gradient and no steer, so the slice sampler"):
        post = thorough((None, y), 0.3, model=LOCATION, loss=gp.Loss(missed, task="regression"), draws=100)
    assert "slice, 24 chains" in str(post)
    assert_matches_quadrature(post, np.abs(y - GRID[:, None]) > 1)


def test_a_wrong_steer_leaves_the_posterior_exact():
    def steer(score, y, width):
        return jnp.tanh((jnp.abs(y - score - 0.3) - 1) / width) / 2

    post = thorough((None, y), 0.3, model=LOCATION, loss=gp.Loss(missed, task="regression", steer=steer))
    assert "nuts, 24 chains" in str(post)
    assert_matches_quadrature(post, np.abs(y - GRID[:, None]) > 1)


def test_predict_and_the_loss_see_one_row_at_a_time():
    model = gp.Model(LOCATION.prior, lambda slope, X: slope * (1 + X[:, 0] - X[:, 0].mean()))
    loss = gp.Loss(lambda scores, y: (scores - y.mean()) ** 2, task="regression")
    problem = problem_of((X, y), model, loss)
    with precision(double=True):
        assert problem.target.energy(np.array([[2.0]])) == pytest.approx(((2 - y) ** 2).sum())
    np.testing.assert_allclose(problem.setup.predictor.at(X).scores({"location": np.array([2.0])}), 2)


def over_pairs(f, y):
    return ((y[:, None] > y) * jax.nn.sigmoid(f - f[:, None])).mean(axis=1)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (over_pairs, "compares rows"),
        (lambda f, y: (f - f.mean() - y) ** 2, "compares rows"),
        (lambda f, y: y * f > np.inf, "is constant: it is 0"),
    ],
)
def test_a_loss_that_says_nothing_of_one_row_is_refused(fn, reason):
    order = np.argsort(LABELS)
    with pytest.raises(ValueError, match=reason):
        tiny((X[order], LABELS[order]), loss=gp.Loss(fn, task="binary"), sampler="slice")


def test_a_loss_that_is_flat_only_under_the_prior_is_sampled():
    # Its scores have rows on their second axis, and a part with no rows.
    model = gp.Model(LOCATION.prior, lambda w, X: (w * X.T, jnp.stack([w, w])))
    loss = gp.Loss(lambda s, y: jnp.abs(s[0][1] + s[1][0] - y) < 1, task="regression")
    target = problem_of((X, y + 100), model, loss).target
    assert find("slice").supports(target, np.random.default_rng(0))


def on_host(function, x, **options):
    return jax.pure_callback(function, jax.ShapeDtypeStruct(x.shape, x.dtype), x, **options)


@jax.custom_jvp
def host_square(x):
    return on_host(np.square, x, vmap_method="expand_dims")


host_square.defjvp(lambda x, t: (host_square(*x), t[0] * on_host(lambda v: 2 * v, *x)))


@pytest.mark.parametrize(
    ("square", "slope"),
    [
        (lambda r: on_host(np.square, r), 0),
        (jax.jit(lambda r: on_host(np.square, r, vmap_method="sequential")), 0),
        (host_square, 1),
    ],
    ids=["plain", "in jit", "with a derivative"],
)
def test_a_callback_in_the_loss_keeps_double_precision(square, slope):
    target = problem_of((None, y), LOCATION, gp.Loss(lambda s, y: square(s - y), task="regression")).target
    z = np.linspace(-2, 2, 256)[:, None]
    with precision(double=True), ThreadPoolExecutor(1) as pool:
        compiled = jax.jit(Target.energy_and_force).lower(target, z, target.weights).compile()
        # A thread with JAX's default precision, as XLA's own have.
        energy, force = pool.submit(compiled, *jax.device_put((target, z, target.weights))).result()
    np.testing.assert_allclose(energy, ((z - y) ** 2).sum(axis=1), rtol=1e-12)
    np.testing.assert_allclose(np.asarray(force)[:, 0], slope * 2 * (z - y).sum(axis=1), atol=1e-11)


def test_a_run_with_a_callback_matches_quadrature():
    loss = gp.Loss(
        lambda s, y: on_host(np.square, s - y, vmap_method="expand_dims"),
        task="regression",
        steer=lambda s, y: (s - y) ** 2,
    )
    post = thorough((None, y), 0.05, model=LOCATION, loss=loss, draws=20)
    assert_matches_quadrature(post, (y - GRID[:, None]) ** 2)


def test_a_rebuilt_model_compiles_nothing_and_is_never_stale(compilations):
    def mean(shift, **options):
        model = gp.Model(lambda: numpyro.sample("location", dist.Normal()), lambda w, X: w + jnp.sum(shift))
        loss = gp.Loss(lambda score, y: (y - score) ** 2, task="regression")
        post = tiny((None, y), 20.0, model=model, loss=loss, sampler="slice", **options)
        return post.draws["location"].mean()

    first = np.zeros(40)
    assert mean(first) == pytest.approx(y.mean(), abs=0.05)
    first += 1  # The first model now computes something else, under the key that the next one has.
    compilations.clear()
    assert mean(np.zeros(40)) == pytest.approx(y.mean(), abs=0.05)
    assert compilations == []
    assert mean(np.zeros(40), particles=20) == pytest.approx(y.mean(), abs=0.05)


def test_what_the_values_do_not_show_is_in_the_key_too():
    def key(slope=1.0, spread=1.0, callback=np.square):
        class Wide(dist.Normal):
            def sample(self, key, sample_shape=()):
                return spread * super().sample(key, sample_shape)

        same = jax.custom_jvp(lambda x: x)
        same.defjvp(lambda x, t: (x[0], slope * t[0]))
        loss = gp.Loss(lambda s, y: same(s) + on_host(callback, y), task="regression")
        model = gp.Model(lambda: numpyro.sample("w", Wide()), constant)
        return jax.tree.structure(problem_of((None, y), model, loss).target)

    assert key() == key()
    assert key() not in [key(slope=2.0), key(spread=2.0), key(callback=np.abs)]


def test_a_changed_closure_gives_the_new_answer(compilations):
    shift = np.zeros(48)
    loss = gp.Loss(lambda score, y: (y - score - jnp.mean(shift)) ** 2, task="regression")

    def mean(**options):
        post = tiny((None, y), model=LOCATION, loss=loss, sampler="slice", **options)
        return post.draws["location"].mean()

    assert mean(lam=20.0) == pytest.approx(y.mean(), abs=0.05)
    compilations.clear()
    mean(lam=10.0, seed=1)
    assert compilations == []
    shift = np.ones(48)
    assert mean(lam=20.0) == pytest.approx(y.mean() - 1, abs=0.05)


def test_any_change_in_the_users_functions_changes_the_key_of_the_compiled_code():
    state = {"scale": 1.0, "matrix": np.eye(2), "device": jnp.ones(2), "inner": np.ones(2)}

    def predict(w, X):
        nested = jax.jit(lambda rows: rows * state["inner"])
        return nested(X @ state["matrix"] * state["device"]) @ w

    model = gp.Model(lambda: numpyro.sample("w", dist.Normal(0, state["scale"]).expand([2])), predict)
    keys = [jax.tree.structure(problem_of((X, LABELS), model).target) for _ in range(2)]
    assert keys.pop() == keys[0]
    for name in state:
        state[name] = state[name] * (1 + 1e-6)
        key = jax.tree.structure(problem_of((X, LABELS), model).target)
        assert key not in keys, name
        keys.append(key)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda score, y: score * jnp.log(y), "the loss is NaN at the start, on row 17"),
        (lambda score, y: jnp.where(y > 0, jnp.sqrt(y * score**2), 0), "gradient of the loss is NaN.*row 17"),
    ],
)
def test_a_nan_at_the_start_says_what_and_where(fn, message):
    targets = np.where(np.arange(48) == 17, -1.0, 1.0)
    with pytest.raises(ValueError, match=message):
        tiny((None, targets), model=LOCATION, loss=gp.Loss(fn, task="regression"))


def test_a_nan_met_later_is_counted_and_leaves_no_certificate():
    # The prior all but never reaches 5, and the posterior presses against it.
    loss = gp.Loss(
        lambda score, y: jnp.where(score > 5, jnp.nan, (y - score) ** 2),
        task="regression",
        value_range=(0, 99),
    )
    post = tiny((None, y + 4), 1.0, model=LOCATION, loss=loss, draws=100)
    assert post.draws["location"].max() <= 5
    assert "The loss was NaN" in post.diagnostics.problems[-1]
    with pytest.raises(ValueError, match=r"NaN [1-9]\d* times"):
        post.certificate()
    assert "No certificate" in str(post)


def test_scores_that_name_no_class_still_have_a_gibbs_risk():
    model = gp.Model(LOCATION.prior, lambda slope, X: {"margin": slope * X[:, 0]})
    loss = gp.Loss(lambda s, y: jax.nn.sigmoid(-y * s["margin"]), task="binary", value_range=(0, 1))
    post = tiny((X, LABELS), model=model, loss=loss, sampler="slice", draws=2)
    found = post.evaluate((X, LABELS))
    assert found.gibbs_risk == pytest.approx(post.certificate().risk)
    assert np.isnan(found.vote_risk)
    with pytest.raises(ValueError, match=r"use scores\(X\)"):
        post.predict(X)
