"""The combination of three markers that has the largest AUC, with intervals that cover.

A ranking is the same if the scores are shifted or stretched. So the model has no intercept, and the first
marker's weight is fixed at 1. The markers are simulated as normal, so the best weights are known.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import gibbspost as gp

TRUTH = np.array([0.6, -0.4])
PATIENTS = 300
rng = np.random.default_rng(0)
ill = rng.random(PATIENTS) < 0.4
markers = rng.normal(size=(PATIENTS, 3)) + 1.2 * ill[:, None] * [1, *TRUTH]


def prior():
    return numpyro.sample("weights", dist.Normal(0.0, 2.0).expand([2]))


def predict(weights, X):
    return X[:, 0] + X[:, 1:] @ weights


post = gp.calibrate((markers, ill), model=gp.Model(prior, predict), loss="auc")
table = post.summary()[["mean", "lower", "upper", "coverage", "calibrated"]].assign(truth=TRUTH)
print(post, table.round(2).to_string(), sep="\n\n")
print(f"\nThe draws' mean AUC on these patients is {1 - post.risk:.3f}.")
