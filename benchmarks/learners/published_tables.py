"""Write our figures beside the five published tables to a CSV file, and print their means as Markdown.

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


def means(cells: pd.DataFrame) -> str:
    """Each method's "ours / published", averaged over the tasks other than usvotes."""
    cells = cells[cells["dataset"] != "usvotes"].dropna()
    found = cells.groupby(["table", "method", "metric"], sort=False)[["ours", "published"]].mean()
    texts = found.apply(lambda row: f"{row['ours']:.3f} / {row['published']:.3f}", axis=1)
    lines = [f"| table | method | {' | '.join(METRICS.values())} |", "|---|---" + "|--:" * len(METRICS) + "|"]
    for names in dict.fromkeys(key[:2] for key in texts.index):
        lines.append(f"| {' | '.join([*names, *(texts.get((*names, metric), '') for metric in METRICS)])} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--tasks", nargs="+", help="the default is every task of each table")
    parser.add_argument("--methods", nargs="+", help="the default is every method of each table")
    parser.add_argument("--csv", type=Path, default=Path("docs/published.csv"), help="whose cells to renew")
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

    if options.methods:
        published = published[published["method"].isin(options.methods)]

    cells = measure(options.data, published).rename(columns={"value": "published"}).round(3)
    if options.csv.is_file():
        keys = ["table", "dataset", "method", "metric"]
        cells = pd.concat([pd.read_csv(options.csv), cells]).groupby(keys, sort=False, as_index=False).last()
    cells.to_csv(options.csv, index=False, float_format="%.3f")
    print(means(cells))


if __name__ == "__main__":
    main()
