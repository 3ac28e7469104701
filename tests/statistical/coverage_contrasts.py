"""For `coverage.py`: the paths of `against=` and `batch=`, on the source of `coverage_paths.py`."""

from typing import Any

import numpy as np

import gibbspost as gp
from gibbspost.results.base import record_of
from tests.statistical.coverage_paths import (
    CIRCLE,
    COSTS,
    DRAWS,
    FAN,
    LABELS,
    POINTS,
    SIDES,
    STARVED,
    Claims,
    Path,
    Trial,
)
from tests.statistical.coverage_rows import FIXED, in_groups


def slanted(X: np.ndarray) -> np.ndarray:
    return np.where(X @ [1.0, 2.0] > 0, 1, -1)


def fixed_risk(trial: Trial, answers: np.ndarray, costs: Any = None, given: int | None = None) -> float:
    mass = np.where(SIDES[:, None] == LABELS, 1 - trial.flip, trial.flip)
    mass = mass if given is None else mass * (given == LABELS)
    paid = (answers[:, None] == LABELS) @ (1 - np.eye(2) if costs is None else costs).T
    return float((mass * paid).sum() / mass.sum())


def gains(trial: Trial, name: str, post: Any, data: Any) -> Claims:
    for of, costs, given in (
        ("gibbs", None, None),
        ("draw", None, None),
        ("gibbs", COSTS, None),
        ("draw", None, 1),
    ):
        if of == "draw" and "kernel" in name:
            continue
        risk = trial.question(name, post, of, costs, given)[2]
        loss = None if costs is None else gp.Loss.costs(costs)
        found = post.certificate(trial.delta, of=of, loss=loss, given=given, against=slanted, data=data)
        asked = of + ", costs" * (costs is not None) + ", one class" * (given is not None)
        yield f"against, {name}: {asked}", found, risk - fixed_risk(trial, slanted(POINTS), costs, given)


def gains_of_sums(trial: Trial) -> Claims:
    yield from gains(
        trial, "Voters", gp.sample(trial.data, 2.0, model=CIRCLE, draws=1, **trial.seeds), trial.data
    )
    data, groups = in_groups(trial)
    post = gp.sample(data, 2.0, model=CIRCLE, draws=1, groups=groups, **trial.seeds)
    yield from gains(trial, "Voters, groups", post, data)


def gains_of_runs(trial: Trial) -> Claims:
    post = gp.sample(trial.data, 2.0, draws=DRAWS, **STARVED, **trial.seeds)
    yield from gains(trial, "starved", post, trial.data)


def gains_of_other_verbs(trial: Trial) -> Claims:
    run = {"draws": DRAWS, **STARVED, **trial.seeds}
    data, groups = in_groups(trial)
    weights = np.where(data[1] > 0, 3.0, 0.5)
    post = gp.sample(
        data, 1.0, model=gp.LearnedPrior(gp.Linear()), groups=groups, sample_weight=weights, **run
    )
    yield from gains(trial, "groups, weights, learned prior", post, data)
    yield from gains(trial, "select", gp.select(trial.data, [gp.Linear(), FAN], lam=1.0, **run), trial.data)
    post = gp.sample(trial.data, 2.0, model=gp.Kernel(gamma=20.0), **run)
    yield from gains(trial, "exact kernel", post, trial.data)


def gains_held_out(trial: Trial) -> Claims:
    true = fixed_risk(trial, FIXED.predict(POINTS)) - fixed_risk(trial, slanted(POINTS))
    yield "holdout: against", gp.holdout(FIXED, trial.data, delta=trial.delta, against=slanted), true
    data, groups = in_groups(trial)
    found = gp.holdout(FIXED, data, delta=trial.delta, against=slanted, groups=groups)
    yield "holdout: against, groups", found, true


def cheating_on_baselines(trial: Trial) -> Claims:
    wrong = {row.tobytes(): -label for row, label in zip(*trial.data, strict=True)}

    def straw_man(X: np.ndarray) -> np.ndarray:
        return np.array([wrong.get(row.tobytes(), 1) for row in X])

    post = gp.sample(trial.data, 2.0, model=CIRCLE, draws=1, **trial.seeds)
    true = trial.risk(post) - fixed_risk(trial, straw_man(POINTS))
    found = post.certificate(trial.delta, against=straw_man, data=trial.data)
    yield "CHEAT: a baseline built from the rows", found, true


def rest(trial: Trial, name: str, at_random: bool, **options: Any) -> Claims:
    """One fixed collection, whatever the trial's seed. Only the choice of the labelled rows is random."""
    labels = SIDES * np.where(np.random.default_rng(1).random(len(POINTS)) < trial.flip, -1, 1)
    order = np.random.default_rng(trial.seed).permutation(len(POINTS))
    order = order if at_random else order[np.argsort(labels[order] != SIDES[order], kind="stable")]
    chosen, others = np.split(order, [trial.m])
    chosen = chosen[np.argsort(labels[chosen], kind="stable")] if trial.is_sorted else chosen
    if len(set(labels[chosen])) == 1:  # Such data is refused, so nothing is claimed.
        return
    post = gp.sample((POINTS[chosen], labels[chosen]), 2.0, **options, **trial.seeds)
    true = post.evaluate((POINTS[others], labels[others]))
    for of in ("gibbs", "draw", "vote") if at_random else ("draw",):
        yield f"{name}: {of}", post.certificate(trial.delta, of=of, batch=len(others)), true[f"{of}_risk"]


def rest_of_sums(trial: Trial) -> Claims:
    yield from rest(trial, "batch, Voters", True, model=CIRCLE, draws=1)
    yield from rest(trial, "CHEAT: batch, with the easy rows labelled", False, model=CIRCLE, draws=1)


def rest_of_runs(trial: Trial) -> Claims:
    yield from rest(trial, "batch, starved", True, draws=DRAWS, **STARVED)


def curves(trial: Trial) -> Claims:
    found = gp.compare(trial.data, lam=[0.3, 1.0, 3.0], delta=trial.delta, **STARVED, **trial.seeds)
    for name, lam in found.to_frame()["bound"].groupby("method").idxmin():
        certificate = record_of(found).rows[name, lam].certificate
        yield f"compare over lams, starved: best {name}", certificate, trial.risk(found[name, lam])


QUICK: tuple[Path, ...] = (gains_of_sums, gains_held_out, cheating_on_baselines, rest_of_sums)
SLOW: tuple[Path, ...] = (gains_of_runs, gains_of_other_verbs, rest_of_runs, curves)
