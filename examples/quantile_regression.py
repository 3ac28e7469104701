"""Quantile regression on the diabetes data, with a prior of our own and calibrated intervals.

How does the upper quartile of the disease's progression depend on body mass and blood pressure?
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_diabetes

import gibbspost as gp

TAU = 0.75
TYPICAL = (25.0, 90.0)  # a body mass index, and a mean blood pressure in mm Hg


def prior():
    slopes = numpyro.sample("slopes", dist.StudentT(4.0, 0.0, 10.0).expand([2]))
    return numpyro.sample("level", dist.Normal(150.0, 100.0)), slopes


def predict(params, X):
    level, slopes = params
    return level + (X - jnp.array(TYPICAL)) @ slopes


X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X[["bmi", "bp"]]

post = gp.calibrate((X, y), model=gp.Model(prior, predict), loss=gp.Loss.quantile(TAU))
print(post, post.summary().round(2).to_string(), sep="\n\n")
print(f"\n{(y <= post.predict(X)).mean():.1%} of the rows lie below the fitted {TAU:.0%} quantile.")
