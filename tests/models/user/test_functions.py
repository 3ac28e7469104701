"""Plain NumPyro functions against exact evidence and moments. The control is the answer at another lam."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import gibbspost as gp
from tests.sampling.support import LIMIT

RNG = np.random.default_rng(0)
X = RNG.normal(size=24)
NOISE = RNG.normal(size=24)


def assert_exact(model, data, values, log_prior, log_likelihood, lam=1.0):
    """`values` maps a function of the draws to its values on a grid, whose cells have these log masses."""
    post = gp.sample(data, lam, model=model, draws=512)
    assert post.diagnostics.ok
    assert post.diagnostics.log_z_ok
    assert post.log_z_se < 0.03
    for at, holds in ((lam, True), (0.5 * lam, False)):
        log_masses = log_prior + at * log_likelihood
        assert (abs(post.log_z - special.logsumexp(log_masses)) < LIMIT * post.log_z_se) == holds
        misfits = []
        for of_draws, on_grid in values.items():
            mean = (special.softmax(log_masses) * on_grid).sum()
            for power in (1, 2):
                found = (of_draws(post.draws) - mean) ** power
                expected = (special.softmax(log_masses) * (on_grid - mean) ** power).sum()
                misfits.append(abs(found.mean() - expected) / found.std() * np.sqrt(post.diagnostics.ess))
        assert (max(misfits) < LIMIT) == holds
    return post


def normal_grid(scale=1.0):
    """(two standard normal coordinates times `scale`, each cell's log mass)."""
    a, b = np.meshgrid(*[np.linspace(-5, 5, 301)] * 2)
    return scale * a, scale * b, special.log_softmax(-(a**2 + b**2) / 2)


def test_a_hierarchy_with_plates_indices_and_a_deterministic_site():
    def model(group, y):
        mean = numpyro.sample("mean", dist.Normal())
        spread = numpyro.sample("spread", dist.LogNormal())
        with numpyro.plate("groups", group.max() + 1):
            effect = numpyro.deterministic("effect", mean + spread * numpyro.sample("unit", dist.Normal()))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.Normal(effect[group]), obs=y)

    group = np.arange(24) % 4
    y = 1 + 0.7 * group + NOISE
    mean, log_spread, log_prior = normal_grid()
    means = y.reshape(6, 4).mean(axis=0)
    within = stats.norm.logpdf(y, means[group]).sum() + 2 * np.log(2 * np.pi / 6)
    between = stats.norm.logpdf(means[:, None, None], mean, np.sqrt(np.exp(2 * log_spread) + 1 / 6)).sum(
        axis=0
    )
    values = {lambda d: d["mean"]: mean, lambda d: np.log(d["spread"]): log_spread}
    post = assert_exact(model, {"group": group, "y": y}, values, log_prior, within + between)
    assert post.draws["effect"].shape == (4, 512, 4)
    assert post.m == 24


def test_a_tempered_poisson_regression_with_an_offset_and_a_mask():
    def model(x, exposure, counts, seen, link):
        b = numpyro.sample("b", dist.Normal(), sample_shape=(2,))
        with numpyro.handlers.mask(mask=seen):
            numpyro.sample("counts", dist.Poisson(exposure * getattr(jnp, link)(b[0] + b[1] * x)), obs=counts)

    exposure = 1 + np.arange(24) % 3
    counts = np.random.default_rng(1).poisson(exposure * np.exp(0.5 * X))
    seen = np.arange(24) > 3
    a, b, log_prior = normal_grid()
    rates = exposure * np.exp(a[..., None] + b[..., None] * X)
    data = {"x": X, "exposure": exposure, "counts": np.where(seen, counts, -1), "seen": seen, "link": "exp"}
    values = {lambda d: d["b"][..., 0]: a, lambda d: d["b"][..., 1]: b}
    log_likelihood = stats.poisson.logpmf(counts, rates)[..., seen].sum(axis=-1)
    post = assert_exact(model, data, values, log_prior, log_likelihood, lam=0.6)
    assert post.m == 20
    assert post.to_arviz(data).log_likelihood["counts"].shape == (4, 512, 20)


def test_a_gaussian_process():
    def model(x, y):
        height = numpyro.sample("height", dist.LogNormal())
        noise = numpyro.sample("noise", dist.LogNormal())
        covariance = height * jnp.exp(-((x[:, None] - x) ** 2)) + noise * jnp.eye(len(x))
        numpyro.sample("y", dist.MultivariateNormal(covariance_matrix=covariance), obs=y)

    x = X[:8]
    y = 2 * np.sin(2 * x) + 0.2 * NOISE[:8]
    a, b, log_prior = normal_grid()
    spectrum, axes = np.linalg.eigh(np.exp(-((x[:, None] - x) ** 2)))
    scales = np.sqrt(np.exp(a)[..., None] * spectrum + np.exp(b)[..., None])
    values = {lambda d: np.log(d["height"]): a, lambda d: np.log(d["noise"]): b}
    assert_exact(
        model, {"x": x, "y": y}, values, log_prior, stats.norm.logpdf(y @ axes, 0, scales).sum(axis=-1)
    )


