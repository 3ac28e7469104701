"""The table of routes: which problem takes which, that the docs agree, and that each is exact."""

import re
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import gibbspost as gp
from gibbspost.sampling.options import Settings
from gibbspost.sampling.pilot import routes
from gibbspost.sampling.pilot.search import Goal, Search
from tests.exact import Arcs, noisy_halfplane, on_circle
from tests.sampling.support import (
    LIMIT,
    PLAIN,
    arc_misfit,
    asking,
    chain_misfit,
    problem_of,
    thorough,
    z_misfit,
)
from tests.sampling.test_exact_answers import grid_posterior

DATA = noisy_halfplane()
SEARCH = Goal(None, Search(None, 100, 0.05))


def line(columns):
    return gp.Model(
        lambda: numpyro.sample("w", dist.Normal().expand([columns]).to_event(1)), lambda w, X: X @ w
    )


LINE = line(2)


def facts(rows, columns, *, loss="zero_one", model=PLAIN, count=2, goal=Goal(1.0), **more):  # noqa: B008
    X = np.random.default_rng(0).standard_normal((rows, columns))
    model = line(columns) if model == "own" else model
    y = X[:, 0] if loss == "squared" else np.arange(rows) % count
    return routes.Facts(problem_of((X, y), model, gp.Loss(loss)).target, goal, **more)


@pytest.mark.parametrize(
    ("start", "sampler", "shape", "options"),
    [
        ("prior", "exact_hmc", (150, 30), {}),
        ("prior", "exact_hmc", (300, 30), {}),
        ("expectation", "exact_hmc", (500, 30), {}),
        ("prior", "exact_hmc", (250, 100), {}),
        ("prior", "exact_hmc", (300, 4), {"count": 3}),
        ("expectation", "exact_hmc", (3000, 10), {"count": 3}),
        ("expectation", "nuts", (3000, 10), {"count": 3, "goal": SEARCH}),
        ("prior", "elliptical", (1500, 3), {}),
        ("expectation", "nuts", (1500, 10), {"accelerated": True}),
        ("prior", "nuts", (100, 5), {"loss": "logistic"}),
        ("prior", "nuts", (200, 4), {"model": gp.MLP(4)}),
        ("prior", "slice", (100, 5), {"loss": "squared", "model": "own", "has_force": False}),
        ("prior", "hmc", (500, 20), {"loss": "logistic", "option": "hmc"}),
        ("ladder", "elliptical", (20_000, 10), {"needs_ladder": True}),
        ("no_fit", "elliptical", (20_000, 10), {"goal": Goal(0.0)}),
        ("expectation", "elliptical", (3000, 60), {}),
        ("fitted_ladder", "elliptical", (20_000, 10), {"needs_ladder": True, "goal": Goal(1.0, fine=True)}),
        ("particles", "nuts", (4000, 20), {"loss": "probit"}),
        ("particles", "nuts", (60_000, 20), {"loss": "logistic", "goal": SEARCH}),
        ("laplace", "nuts", (500, 20), {"loss": "logistic"}),
        ("laplace", "nuts", (500, 20), {"loss": "logistic", "goal": SEARCH}),
        ("mode", "nuts", (130_000, 8), {"loss": "squared", "model": "own"}),
        ("mixture", "nuts", (100, 5), {"loss": "squared", "model": "own"}),
        ("mixture", "nuts", (200, 4), {"loss": "logistic", "model": gp.MLP(4), "goal": SEARCH}),
        ("wide", "nuts", (2000, 40), {"model": gp.MLP(16)}),
        ("mean_field", "nuts", (16_000, 40), {"model": gp.MLP(16)}),
    ],
)
def test_each_kind_of_problem_has_its_route(start, sampler, shape, options):
    route = routes.choose_route(facts(*shape, **options), Settings())
    assert (route.start.name, route.move.sampler) == (start, sampler)


def test_the_docs_list_the_rules_in_their_order():
    page = (Path(__file__).parents[3] / "docs" / "samplers.md").read_text()
    rows = [[cell.strip() for cell in row.split("|")] for row in re.findall(r"^\| \d+ \|(.*)\|$", page, re.M)]
    assert [(row[0], row[-1]) for row in rows] == [(r.words, r.reason) for r in routes.STARTS + routes.MOVES]
    for limit in ("MIN_SIZE_FOR_FIT", "MIN_SIZE_FOR_PARTICLES", "MIN_ROWS_FOR_ELLIPSES", "MAX_PLANES"):
        assert f" {getattr(routes, limit):,.0f} " in " ".join(row[1] + " " for row in rows)


