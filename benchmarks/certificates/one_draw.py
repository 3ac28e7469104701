"""Set the bound on one draw beside the Gibbs bound, the vote's and a hold-out's, for `Linear`, as Markdown.

    python -m benchmarks.certificates.one_draw DATA

DATA holds the tasks, as for `tightness.py`. All bounds are at delta = 0.05, and every option is the default.
"""

import argparse
from pathlib import Path

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gibbspost as gp
from benchmarks.certificates.tightness import print_means, print_table
from benchmarks.tasks import Task


def measured(task: Task) -> dict:
    post = gp.sample(task.train, progress=False)
    gp.verify(post, task.train)
    gibbs, draw, vote = (post.certificate(of=of).bound for of in ("gibbs", "draw", "vote"))
    X_fit, X_held, y_fit, y_held = train_test_split(*task.train, test_size=0.5, random_state=0)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X_fit, y_fit)
    return {
        "task": task.name,
        "Gibbs bound": gibbs,
        "draw's bound": draw,
        "draw / Gibbs": draw / gibbs,
        "vote's bound": vote,
        "hold-out bound": gp.holdout(logistic, (X_held, y_held)).bound,
        "draw's test error": post.evaluate(task.test).draw_risk,
        "hold-out's test error": 1 - logistic.score(*task.test),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    names = sorted(path.name.removesuffix(".train.csv.gz") for path in folder.glob("*.train.csv.gz"))
    frame = print_table("One draw of a linear model", (measured(Task.load(folder, name)) for name in names))
    print_means("mean", frame)
    draw = frame["draw's bound"]
    print(
        f"\nOf {len(frame)} tasks, the hold-out's bound is below the draw's on "
        f"{(frame['hold-out bound'] < draw).sum()}, and the draw's test error is above its bound on "
        f"{(frame.iloc[:, -2] > draw).sum()}."
    )


if __name__ == "__main__":
    main()