def test_an_autoregression_with_scan_and_a_latent_state():
    def model(y):
        slope = numpyro.sample("slope", dist.Normal())
        level = numpyro.sample("level", dist.Normal())

        def step(last, t):
            shock = numpyro.sample("shock", dist.Normal(0, 0.6))
            return numpyro.sample("y", dist.Normal(level + slope * last + shock, 0.8), obs=y[t]), None

        scan(step, y[0], jnp.arange(1, len(y)))

    y = np.cumsum(NOISE[:7]).astype(np.float32)
    a, b, log_prior = normal_grid()
    log_likelihood = stats.norm.logpdf(y[1:], b[..., None] + a[..., None] * y[:-1]).sum(axis=-1)
    values = {lambda d: d["slope"]: a, lambda d: d["level"]: b}
    data = {"y": jnp.asarray(y)}
    post = assert_exact(model, data, values, log_prior, log_likelihood)
    assert post.predict(data)["y"].shape == post.draws["shock"].shape == (4, 512, 6)


def test_a_mixture_with_label_switching_as_a_factor():
    def model(y):
        centers = numpyro.sample("centers", dist.Normal(0, 3).expand([2]))
        numpyro.factor("mixture", jnp.logaddexp(*dist.Normal(centers[:, None]).log_prob(y)) - np.log(2))

    y = NOISE + 3 * np.sign(X)
    a, b, log_prior = normal_grid(3.0)
    each = np.logaddexp(stats.norm.logpdf(y, a[..., None]), stats.norm.logpdf(y, b[..., None])) - np.log(2)
    values = {lambda d: d["centers"][..., 0]: a, lambda d: d["centers"].max(axis=-1): np.maximum(a, b)}
    assert assert_exact(model, {"y": y}, values, log_prior, each.sum(axis=-1)).m == 24
    # NUTS cannot swap the labels. That fails the draws, and leaves log Z right.
    post = gp.sample({"y": y}, model=model, sampler="nuts", draws=256)
    assert (post.diagnostics.ok, post.diagnostics.log_z_ok) == (False, True)
    exact = special.logsumexp(log_prior + each.sum(axis=-1))
    assert post.log_z == pytest.approx(exact, abs=LIMIT * post.log_z_se)
    assert "log Z It passed its own checks" in " ".join(str(post).split())


def with_site(site):
    def model(y):
        site()
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)

    return model


def subsampled():
    with numpyro.plate("bad", 10, subsample_size=5):
        pass


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (lambda: numpyro.sample("bad", dist.ImproperUniform(dist.constraints.real, (), ())), "proper prior"),
        (lambda: numpyro.sample("bad", dist.Bernoulli(0.5)), "discrete.*sum it out"),
        (lambda: numpyro.param("bad", 1.0), "param site.*give it a prior"),
        (subsampled, "subsampled.*leave out subsample_size"),
        (lambda: numpyro.sample("bad", dist.Normal(), obs=np.nan), "observes NaN"),
        pytest.param(
            lambda: numpyro.sample("bad", dist.Exponential(), obs=-1.0),
            "in its support",
            marks=pytest.mark.filterwarnings("ignore:Out-of-support"),
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_site_and_a_remedy(site, message):
    with pytest.raises(ValueError, match=f"site 'bad' .*{message}"):
        gp.sample({"y": X}, model=with_site(site))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, X), {}, "a dict of its keyword arguments"),
        ({"x": X}, {}, r"keys \['x'\] do not fit"),
        ({"y": None}, {}, "observes nothing"),
        ({"y": X}, {"loss": "squared"}, "loss= does not apply"),
        ({"y": X}, {"sample_weight": X}, "sample_weight= does not apply"),
    ],
)
def test_bad_calls(data, options, message):
    for verb in (gp.sample, gp.sweep):
        with pytest.raises(ValueError, match=message):
            verb(data, model=with_site(lambda: None), **options)


def test_a_model_with_an_observed_site_points_to_plain_functions():
    model = gp.Model(lambda: numpyro.sample("y", dist.Normal(), obs=1.0), lambda w, X: X[:, 0])
    with pytest.raises(ValueError, match="pass the NumPyro function itself"):
        gp.sample((X[:, None], X), 1.0, model=model, loss="squared")
