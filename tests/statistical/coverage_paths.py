"""For `coverage.py`: a source whose risks are known exactly, and every path to a guaranteed certificate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.contrib.module import random_flax_module
from sklearn.neighbors import KNeighborsClassifier

import gibbspost as gp
from gibbspost.sampling.options import Run, Settings
from gibbspost.sampling.pilot.fitters import expectation, particles

POINTS = np.random.default_rng(0).standard_normal((128, 2))
SIDES = np.where(POINTS[:, 0] > 0, 1, -1)
LABELS = np.array([-1, 1])
COSTS = np.array([[0, 1], [3, 0]])
PLAIN = gp.Linear(standardize=False, intercept=False)
RUN = {"chains": 2, "particles": 8, "progress": False}
STARVED = {**RUN, "moves": 0}
DRAWS = 2

# A path yields (its name, the certificate, the true risk that the certificate is about).
Claims = Iterator[tuple[str, gp.Certificate, float]]


@dataclass(frozen=True)
class Trial:
    """One data set. A row is one of `POINTS`, and its label is its side, flipped with chance `flip`."""

    m: int
    flip: float
    is_sorted: bool
    seed: int
    delta: float

    @property
    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.m, self.seed])
        rows = rng.integers(len(POINTS), size=self.m)
        y = SIDES[rows] * np.where(rng.random(self.m) < self.flip, -1, 1)
        order = np.argsort(y, kind="stable") if self.is_sorted else np.arange(self.m)
        return POINTS[rows[order]], y[order]

    @property
    def seeds(self) -> dict[str, int]:
        """Every data set has the default `split_seed`, which must serve sorted rows too."""
        return {"seed": self.seed}

    def risk(self, fitted: Any, of: str = "gibbs") -> float:
        """The true risk, summed over the whole source."""
        if of != "gibbs":
            wrong = np.mean(fitted.predict(POINTS) != SIDES)
        elif hasattr(fitted, "predict_proba"):
            wrong = np.mean(np.abs(fitted.predict_proba(POINTS)[:, 1] - (SIDES > 0)))
        else:
            wrong = fitted.evaluate((POINTS, SIDES)).gibbs_risk
        return float(self.flip + (1 - 2 * self.flip) * wrong)

    def claim(self, name: str, fitted: Any, **options: Any) -> tuple[str, gp.Certificate, float]:
        found = fitted.certificate(self.delta, **options)
        return name, found, self.risk(fitted, found.of)

    def question(
        self, name: str, fitted: Any, of: str, costs: np.ndarray | None = None, given: int | None = None
    ) -> tuple[str, gp.Certificate, float]:
        """A claim about the error rate or the mean of `costs`, on the class `given` or on both."""
        if of == "gibbs":
            named = fitted.predict_proba(POINTS)
        else:
            named = (fitted.predict_draw if of == "draw" else fitted.predict)(POINTS)[:, None] == LABELS
        mass = np.where(SIDES[:, None] == LABELS, 1 - self.flip, self.flip)
        mass = mass if given is None else mass * (given == LABELS)
        paid = named @ (1 - np.eye(2) if costs is None else costs).T
        loss = "zero_one" if costs is None else gp.Loss.costs(costs)
        found = fitted.certificate(self.delta, of=of, loss=loss, given=given)
        return name, found, float((mass * paid).sum() / mass.sum())

    def questions(self, name: str, fitted: Any) -> Claims:
        yield self.question(f"{name}: draw", fitted, "draw")
        yield self.question(f"{name}: costs", fitted, "gibbs", COSTS)
        yield self.question(f"{name}: one class", fitted, "gibbs", given=1)
        yield self.question(f"{name}: draw on one class", fitted, "draw", given=1)
        yield self.question(f"{name}: vote's costs", fitted, "vote", COSTS)

    def both(self, name: str, fitted: Any) -> Claims:
        yield self.claim(name, fitted, of="gibbs")
        yield self.claim(f"{name}: vote", fitted, of="vote")


def halfplanes(angles: np.ndarray) -> gp.Voters:
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    return gp.Voters([lambda X, w=w: np.where(X @ w > 0, 1, -1) for w in normals])


CIRCLE = halfplanes(np.linspace(0, 2 * np.pi, 8, endpoint=False))
FAN = halfplanes(np.linspace(-1, 1, 3))


def sampled(trial: Trial) -> Claims:
    post = gp.sample(trial.data, model=PLAIN, draws=DRAWS, **RUN, **trial.seeds)
    yield from trial.both("sample", post)
    for method in ("mcallester", "catoni"):
        yield trial.claim(f"sample: {method}", post, method=method)


def starved(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 2.0, draws=DRAWS, **STARVED, **trial.seeds)
    yield from trial.both("sample, starved, with a reserve", post)


def exact_hmc(trial: Trial) -> Claims:
    """A cold run, whose flights cross and bounce off the rows' planes."""
    post = gp.sample(trial.data, 3.0, model=PLAIN, sampler="exact_hmc", draws=DRAWS, **RUN, **trial.seeds)
    yield trial.claim("exact HMC", post)
    yield trial.question("exact HMC: draw", post, "draw")
    for method in ("tandem", "c_bound"):
        yield trial.claim(f"exact HMC: vote, {method}", post, of="vote", method=method)


