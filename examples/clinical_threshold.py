"""The minimum clinically important difference: a threshold under the 0-1 loss, with an interval that covers.

Each patient has a change in a measured score, and says whether they feel better. The threshold is the change
above which most say so. It minimises the error of the rule "better if change > threshold", so it needs no
model of how the answers depend on the change. The patients are simulated, so the true threshold is known.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import gibbspost as gp

TRUTH = 5.0
PATIENTS = 400
rng = np.random.default_rng(0)
change = rng.normal(3, 6, PATIENTS)
# The chance of feeling better rises slowly up to the threshold, and quickly after it. No logistic curve does.
distance = (change - TRUTH) / np.where(change < TRUTH, 4.0, 1.5)
feels_better = rng.random(PATIENTS) < 0.5 + 0.45 * np.tanh(distance)


def prior():
    return numpyro.sample("threshold", dist.Normal(0.0, 20.0))


def predict(threshold, X):
    return X[:, 0] - threshold


post = gp.calibrate((change[:, None], feels_better), model=gp.Model(prior, predict), loss="zero_one")
table = post.summary()[["mean", "lower", "upper", "coverage", "calibrated"]].assign(truth=TRUTH)
print(post, table.round(2).to_string(), sep="\n\n")
