"""Print the certificates of the Gibbs posterior and of `certify` on the benchmark's tasks, as Markdown.

    python -m benchmarks.certificates.tightness DATA [--parts certify] [--tasks wdbc] [--splits 5]

DATA holds `published.csv`, with the columns table, dataset, method, metric and value, and for each task
`<name>.train.csv.gz` and `<name>.test.csv.gz`, with numeric features and a last column `label` in ±1.
`many_classes` also reads `large/letter.csv.gz`, whose last column is the class.
All bounds are at delta = 0.05.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gibbspost as gp
from benchmarks.tasks import Task
from gibbspost.api.candidates import candidates
from gibbspost.api.problem import split_for
from gibbspost.data import read
from gibbspost.results.base import record_of

FEW_DRAWS = 100


def print_row(cells) -> None:
    def figure(value: float) -> str:
        return "–" if np.isnan(value) else f"{value:.4f}" if 0 < value < 0.002 else f"{value:.3f}"

    texts = (figure(cell) if isinstance(cell, float) else cell for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_table(title: str, rows: Iterator[dict]) -> pd.DataFrame:
    """Print each row as soon as it is done, and return them all."""
    print(f"\n### {title}\n", flush=True)
    done = []
    for row in rows:
        if not done:
            print_row(row)
            print_row("--:" if isinstance(cell, float) else "---" for cell in row.values())
        print_row(row.values())
        done.append(row)
    return pd.DataFrame(done)


def print_means(label: str, frame: pd.DataFrame) -> None:
    if len(frame):
        means = frame.mean(numeric_only=True)
        print_row([f"**{label}**", *(means.get(column, "") for column in frame.columns[1:])])


def same_prior(task: Task, features: str) -> dict:
    """For RBF, the width is the one that suits PBGD1 best."""
    models = [gp.Stumps()]
    if features == "rbf":
        task = task.scaled
        models = [gp.Kernel(gamma=gamma, standardize=False) for gamma in task.gammas]
    fitted = [gp.PBGD(model=model, reserve=0).fit(*task.train) for model in models]
    pbgd = min(fitted, key=lambda learner: learner.certificate().bound)
    post = gp.sample(task.train, model=pbgd.model, reserve=0, draws=FEW_DRAWS, progress=False)
    ours = post.certificate().bound
    theirs = pbgd.certificate().bound
    return {
        "task": task.name,
        "Gibbs bound": ours,
        "its test Gibbs risk": post.evaluate(task.test).gibbs_risk,
        "PBGD1 bound": theirs,
        "PBGD1's test Gibbs risk": pbgd.evaluate(task.test).gibbs_risk,
        "reduction": 1 - ours / theirs,
    }


def gibbs_vs_pbgd(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    for features in ("stumps", "rbf"):
        names = set(published.loc[published["table"] == f"icml09_{features}", "dataset"])
        rows = (same_prior(task, features) for task in tasks if task.name in names)
        frame = print_table(f"The Gibbs posterior against PBGD1 on the same prior: {features}", rows)
        if len(frame):
            print_means("mean", frame)
            print(
                f"\nThe Gibbs bound is lower on {(frame['reduction'] > 0).sum()} of {len(frame)} tasks. The "
                f"mean reduction is {frame['reduction'].mean():.1%}. The sampler kept draws={FEW_DRAWS} a "
                "chain, to save time. As in the papers, reserve=0, so these bounds are not guaranteed."
            )


def over_splits(measure: Callable[[int], dict], options: argparse.Namespace) -> dict:
    return pd.DataFrame(map(measure, range(options.splits))).mean().to_dict()


def held_out(classifier, task: Task, split_seed: int) -> dict:
    """The bound and test risk of a classifier that is scaled, tuned and fitted on half of the rows."""
    X_fit, X_held, y_fit, y_held = train_test_split(*task.train, test_size=0.5, random_state=split_seed)
    bound = gp.holdout(classifier.fit(X_fit, y_fit), (X_held, y_held)).bound
    return {"hold-out": bound, "hold-out: test": 1 - classifier.score(*task.test)}


def certified(train: tuple, test: tuple, split_seed: int) -> dict:
    """`certify`, and a hold-out of the very classifier that it learned as its prior's mean."""
    post = gp.certify(train, split_seed=split_seed, draws=FEW_DRAWS // 4, progress=False)
    found = {"certify": post.certificate().bound, "certify: test": post.evaluate(test).gibbs_risk}
    dataset = read(train)
    model = candidates(dataset.examples, train[0].shape[1], "catoni")[0].model
    data = split_for(model, dataset, None, split_seed)
    mean = (
        record_of(post).setup.predictor.kernel_mean or model.fit(data, record_of(post).setup.loss).kernel_mean
    )

    def predict(X: np.ndarray) -> np.ndarray:
        scores = mean.scores(X)
        return dataset.classes[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1]

    held = tuple(part[data.split.certified_rows] for part in train)
    return found | {
        "its mean": gp.holdout(predict, held).bound,
        "its mean: test": float(np.mean(predict(test[0]) != test[1])),
        "guaranteed": float(post.certificate().guaranteed),
    }


def certify(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    best = published.groupby("dataset")["value"].min()

    def row(task: Task) -> dict:
        found = over_splits(lambda seed: certified(task.train, task.test, seed), options)
        return {"task": task.name, "best published": best[task.name], **found}

    chosen = [task for task in tasks if task.name in best and task.name != "mushroom"]
    frame = print_table("certify, a hold-out of its prior's mean, and the published bounds", map(row, chosen))
    print_means(f"mean of {len(frame)}", frame)
    print(f"\nThe hold-out is tighter on {(frame['its mean'] < frame['certify']).sum()} tasks.")


def many_classes(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    def row(name: str, data: tuple) -> dict:
        X, X_test, y, y_test = train_test_split(*data, test_size=0.2, random_state=0)
        shape = {"task": name, "rows": f"{len(y):,}", "classes": str(len(np.unique(y)))}
        return shape | over_splits(lambda seed: certified((X, y), (X_test, y_test), seed), options)

    letter = pd.read_csv(options.data / "large" / "letter.csv.gz")
    sources = {
        "digits": load_digits(return_X_y=True),
        "letter": (letter.iloc[:, :-1].to_numpy(float), letter.iloc[:, -1].to_numpy()),
    }
    print_table("certify on more classes, with a fifth kept for a test", map(row, sources, sources.values()))


def one_draw(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    def measured(task: Task, split_seed: int) -> dict:
        post = gp.sample(task.train, split_seed=split_seed, draws=FEW_DRAWS, progress=False)
        bounds = {of: post.certificate(of=of).bound for of in ("gibbs", "draw", "vote")}
        logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return (
            bounds | {"draw: test": post.evaluate(task.test).draw_risk} | held_out(logistic, task, split_seed)
        )

    rows = ({"task": task.name, **over_splits(partial(measured, task), options)} for task in tasks)
    frame = print_table("One draw of a linear model", rows)
    print_means("mean", frame)
    print(f"\nThe draw's bound is at most {(frame['draw'] / frame['gibbs']).max():.3f} of the Gibbs bound.")
    print(f"The hold-out is tighter on {(frame['hold-out'] < frame['draw']).sum()} of {len(frame)} tasks.")


def local(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    def measured(task: Task, split_seed: int) -> dict:
        swept = gp.sweep(task.train, split_seed=split_seed, particles=64, progress=False)
        return {"global": swept.certificate().bound, "local": swept.local_bound().bound}

    rows = (
        {
            "task": task.name,
            "rows": float(len(task.train[1])),
            **over_splits(partial(measured, task), options),
        }
        for task in tasks
        if not task.is_image and task.name != "mushroom"
    )
    print_table("The global certificate and the local estimate of a sweep", rows)


PARTS = {part.__name__: part for part in (gibbs_vs_pbgd, certify, many_classes, one_draw, local)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", help="the default is every task in the folder")
    parser.add_argument("--splits", type=int, default=5, help="the split seeds to average over")
    options = parser.parse_args()
    known = sorted(path.name.removesuffix(".train.csv.gz") for path in options.data.glob("*.train.csv.gz"))
    if not (known and (options.data / "published.csv").is_file()):
        parser.error(f"{options.data} needs published.csv and at least one task")
    if unknown := sorted(set(options.tasks or ()) - set(known)):
        parser.error(f"there is no task {', '.join(unknown)}; the folder has {', '.join(known)}")

    published = pd.read_csv(options.data / "published.csv").query("metric == 'bound'")
    tasks = [Task.load(options.data, name) for name in options.tasks or known]
    for part in options.parts:
        PARTS[part](tasks, published, options)


if __name__ == "__main__":
    main()
