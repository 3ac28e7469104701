"""For `coverage.py`: the paths with groups, weights and pairs, on the source of `coverage_paths.py`."""

from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import gibbspost as gp
from tests.statistical.coverage_paths import (
    CIRCLE,
    COSTS,
    DRAWS,
    FAN,
    PLAIN,
    POINTS,
    SIDES,
    STARVED,
    Claims,
    Path,
    Trial,
)

FIXED = KNeighborsClassifier(1).fit(POINTS[:8], SIDES[:8])


def in_groups(trial: Trial) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Each row becomes a group of its copies, which leaves the risk of a group as it was.

    Easy rows get more copies, so a bound that counts rows is both too sure and about the wrong mean.
    """
    X, y = trial.data
    groups = np.repeat(np.arange(trial.m), np.where(X[:, 0] * y > 0, 8, 2))
    return (X[groups], y[groups]), groups


def grouped_sums(trial: Trial) -> Claims:
    data, groups = in_groups(trial)
    post = gp.sample(data, 2.0, model=CIRCLE, draws=1, groups=groups, **trial.seeds)
    yield from trial.both("groups: Voters", post)
    yield (
        "groups: holdout",
        gp.holdout(FIXED, data, delta=trial.delta, groups=groups),
        trial.risk(FIXED, "own"),
    )


def grouped_runs(trial: Trial) -> Claims:
    data, groups = in_groups(trial)
    post = gp.sample(data, 2.0, groups=groups, draws=DRAWS, **STARVED, **trial.seeds)
    yield from trial.both("groups: sample, starved", post)


def grouped_learners(trial: Trial) -> Claims:
    data, groups = in_groups(trial)
    narrow = gp.Kernel(gamma=20.0)
    for learner in (gp.PBGD(variant=2, model=narrow), gp.PBSC(aligned=False, model=narrow, margin_scale=1.0)):
        learner.fit(*data, groups=groups)
        yield from trial.both(f"groups: {type(learner).__name__}", learner)


def grouped_verbs(trial: Trial) -> Claims:
    data, groups = in_groups(trial)
    run = {"groups": groups, "draws": DRAWS, **STARVED, **trial.seeds}
    yield trial.claim("groups: certify, starved", gp.certify(data, delta=trial.delta, **run))
    yield trial.claim("groups: select, starved", gp.select(data, [gp.Linear(), FAN], lam=1.0, **run))
    rows = gp.compare(data, model=PLAIN, lam=0.5, **run)
    for name in ("pbgd3", "gibbs_learned_prior", "svm", "holdout"):
        yield trial.claim(f"groups: compare, starved: {name}", rows[name])


def all_at_once(trial: Trial) -> Claims:
    """Groups, weights, a learned prior and its c, one draw, costs and one class."""
    data, groups = in_groups(trial)
    options = {"groups": groups, "sample_weight": np.where(data[1] > 0, 3.0, 0.5), **STARVED, **trial.seeds}
    post = gp.sample(data, 1.0, model=gp.LearnedPrior(gp.Linear()), draws=DRAWS, **options)
    name = "groups, weights, learned prior"
    yield trial.question(f"{name}: draw's costs on one class", post, "draw", COSTS, given=1)
    found = post.certificate(trial.delta, of="draw", given=1, method="catoni")
    yield f"{name}: draw on one class, catoni", found, trial.question(name, post, "draw", given=1)[2]


def weighted(trial: Trial) -> Claims:
    weights = np.where(trial.data[1] > 0, 5.0, 0.2)
    post = gp.sample(trial.data, 1.0, sample_weight=weights, draws=DRAWS, **STARVED, **trial.seeds)
    yield trial.claim("weights: sample, starved", post)


def held_out_costs(trial: Trial) -> Claims:
    wrong = FIXED.predict(POINTS) != np.array([[-1], [1]])
    joint = _joint(trial)
    found = gp.holdout(FIXED, trial.data, delta=trial.delta, loss=gp.Loss.costs([[0, 1], [3, 0]]))
    yield "holdout: costs", found, float((joint * wrong).sum(axis=1) @ [1, 3])
    found = gp.holdout(FIXED, trial.data, delta=trial.delta, given=1)
    yield "holdout: one class", found, float(np.average(wrong[1], weights=joint[1]))


def _joint(trial: Trial) -> np.ndarray:
    """labels × points: the chance of each."""
    return np.where(np.array([[-1], [1]]) == SIDES, 1 - trial.flip, trial.flip) / len(POINTS)


def ranking_risk(trial: Trial, scores: np.ndarray) -> float:
    """The true 1 - AUC of ... × points `scores`, averaged over the leading axes."""
    negative, positive = (chances / chances.sum() for chances in _joint(trial))
    return float(np.mean((scores[..., :, None] <= scores[..., None, :]) @ negative @ positive))


def ranked(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 1.0, model=PLAIN, loss="auc", draws=DRAWS, **STARVED, **trial.seeds)
    yield "auc, starved", post.certificate(trial.delta), ranking_risk(trial, post.scores(POINTS))
    found = post.certificate(trial.delta, of="draw")
    yield "auc, starved: draw", found, ranking_risk(trial, post.predict_draw(POINTS))


def ranked_in_groups(trial: Trial) -> Claims:
    data, groups = in_groups(trial)
    post = gp.sample(data, 1.0, model=PLAIN, loss="auc", groups=groups, draws=DRAWS, **STARVED, **trial.seeds)
    found = post.certificate(trial.delta, of="draw")
    yield "auc, groups, starved: draw", found, ranking_risk(trial, post.predict_draw(POINTS))


def ranked_held_out(trial: Trial) -> Claims:
    def score(X: np.ndarray) -> Any:
        return np.round(X @ [1.0, 0.5])  # Rounding makes ties.

    risk = ranking_risk(trial, score(POINTS))
    data, groups = in_groups(trial)
    options: dict[str, Any] = {"loss": "auc", "delta": trial.delta}
    yield "holdout: auc", gp.holdout(score, trial.data, **options), risk
    yield "holdout: auc, groups", gp.holdout(score, data, groups=groups, **options), risk


def cheating_on_groups(trial: Trial) -> Claims:
    (X, y), groups = in_groups(trial)
    memory = KNeighborsClassifier(1).fit(X[::2], y[::2])
    found = gp.holdout(memory, (X[1::2], y[1::2]), delta=trial.delta, groups=groups[1::2])
    yield "CHEAT: rows split across a group", found, trial.risk(memory, "own")
    post = gp.sample((X, y), 2.0, model=CIRCLE, draws=1)
    yield trial.claim("CHEAT: groups left out", post)


QUICK: tuple[Path, ...] = (
    grouped_sums,
    held_out_costs,
    ranked_held_out,
    weighted,
    cheating_on_groups,
)
SLOW: tuple[Path, ...] = (
    grouped_runs,
    grouped_learners,
    grouped_verbs,
    all_at_once,
    ranked,
    ranked_in_groups,
)