def asking(**settings):
    """Within it, every verb gives its pilot these `Settings`."""
    return patch("gibbspost.api.options.Run", partial(Run, settings=Settings(**settings)))


def fitted(trial: Trial) -> Claims:
    """The fit is kept even where the pilot sees several modes."""
    with (
        asking(start="particles", sampler="elliptical"),
        patch.object(particles, "has_modes", return_value=False),
    ):
        post = gp.sample(trial.data, 1.0, model=PLAIN, draws=DRAWS, **RUN, **trial.seeds)
    if "start from a fit" not in post.diagnostics.route:
        raise RuntimeError(post.diagnostics.route)
    yield trial.claim("from a fit", post)
    yield trial.question("from a fit: draw", post, "draw")


def propagated(trial: Trial) -> Claims:
    """The fit is kept even where other starts lead to other modes, or its walks are slow."""
    with (
        patch.object(expectation, "require_one_mode"),
        patch.object(expectation, "_longest", return_value=np.inf),
    ):
        for lam, walk in ((0.6, "smoothed_walk"), (2.0, "flying_walk")):
            with asking(start="expectation", entrants=(walk,)):
                post = gp.sample(trial.data, lam, model=PLAIN, draws=DRAWS, **STARVED, **trial.seeds)
            if "refused" in post.diagnostics.route:
                raise RuntimeError(post.diagnostics.route)
            yield trial.claim(f"{walk}, starved", post)
            yield trial.question(f"{walk}, starved: draw", post, "draw")
        with asking(start="fitted_ladder", entrants=("smoothed_walk",)):
            swept = gp.sweep(trial.data, [0.1, 0.3, 0.8], model=PLAIN, **STARVED, **trial.seeds)
    best = swept.particles(float(swept.lams[np.argmin(swept.bound)]))
    yield "sweep from fits, starved", swept.certificate(trial.delta), trial.risk(best)


def tempered(trial: Trial) -> Claims:
    with asking(entrants=("tempered exact_hmc",)):
        post = gp.sample(trial.data, 3.0, model=PLAIN, sampler="exact_hmc", draws=DRAWS, **RUN, **trial.seeds)
    yield trial.claim("tempered", post)


def reloaded(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 2.0, draws=DRAWS, **STARVED, **trial.seeds)
    with TemporaryDirectory() as folder:
        post.save(path := f"{folder}/post.nc")
        loaded = gp.load(path)
        found = gp.verify(path, trial.data)
    yield trial.question("load: draw on one class", loaded, "draw", given=1)
    yield "verify, at the saved delta of 0.05", found, trial.risk(loaded)


def asked(trial: Trial) -> Claims:
    """One draw, another loss and one class."""
    post = gp.sample(trial.data, 2.0, model=PLAIN, draws=DRAWS, **STARVED, **trial.seeds)
    yield from trial.questions("sample, starved", post)
    post = gp.sample(trial.data, 2.0, model=CIRCLE, loss=gp.Loss.costs(COSTS), draws=1, **trial.seeds)
    yield from trial.questions("Voters under costs", post)


def asked_elsewhere(trial: Trial) -> Claims:
    run = {"draws": DRAWS, **STARVED, **trial.seeds}
    post = gp.sample(trial.data, 2.0, model=PLAIN, loss="logistic", **run)
    yield from trial.questions("sample, starved, logistic", post)
    yield from trial.questions("select, starved", gp.select(trial.data, [PLAIN, FAN], lam=1.0, **run))
    path = gp.sweep(trial.data, [0.2, 0.5, 1.0], model=PLAIN, **STARVED, **trial.seeds)
    yield trial.question("sweep.posterior, starved: draw", path.posterior(draws=DRAWS), "draw")


