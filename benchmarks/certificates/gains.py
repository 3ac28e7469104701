"""Count the tasks on which a gain over a tree of depth 2 is proved, in four ways, as Markdown.

    python -m benchmarks.certificates.gains DATA

DATA holds the tasks, as for `tightness.py`. The tree is fitted on half of a task's test rows, and the other
half estimates the true gain. Every proof uses the training rows alone, at delta = 0.05.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import binom
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import gibbspost as gp
from benchmarks.output import table
from benchmarks.tasks import Task

DELTA = 0.05
GAINS = ["test gain", "against=", "two bounds", "holdout(against=)"]


def measured(task: Task) -> list[float]:
    """The gains of `GAINS`, then McNemar's exact one-sided p-value."""
    X_old, X_new, y_old, y_new = train_test_split(*task.test, test_size=0.5, random_state=0)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X_old, y_old)
    X, y = task.train
    post = gp.certify(task.train, chains=2, draws=50, progress=False)
    true = 1 - tree.score(X_new, y_new) - post.evaluate((X_new, y_new)).gibbs_risk
    relative = -post.certificate(DELTA, against=tree, data=task.train).bound
    trees_least = 1 - gp.bounds.binomial(np.count_nonzero(tree.predict(X) == y), len(y), DELTA / 2)
    separate = trees_least - post.certificate(DELTA / 2).bound

    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.5, random_state=0)
    forest = ExtraTreesClassifier(random_state=0).fit(X_fit, y_fit)
    held = gp.holdout(forest, (X_held, y_held), against=tree, delta=DELTA)
    worse, better = (round(held.m * held.to_dict()[name]) for name in ("worse", "better"))
    return [true, relative, separate, -held.bound, binom.cdf(worse, worse + better, 0.5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    names = sorted(path.name.removesuffix(".train.csv.gz") for path in folder.glob("*.train.csv.gz"))
    found = []

    def cells(name: str) -> list[str]:
        found.append(measured(Task.load(folder, name)))
        return [name, *(f"{value:.3f}" for value in found[-1])]

    table("Gains over a tree of depth 2", ["task", *GAINS, "McNemar's p"], map(cells, names))
    values = np.array(found)
    proved = dict(zip(GAINS[1:], values.T[1:4] > 0, strict=True)) | {"McNemar": values[:, 4] <= DELTA}
    for way, tasks in proved.items():
        print(f"- {way} proves a gain on {tasks.sum()} of {len(names)}: {', '.join(np.array(names)[tasks])}")
    print(f"- against= certifies more than two bounds on {np.sum(values[:, 1] > values[:, 2])}.")
    print(f"- against= certifies more than the test gain on {np.sum(values[:, 1] > values[:, 0])}.")


if __name__ == "__main__":
    main()
