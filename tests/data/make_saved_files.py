"""Write this Python's set of saved results, and what each predicted: `python tests/data/make_saved_files.py`.

The tests load every set, on every Python. Once a format version is released, its files are never rewritten.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gibbspost as gp
from gibbspost.results.storage import FORMAT


def main():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((48, 2)).round(3), columns=["cost/$", "größe"])
    table["label"] = np.where(table["cost/$"] + 0.3 * rng.standard_normal(48) > 0, "yes", "no")
    options = {"target": "label", "chains": 2, "particles": 8, "progress": False}
    voters = gp.Voters([lambda X: np.sign(X[:, 0]), lambda X: np.sign(X[:, 1])])
    results = {
        "posterior": gp.sample(table, 0.5, draws=10, **options),
        "sweep": gp.sweep(table, [0.1, 0.2], **options),
        "selection": gp.select(table, [gp.Linear(), voters], lam=0.5, draws=10, **options),
    }
    stem = Path(__file__).with_name("format{}_python{}{}".format(FORMAT, *sys.version_info[:2]))
    rows = table.head(3).drop(columns="label")
    expected = {"rows": rows.to_dict(orient="list")}
    for kind, result in results.items():
        result.save(f"{stem}_{kind}.nc")
        values = result.log_z if kind == "sweep" else result.predict_proba(rows)
        expected[kind] = {"certificate": result.certificate().to_dict(), "values": values.tolist()}
    Path(f"{stem}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
