"""Print the certificates of the Gibbs posterior and of `certify` on the benchmark's tasks, as Markdown.

    python -m benchmarks.certificates.tightness DATA [--parts certify] [--tasks wdbc] [--timing]

DATA holds `published.csv`, with the columns table, dataset, method, metric and value, and for each task
`<name>.train.csv.gz` and `<name>.test.csv.gz`, with numeric features and a last column `label` in ±1.
`many_classes` also reads `large/letter.csv.gz` and `large/shuttle.csv.gz`, whose last column is the class.
All bounds are at delta = 0.05.
"""

import argparse
import io
import time
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gibbspost as gp
from benchmarks.tasks import Task
from gibbspost.api.candidates import candidates
from gibbspost.api.problem import make_problem, split_for
from gibbspost.data import read

FEW_DRAWS = 100
BELOW = "BELOW ITS TEST RISK"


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
    ours, theirs = post.certificate().bound, pbgd.certificate().bound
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


def held_out(task: Task) -> tuple[gp.Certificate, float]:
    """The certificate and test risk of an RBF SVM that is scaled, tuned and fitted on half of the rows."""
    X_fit, X_held, y_fit, y_held = train_test_split(*task.train, test_size=0.5, random_state=0)
    pipeline = Pipeline([("scale", "passthrough"), ("svm", SVC(gamma="scale"))])
    grid = {"scale": [StandardScaler(), "passthrough"], "svm__C": [0.3, 1, 3, 10, 100]}
    svm = GridSearchCV(pipeline, grid, cv=5).fit(X_fit, y_fit)
    return gp.holdout(svm, (X_held, y_held)), 1 - svm.score(*task.test)


def timed(verb, *args, **options) -> tuple:
    began = time.perf_counter()
    return verb(*args, progress=False, **options), time.perf_counter() - began


def mean_held_out(train: tuple, test: tuple) -> tuple[gp.Certificate, float]:
    """The certificate and test risk of the very classifier that `certify` learns as its prior's mean."""
    dataset = read(train)
    model = candidates(dataset.examples, train[0].shape[1], "catoni")[0].model
    data = split_for(model, dataset, None, 0)
    mean = make_problem(model, gp.Loss("zero_one"), data, 0).setup.predictor.kernel_mean

    def predict(X: np.ndarray) -> np.ndarray:
        scores = mean.scores(X)
        return dataset.classes[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1]

    held = tuple(part[data.split.certified_rows] for part in train)
    return gp.holdout(predict, held), float(np.mean(predict(test[0]) != test[1]))


def beside_holdouts(
    train: tuple, test: tuple, timing: bool, methods: tuple[str, ...], **holdouts: tuple
) -> dict:
    """`certify` under each of the `methods`, and each hold-out: a bound and then its test risk."""
    pairs, row = {}, {}
    for method in methods:
        post, seconds = timed(gp.certify, train, method=method)
        pairs[method] = post.certificate(), post.evaluate(test).gibbs_risk
        row |= {f"{method}: seconds": seconds} if timing else {}
    pairs |= {"mean": mean_held_out(train, test), **holdouts}
    for name, (found, risk) in pairs.items():
        row |= {name: found.bound, f"{name}: test": risk}
    flags = [f"{name} {BELOW}" for name, (found, risk) in pairs.items() if found.bound < risk]
    flags += [f"{name} NOT GUARANTEED" for name, (found, _) in pairs.items() if not found.guaranteed]
    return {**row, "flags": ", ".join(flags)}


def certify(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    best = published.groupby("dataset")["value"].min()
    rows = (
        {
            "task": task.name,
            "best published": best.get(task.name, np.nan),
            **beside_holdouts(
                task.train, task.test, options.timing, ("catoni", "seeger"), svm=held_out(task)
            ),
        }
        for task in tasks
    )
    frame = print_table("certify, the best published bound, and two hold-out certificates", rows)
    main_tasks = frame[frame["best published"].notna() & (frame["task"] != "mushroom")]
    print_means(f"mean of {len(main_tasks)} with published bounds, without mushroom", main_tasks)
    print(f"\n{frame['flags'].str.contains(BELOW).sum()} tasks have a guaranteed bound below its test risk.")
    for name in ("mean", "svm"):
        print(f"The hold-out of the {name} is below catoni on {(frame[name] < frame['catoni']).sum()} tasks.")


def many_classes(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    sources = {"digits": load_digits(return_X_y=True)}
    for name in ("letter", "shuttle"):
        if (path := options.data / "large" / f"{name}.csv.gz").is_file():
            table = pd.read_csv(path)
            sources[name] = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()

    def row(name: str) -> dict:
        X, X_test, y, y_test = train_test_split(*sources[name], test_size=0.2, random_state=0)
        shape = {"task": name, "rows": f"{len(y):,}", "classes": str(len(np.unique(y)))}
        return shape | beside_holdouts((X, y), (X_test, y_test), options.timing, ("seeger",))

    print_table(
        "certify on more than two classes, with a fifth of the rows kept for a test", map(row, sources)
    )


def compared(task: Task) -> dict:
    comparison = gp.compare(task.train, test=task.test, draws=FEW_DRAWS, progress=False)
    figure, frame = comparison.plot(), comparison.to_frame()
    figure.savefig(io.BytesIO())
    plt.close(figure)
    below = frame.index[frame["guaranteed"] & (frame["bound"] < frame["test_gibbs_risk"])]
    cells = {name: f"{row.bound:.3f} / {row.test_gibbs_risk:.3f}" for name, row in frame.iterrows()}
    flags = ", ".join(f"{name} {BELOW}" for name in below)
    return {"task": task.name, **cells, "price of pbgd3": frame.loc["pbgd3", "price"], "flags": flags}


def compare(tasks: list[Task], published: pd.DataFrame, options: argparse.Namespace) -> None:
    frame = print_table("compare with Linear: bound / test Gibbs risk", map(compared, tasks))
    print(f"\ncompare(...).plot() ran on {len(frame)} tasks, with draws={FEW_DRAWS}.")


PARTS = {part.__name__: part for part in (gibbs_vs_pbgd, certify, many_classes, compare)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", help="the default is every task in the folder")
    parser.add_argument("--timing", action="store_true", help="also print certify's seconds")
    options = parser.parse_args()
    known = sorted(path.name.removesuffix(".train.csv.gz") for path in options.data.glob("*.train.csv.gz"))
    if not (known and (options.data / "published.csv").is_file()):
        parser.error(f"{options.data} needs published.csv and at least one task")
    if unknown := sorted(set(options.tasks or ()) - set(known)):
        parser.error(f"there is no task {', '.join(unknown)}; the folder has {', '.join(known)}")

    plt.switch_backend("agg")
    published = pd.read_csv(options.data / "published.csv").query("metric == 'bound'")
    tasks = [Task.load(options.data, name) for name in options.tasks or known]
    for part in options.parts:
        PARTS[part](tasks, published, options)


if __name__ == "__main__":
    main()
