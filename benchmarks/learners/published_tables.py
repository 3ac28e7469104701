"""Print our figures beside the five published tables, as Markdown.

    python -m benchmarks.learners.published_tables DATA [--tables mincq pbsc] [--tasks usvotes wdbc]

DATA holds `published.csv`, with the columns table, dataset, method, metric and value, and for each task
`<name>.train.csv.gz` and `<name>.test.csv.gz`, with numeric features and a last column `label` in ±1.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from benchmarks.learners.published_methods import TABLES
from benchmarks.tasks import Task

METRICS = {
    "test_risk": "test risk of the vote",
    "test_gibbs_risk": "test Gibbs risk",
    "bound": "bound on the Gibbs risk",
}


def measure(folder: Path, published: pd.DataFrame) -> pd.DataFrame:
    """`published`, with our figure for each row in the column `ours`."""
    ours = pd.Series(float("nan"), index=published.index)
    for name, rows in published.groupby("dataset"):
        task = Task.load(folder, name)
        for (table, method), cells in rows.groupby(["table", "method"]):
            if run := TABLES[table][method]:
                print(name, table, method, end=" ", file=sys.stderr, flush=True)
                figures = run(task)
                ours[cells.index] = cells["metric"].map(figures)
                print(f"{figures['test_risk']:.3f}", file=sys.stderr, flush=True)
    return published.assign(ours=ours)


def markdown(rows: pd.DataFrame, methods: list[str]) -> str:
    """One metric of one table. Each cell is "ours / published"."""
    ours, theirs = (rows.pivot(index="dataset", columns="method", values=v) for v in ("ours", "value"))
    methods = [method for method in methods if method in theirs]

    def line(label: str, left: pd.Series, right: pd.Series) -> str:
        cells = [f"{left[method]:.3f} / {right[method]:.3f}".replace("nan", "–") for method in methods]
        return f"| {' | '.join([label, *cells])} |"

    lines = [f"| task | {' | '.join(methods)} |", "|---" + "|--:" * len(methods) + "|"]
    lines += [line(name, ours.loc[name], theirs.loc[name]) for name in theirs.index]
    others = theirs.index != "usvotes"
    if others.any():
        label = "**mean**" if others.all() else "**mean without usvotes**"
        lines.append(line(label, ours[others].mean(), theirs[others].mean()))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--tasks", nargs="+", help="the default is every task of each table")
    options = parser.parse_args()
    if not (options.data / "published.csv").is_file():
        parser.error(f"{options.data} has no published.csv")

    published = pd.read_csv(options.data / "published.csv")
    published = published[published["table"].isin(options.tables) & published["metric"].isin(list(METRICS))]
    if options.tasks:
        known = sorted(set(published["dataset"]))
        if unknown := sorted(set(options.tasks) - set(known)):
            parser.error(f"these tables have no task {', '.join(unknown)}; they have {', '.join(known)}")
        published = published[published["dataset"].isin(options.tasks)]

    results = measure(options.data, published)
    for table in options.tables:
        for metric, title in METRICS.items():
            rows = results[(results["table"] == table) & (results["metric"] == metric)]
            if len(rows):
                print(f"### {table}: {title}, ours / published\n")
                print(markdown(rows, list(TABLES[table])), end="\n\n")


if __name__ == "__main__":
    main()