# Each voter gives every point a label at random. A point is known by the rank of its first coordinate.
_GUESSES = np.random.default_rng(1).choice(LABELS, (300, len(POINTS)))
_RANKED = np.sort(POINTS[:, 0])
GUESSERS = gp.Voters([lambda X, own=own: own[np.searchsorted(_RANKED, X[:, 0])] for own in _GUESSES])


def best_of_many(trial: Trial) -> Claims:
    """At lam = 0 every draw has the same Khat. Keeping the best of them, and paying nothing, is a cheat."""
    X, y = trial.data
    post = gp.sample(trial.data, 0.0, model=GUESSERS, draws=100, **trial.seeds)
    name, found, risk = trial.question("Voters that guess: draw", post, "draw")
    yield name, found, risk
    drawn = [GUESSERS.classifiers[index] for index in np.unique(post.draws["voter"])]
    best = min(drawn, key=lambda voter: np.mean(voter(X) != y))
    bound = gp.bounds.seeger(np.mean(best(X) != y), found.kl, found.m, found.delta)
    risk = trial.flip + (1 - 2 * trial.flip) * np.mean(best(POINTS) != SIDES)
    yield "CHEAT: the best of many draws", replace(found, bound=bound), risk


def kernel(trial: Trial) -> Claims:
    model = gp.LearnedPrior(gp.Kernel(gamma=4.0))
    post = gp.sample(trial.data, 1.0, model=model, draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("sample, starved, learned kernel prior", post)


def _prior() -> Any:
    return numpyro.sample("w", distributions.Normal().expand([2]))


OWN_MODEL = gp.Model(_prior, lambda w, X: X @ w)
OWN_LOSS = gp.Loss(lambda s, y: jnp.maximum(1 - y * s, 0), task="binary", value_range=(0, 2))


def _network() -> Any:
    from flax import linen

    return random_flax_module("net", linen.Dense(1), distributions.Normal(), input_shape=(2,))


NETWORK = gp.Model(_network, lambda net, X: net(X)[:, 0])


def flax_prior(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 0.5, model=NETWORK, draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.question("sample, starved, Flax prior: draw", post, "draw")


def _loss_risk(trial: Trial, post: gp.Posterior) -> float:
    margins = post.scores(POINTS) * SIDES
    kept, flipped = (np.clip(1 - sign * margins, 0, 2).mean() for sign in (1, -1))
    return float((1 - trial.flip) * kept + trial.flip * flipped)


def own_model(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 0.5, model=OWN_MODEL, loss=OWN_LOSS, draws=DRAWS, **STARVED, **trial.seeds)
    yield "sample, starved, own model and loss", post.certificate(trial.delta), _loss_risk(trial, post)


def calibrated(trial: Trial) -> Claims:
    loss = gp.Loss("hinge", value_range=(0, 2))
    post = gp.calibrate(trial.data, model=PLAIN, loss=loss, bootstraps=2, draws=DRAWS, **RUN, **trial.seeds)
    yield "calibrate", post.certificate(trial.delta), _loss_risk(trial, post)


def swept(trial: Trial) -> Claims:
    path = gp.sweep(trial.data, [0.2, 0.5, 1.0], model=PLAIN, **STARVED, **trial.seeds)
    yield trial.claim("sweep.posterior, starved", path.posterior(draws=DRAWS))
    # The particles' true risk is their risk on a test set that is the whole source.
    path = gp.sweep(trial.data, path.lams, test=(POINTS, SIDES), model=PLAIN, **STARVED, **trial.seeds)
    risk = trial.flip + (1 - 2 * trial.flip) * path.test_risk[np.argmin(path.bound)]
    yield "sweep, starved", path.certificate(trial.delta), risk


def selected(trial: Trial) -> Claims:
    mixed = gp.select(trial.data, [gp.Linear(), FAN], lam=1.0, draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("select, starved", mixed)
    yield trial.claim("select, starved: heaviest model", mixed.posteriors[np.argmax(mixed.weights)])


def certified(trial: Trial) -> Claims:
    post = gp.certify(trial.data, delta=trial.delta, draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("certify, starved", post)
    post = gp.certify(trial.data, delta=trial.delta, method="catoni", draws=DRAWS, **STARVED, **trial.seeds)
    yield from trial.both("certify, starved, catoni", post)
    yield trial.question("certify, starved, catoni: draw", post, "draw")


def with_trees(trial: Trial) -> Claims:
    """On twice as many rows, the prior's mean may have trees."""
    trial = replace(trial, m=2 * trial.m)
    post = gp.certify(trial.data, delta=trial.delta, method="catoni", draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("certify, starved, catoni, twice the rows", post)
    yield trial.question("certify, starved, catoni, twice the rows: draw on one class", post, "draw", given=1)


def trained(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 1.0, model=gp.LearnedPrior(gp.MLP(2)), draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("sample, starved, trained network: catoni", post, method="catoni")


def three_classes(trial: Trial) -> Claims:
    """The points above the axis get a class of their own, whose label is never flipped."""
    X, y = trial.data
    above = POINTS[:, 1] > 0
    data = (X, np.where(X[:, 1] > 0, 2, y))
    run = {"draws": DRAWS, **STARVED, **trial.seeds}
    chances = np.eye(3)[np.where(above, 2, SIDES > 0)]
    chances[~above, :2] = trial.flip + (1 - 2 * trial.flip) * chances[~above, :2]
    results = {
        "certify": gp.certify(data, delta=trial.delta, method="catoni", **run),
        "learned kernel prior": gp.sample(data, 1.0, model=gp.LearnedPrior(gp.Kernel(gamma=4.0)), **run),
    }
    for name, post in results.items():
        right = post.predict_proba(POINTS) * chances[:, np.searchsorted([-1, 1, 2], post.classes)]
        found = post.certificate(trial.delta, method="catoni")
        yield f"three classes, starved: {name}", found, float(1 - right.sum(axis=1).mean())


def compared(trial: Trial) -> Claims:
    rows = gp.compare(trial.data, model=PLAIN, lam=0.5, draws=DRAWS, **STARVED, **trial.seeds)
    for name in ("pbgd2", "pbgd3", "gibbs_learned_prior", "svm", "holdout"):
        yield trial.claim(f"compare, starved: {name}", rows[name])


def summed(trial: Trial) -> Claims:
    def exact(lam: float) -> gp.Posterior:
        return gp.sample(trial.data, lam, model=CIRCLE, draws=1, **trial.seeds)

    yield from trial.both("Voters", exact(2.0))
    path = gp.sweep(trial.data, [0.1, 0.3, 1.0, 3.0], model=CIRCLE, **trial.seeds)
    yield "Voters: sweep", path.certificate(trial.delta), trial.risk(path.posterior(draws=1))
    yield trial.question("Voters: sweep.posterior, draw", path.posterior(draws=1), "draw")
    local = gp.sweep(trial.data, [1.0], model=CIRCLE, **trial.seeds).local_bound(trial.delta)
    yield "Voters: local", local, trial.risk(exact(local.to_dict()["lam"]))
    mixed = gp.select(trial.data, [CIRCLE, FAN], lam=1.0, draws=1, **trial.seeds)
    for method in ("seeger", "partially_local", "two_step"):
        yield trial.claim(f"select of Voters: {method}", mixed, method=method)
    yield trial.question("select of Voters: draw", mixed, "draw")


def learned(trial: Trial) -> Claims:
    learners = {
        "PBGD": gp.PBGD(),
        "MinCq": gp.MinCq(model=CIRCLE),
        "KLVote": gp.KLVote(model=gp.Stumps(2), margin_scale=1.0),
        "PBSC": gp.PBSC(aligned=False, model=gp.Kernel(gamma=4.0), margin_scale=1.0),
    }
    for name, learner in learners.items():
        yield from trial.both(name, learner.fit(*trial.data))


def held_out(trial: Trial) -> Claims:
    fixed = KNeighborsClassifier(1).fit(POINTS[:8], SIDES[:8])
    yield "holdout", gp.holdout(fixed, trial.data, delta=trial.delta), trial.risk(fixed, "classifier")


def cheating(trial: Trial) -> Claims:
    """Each breaks an assumption that the certificate lists, by learning from the certified rows."""
    memory = KNeighborsClassifier(1).fit(*trial.data)
    post = gp.sample(trial.data, 1.0, model=gp.Voters([memory]), draws=1)
    yield trial.claim("CHEAT: a voter fitted on the rows", post)
    found = gp.holdout(memory, trial.data, delta=trial.delta)
    yield "CHEAT: holdout on the training rows", found, trial.risk(memory, "classifier")


Path = Callable[[Trial], Claims]
QUICK: tuple[Path, ...] = (sampled, starved, asked, best_of_many, summed, learned, held_out, cheating)
SLOW: tuple[Path, ...] = (
    exact_hmc,
    fitted,
    propagated,
    tempered,
    reloaded,
    kernel,
    own_model,
    flax_prior,
    swept,
    selected,
    asked_elsewhere,
    certified,
    with_trees,
    three_classes,
    compared,
    calibrated,
)
# Each data set gives another prior, which takes seconds to compile.
COMPILING: tuple[Path, ...] = (trained,)
