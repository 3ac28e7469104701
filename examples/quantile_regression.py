"""Quantile regression with factors, and intervals that cover.

How does the upper quartile of a rent depend on the flat's area, its district and its heating? The rows are
simulated, with skewed noise, so the true coefficients can be printed beside their intervals.
"""

import numpy as np
import pandas as pd

import gibbspost as gp

TAU = 0.75
ROWS = 500
NOISE = 80.0
rng = np.random.default_rng(0)
flats = pd.DataFrame(
    {
        "area": rng.uniform(30, 120, ROWS),
        "district": rng.choice(["centre", "north", "south"], ROWS),
        "heating": rng.choice(["electric", "gas"], ROWS),
    }
)
flats["rent"] = (
    200
    + 9 * flats["area"]
    + flats["district"].map({"centre": 0, "north": -120, "south": -60})
    + 30 * (flats["heating"] == "gas")
    + rng.exponential(NOISE, ROWS)
)

# The first level of each text column is its reference: a flat in the centre, with electric heating.
post = gp.calibrate(flats, target="rent", model=gp.Linear(drop_first=True), loss=gp.Loss.quantile(TAU))

truth = [9, -120, -60, 30, 200 - NOISE * np.log(1 - TAU)]
table = post.summary()[["mean", "lower", "upper", "coverage", "calibrated"]].assign(truth=truth)
print(post, table.round(2).to_string(), sep="\n\n")
print(f"\n{(flats['rent'] <= post.predict(flats)).mean():.1%} of the rents lie below the fitted quartile.")