def test_the_route_is_the_same_on_every_seed_and_is_printed_and_saved(tmp_path):
    X = np.random.default_rng(0).standard_normal((3000, 20))
    posts = [gp.sample((X, X[:, 0] + X[:, 0][::-1] > 0), seed=seed, draws=20) for seed in range(3)]
    (route,) = {post.diagnostics.route for post in posts}
    assert "start from a fit by expectation propagation" in route
    assert route in " ".join(str(posts[0]).split())
    assert route in str(posts[0].diagnostics)
    posts[0].save(tmp_path / "post.nc")
    assert gp.load(tmp_path / "post.nc").diagnostics.route == route


def test_a_sweep_and_a_finite_class_tell_their_routes():
    assert "every temperature" in gp.sweep(DATA, [0.1], model=PLAIN).diagnostics.route
    voters = gp.Voters([lambda X, j=j: np.where(X[:, j] > 0, 1, -1) for j in range(2)])
    assert "summed exactly" in gp.sample(DATA, 1.0, model=voters).diagnostics.route


@pytest.mark.parametrize(
    "settings",
    [
        {"start": "prior", "sampler": "exact_hmc"},
        {"start": "prior", "sampler": "elliptical"},
        {"start": "prior", "sampler": "nuts"},
        {"start": "prior", "sampler": "slice"},
        {"start": "particles", "sampler": "elliptical"},
        {"start": "particles", "sampler": "nuts"},
        {"start": "particles", "sampler": "slice"},
        {"start": "expectation", "entrants": ("smoothed_walk",)},
        {"start": "mean_field", "sampler": "nuts"},
        {"start": "wide", "sampler": "nuts"},
        {"sampler": "elliptical", "entrants": ("exact_hmc",)},
        {"sampler": "elliptical", "entrants": ("exact_hmc_near",)},
        {"sampler": "elliptical", "entrants": ("tempered exact_hmc_near",)},
        {"entrants": ("tempered exact_hmc",)},
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_each_route_gives_the_zero_one_posterior(settings):
    arcs = Arcs(*DATA)
    with asking(**settings):
        post = thorough(DATA, 0.4, draws=40, particles=32)
    assert post.lam == 0.4
    assert "refused" not in post.diagnostics.route
    assert arc_misfit(post.draws["w"], arcs, 0.4) < LIMIT < arc_misfit(post.draws["w"], arcs, 0.15)
    assert z_misfit(post, arcs.log_z(0.4)) < LIMIT < z_misfit(post, arcs.log_z(0.4) + 0.5)
    if entrants := settings.get("entrants"):
        assert entrants[0].endswith(post._record.sampling.sampler)


def test_the_laplace_start_gives_the_logistic_posterior():
    with asking(start="laplace"):
        post = thorough(DATA, 1.0, loss="logistic", draws=40, particles=32)
    assert "start from a Laplace fit" in post.diagnostics.route
    for lam, holds in ((1.0, True), (0.5, False)):
        w, weights, log_z = grid_posterior(lambda margin: np.logaddexp(0, -margin), lam)
        assert (z_misfit(post, log_z) < LIMIT) == holds
        assert (chain_misfit(post.draws["w"] ** 2, weights @ w**2) < LIMIT) == holds


@pytest.mark.parametrize("start", ["mode", "mean_field", "wide", "mixture", "particles", "prior"])
def test_each_start_gives_a_normal_posterior(start):
    rng = np.random.default_rng(0)
    X = on_circle(rng.uniform(0, 2, 200))
    y = X @ [1.0, -0.5] + rng.standard_normal(200)
    with asking(start=start, bridge_budget=1e7):
        post = thorough((X, y), 0.1, model=LINE, loss="squared", draws=40, particles=32)
    assert "refused" not in post.diagnostics.route
    scores = post.scores(X[:2])

    def exact(lam):
        precision = np.eye(2) + 2 * lam * X.T @ X
        mean = np.linalg.solve(precision, 2 * lam * X.T @ y)
        least = lam * ((y - X @ mean) ** 2).sum() + mean @ mean / 2
        variances = np.diag(X[:2] @ np.linalg.solve(precision, X[:2].T))
        return -least - np.linalg.slogdet(precision)[1] / 2, X[:2] @ mean, variances

    for lam, holds in ((0.1, True), (0.2, False)):
        log_z, mean, variances = exact(lam)
        assert (z_misfit(post, log_z) < LIMIT) == holds
        assert (
            max(chain_misfit(scores, mean), chain_misfit((scores - mean) ** 2, variances)) < LIMIT
        ) == holds


def test_a_refused_fit_falls_back_on_the_prior_and_says_why():
    X = np.random.default_rng(0).standard_normal((300, 20))
    post = gp.sample((X, X[:, 0] > 0), 1.0, model=gp.Linear(prior_scale=100), loss="logistic", draws=4)
    assert (
        "start from the prior, because a Laplace fit was refused (the posterior is" in post.diagnostics.route
    )
    assert post._record.sampling.sampler == "nuts"
