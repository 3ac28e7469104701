"""Quantile regressions of food expenditure on income in Engel's data: our intervals beside a bootstrap's.

python -m benchmarks.calibration.engel
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import gibbspost as gp

QUANTILES = (0.25, 0.5, 0.75)
RESAMPLES = 1000


def statsmodels_slope(rows, tau):
    return sm.QuantReg(rows[:, 1], sm.add_constant(rows[:, 0])).fit(q=tau, max_iter=5000).params[1]


def compared(data, tau):
    """The bootstrap resamples rows, and its interval is between the percentiles of the refitted slopes."""
    rows = data[["income", "foodexp"]].to_numpy()
    rng = np.random.default_rng(0)
    slopes = [statsmodels_slope(rng.choice(rows, len(rows)), tau) for _ in range(RESAMPLES)]
    post = gp.calibrate(
        data, target="foodexp", loss=gp.Loss.quantile(tau), parameters=["w[income]"], progress=False
    )
    ours = post.summary().loc["w[income]", ["mean", "lower", "upper"]]
    return [*ours, statsmodels_slope(rows, tau), *np.quantile(slopes, [0.025, 0.975])]


def main():
    data = sm.datasets.engel.load_pandas().data
    columns = pd.MultiIndex.from_product([["gibbspost", "statsmodels"], ["slope", "lower", "upper"]])
    print(pd.DataFrame([compared(data, tau) for tau in QUANTILES], QUANTILES, columns).round(3).to_string())


if __name__ == "__main__":
    main()
