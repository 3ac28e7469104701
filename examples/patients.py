"""From a table of patients to a saved classifier with a bound on its false negatives, and its audit.

The patients are made up. Each has one to four visits, so the patients are independent and the rows are not.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gibbspost as gp


def visits(patients: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    ill = rng.random(patients) < 0.3
    build = rng.standard_normal(patients)
    who = np.repeat(np.arange(patients), rng.integers(1, 5, patients))
    return pd.DataFrame(
        {
            "patient": who,
            "age": rng.normal(55 + 8 * ill, 12).round()[who],
            "smoker": np.where(rng.random(patients) < 0.2 + 0.3 * ill, "yes", "no")[who],
            "marker": rng.normal((5 + 3 * ill + build)[who], 0.7).round(2),
            "diagnosis": np.where(ill, "ill", "healthy")[who],
        }
    )


# Settled before any bound is seen. The classes are sorted: a missed illness costs 4, a false alarm 1.
costs = gp.Loss.costs([[0, 1], [4, 0]])

with tempfile.TemporaryDirectory() as folder:
    table = Path(folder, "patients.csv")
    saved = Path(folder, "classifier.nc")
    visits(1500, seed=0).to_csv(table, index=False)
    gp.sample(table, target="diagnosis", groups="patient", loss=costs).save(saved)

    # Two statements that must hold together share the 5%.
    classifier = gp.load(saved)
    for label, errors in (("ill", "False negatives"), ("healthy", "False positives")):
        print(errors, repr(classifier.certificate(0.025, of="draw", loss="zero_one", given=label)))

    new = visits(20_000, seed=1)
    new["wrong"] = classifier.predict_draw(new) != new["diagnosis"]
    rates = new.groupby(["diagnosis", "patient"])["wrong"].mean().groupby("diagnosis").mean()
    print(f"On new patients they are {rates['ill']:.4f} and {rates['healthy']:.4f}.\n", flush=True)

    # The auditor gets the two files, and nothing else.
    audit = ["verify", saved, table, "--given", "ill", "--loss", "zero_one", "--delta", "0.025"]
    subprocess.run([sys.executable, "-m", "gibbspost", *audit], check=True)
