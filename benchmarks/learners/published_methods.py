"""Each column of the published tables, as a function from a task to its figures.

As in the papers, thresholds and scaling come from all the training rows and the choice of gamma is free, so
the bounds here are comparable with the published ones but are not guaranteed certificates.
"""

from functools import lru_cache, partial
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtr
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import gibbspost as gp
from benchmarks.tasks import Task, errors, fit_best
from gibbspost import bounds

BOOSTING_ROUNDS = 200


def _rbf(gamma: float) -> gp.Kernel:
    return gp.Kernel(gamma=gamma, standardize=False, features="exact")


def _sigmoids(task: Task) -> list[tuple[float, float]]:
    """(gamma, offset) for tanh(gamma x·x' + offset), in units of the rows' mean squared length."""
    size = (task.train[0] ** 2).sum(axis=1).mean()
    return [(slope / size, offset) for slope, offset in ((0.5, 0.0), (1.0, -1.0), (3.0, -2.0))]


def _test_risk(classifier, task: Task) -> dict:
    return {"test_risk": errors(classifier, *task.test) / len(task.test[1])}


def _best_length_bound(margins: np.ndarray) -> float:
    """Seeger's bound for N(w, I) at the best length of w, from the margins of w at length 1."""

    def bound(log_length: float) -> float:
        length = np.exp(log_length)
        return bounds.seeger(ndtr(-length * margins).mean(), length**2 / 2, len(margins), 0.05)

    start = min(np.linspace(-2, 5, 29), key=bound)
    return minimize_scalar(bound, bounds=(start - 0.25, start + 0.25), method="bounded").fun


@lru_cache(maxsize=1)
def svm_rbf(task: Task) -> dict:
    task = task.scaled
    svm = fit_best([SVC(C=C, gamma=g) for C, g in product((0.3, 1, 3, 10, 100), task.gammas)], task)
    # The intercept b is carried by one more, constant feature. At that constant's best value, the lengths of
    # the weights and of a row multiply to |w| + |b|.
    alpha = svm.dual_coef_[0]
    length = np.sqrt(alpha @ rbf_kernel(svm.support_vectors_, gamma=svm.gamma) @ alpha)
    margins = task.train[1] * svm.decision_function(task.train[0]) / (length + abs(svm.intercept_[0]))
    return {**_test_risk(svm, task), "bound": _best_length_bound(margins), "gamma": svm.gamma}


def svm_sigmoid(task: Task) -> dict:
    task = task.scaled
    grid = product((0.1, 1, 10), _sigmoids(task))
    return _test_risk(
        fit_best([SVC(kernel="sigmoid", C=C, gamma=g, coef0=c) for C, (g, c) in grid], task), task
    )


@lru_cache(maxsize=1)
def adaboost(task: Task) -> dict:
    """AdaBoost over the learners' stumps. Its bound treats the stumps that it chose as the features."""
    X, y = task.train
    low = X.min(axis=0)
    high = X.max(axis=0)
    columns = np.repeat(np.flatnonzero(high > low), 10)
    cuts = low[columns] + (high - low)[columns] * np.resize(np.arange(1, 11) / 11, len(columns))
    margins = np.where(X[:, columns] > cuts, 1.0, -1.0) * y[:, None]
    w = np.zeros(len(cuts))
    emphasis = np.full(len(y), 1 / len(y))
    for _ in range(BOOSTING_ROUNDS):
        edges = emphasis @ margins
        best = np.abs(edges).argmax()
        step = np.arctanh(np.clip(edges[best], -1 + 1e-12, 1 - 1e-12))
        w[best] += step
        emphasis *= np.exp(-step * margins[:, best])
        emphasis /= emphasis.sum()
    used = np.flatnonzero(w)
    scores = np.where(task.test[0][:, columns[used]] > cuts[used], 1.0, -1.0) @ w[used]
    return {
        "test_risk": (task.test[1] * scores <= 0).mean(),
        "bound": _best_length_bound(margins @ w / (np.linalg.norm(w) * np.sqrt(len(used)))),
    }


