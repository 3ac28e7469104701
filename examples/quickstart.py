"""Sample a linear classifier's Gibbs posterior on scikit-learn's breast cancer data, and certify it."""

import math

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import gibbspost as gp

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)

post = gp.sample((X, y))
print(post, end="\n\n")

percent = math.ceil(1000 * post.certificate(delta=0.05).bound) / 10  # A bound is always rounded up.
measured = post.evaluate((X_test, y_test))
print(f"With 95% confidence, predict_gibbs errs on at most {percent}% of new rows.")
print(f"On {len(y_test)} test rows it errs on {measured.gibbs_risk:.1%}.")