def _pbgd_figures(variant: int, model, task: Task) -> dict:
    learner = gp.PBGD(variant=variant, model=model, reserve=0)
    if variant == 3 and len(task.tuning[1]) < len(task.train[1]):
        learner.set_params(C=learner.fit(*task.tuning).C_)
    risks = learner.fit(*task.train).evaluate(task.test)
    return {
        "test_risk": risks.vote_risk,
        "test_gibbs_risk": risks.gibbs_risk,
        "bound": learner.certificate().bound,
    }


def pbgd_stumps(variant: int, task: Task) -> dict:
    return _pbgd_figures(variant, gp.Stumps(), task)


def pbgd_rbf(variant: int, task: Task) -> dict:
    """Variants 1 and 2 take the gamma with the least bound, and variant 3 takes the SVM's."""

    def bound(gamma: float) -> float:
        return gp.PBGD(variant=variant, model=_rbf(gamma), reserve=0).fit(*task.scaled.tuning).objective_

    gamma = svm_rbf(task)["gamma"] if variant == 3 else min(task.gammas, key=bound)
    return _pbgd_figures(variant, _rbf(gamma), task.scaled)


def ridge(task: Task) -> dict:
    grid = (1e-4, 1e-3, 1e-2, 0.1, 1)
    return _test_risk(
        fit_best([gp.KLVote(penalty="l2", C=C, margin_scale=1, reserve=0) for C in grid], task), task
    )


def kl_vote(loss: str, task: Task) -> dict:
    if task.is_image:
        grid = product((0.02, 10), (0.1, 0.02))
    else:
        grid = product((0.02, 0.5, 100), (0.4, 0.1, 0.05, 0.02))
    return _test_risk(
        fit_best([gp.KLVote(loss=loss, C=C, margin_scale=s, reserve=0) for C, s in grid], task), task
    )


def mincq_stumps(task: Task) -> dict:
    # Ten stumps a pixel make a dense program over more than 5,000 voters.
    model = gp.Stumps(2 if task.is_image else 10)
    grid = (0.08, 0.05, 0.02) if task.is_image else (0.12, 0.08, 0.05, 0.03, 0.02, 0.01, 0.001)
    return _test_risk(fit_best([gp.MinCq(mu=mu, model=model, reserve=0) for mu in grid], task), task)


def mincq_rbf(task: Task) -> dict:
    grid = product((0.03, 0.01, 0.002, 0.0003), task.gammas)
    return _test_risk(
        fit_best([gp.MinCq(mu=mu, model=_rbf(g), reserve=0) for mu, g in grid], task.scaled), task.scaled
    )


def pbsc(aligned: bool, kernel: str, task: Task) -> dict:
    task = task.scaled
    if kernel == "rbf":
        models = [_rbf(gamma) for gamma in task.gammas]
    else:
        models = [gp.Kernel("sigmoid", gamma, False, offset=offset) for gamma, offset in _sigmoids(task)]
    grid = product((0.02, 0.003, 0.0005), models)
    candidates = [gp.PBSC(aligned=aligned, margin_scale=q, model=model, reserve=0) for q, model in grid]
    return _test_risk(fit_best(candidates, task), task)


# For each table, its published methods in order, and ours for each.
TABLES = {
    "icml09_stumps": {"adaboost": adaboost, **{f"pbgd{v}": partial(pbgd_stumps, v) for v in (1, 2, 3)}},
    "icml09_rbf": {"svm": svm_rbf, **{f"pbgd{v}": partial(pbgd_rbf, v) for v in (1, 2, 3)}},
    "nips09": {
        "adaboost": adaboost,
        "ridge": ridge,
        "kl_el": partial(kl_vote, "exponential"),
        "kl_ql": partial(kl_vote, "quadratic"),
    },
    "mincq": {"adaboost": adaboost, "mincq_stumps": mincq_stumps, "svm_rbf": svm_rbf, "mincq_rbf": mincq_rbf},
    "pbsc": {
        "svm_rbf": svm_rbf,
        "pbsc1_rbf": partial(pbsc, True, "rbf"),
        "pbsc2_rbf": partial(pbsc, False, "rbf"),
        "linear_rbf": None,  # The source does not define it.
        "svm_sigmoid": svm_sigmoid,
        "pbsc2_sigmoid": partial(pbsc, False, "sigmoid"),
    },
}
