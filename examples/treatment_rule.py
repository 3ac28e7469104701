"""Learn whom to treat from a randomised trial, and certify the rule's gain over treating everyone.

A fair coin gave each patient the drug or not. Label each with the arm that they had if they recovered, and
with the other arm if they did not. A rule's error rate on those labels is a constant minus the share who
would recover under it. So a bound on the difference of two error rates bounds the gain in recoveries.

The trial is simulated, so the true gain is known: the best rule's is 0.05.
"""

import numpy as np

import gibbspost as gp

PATIENTS = 2000
rng = np.random.default_rng(0)


def recovery(X, treated):
    """The chance to recover. The drug helps most, and harms the tenth whose first marker is highest."""
    harmed = X[:, 0] > 1.2816
    return np.where(harmed, np.where(treated, 0.25, 0.75), np.where(treated, 0.75, 0.35))


def treat_everyone(X):
    return np.ones(len(X), bool)


X = rng.normal(size=(PATIENTS, 2))
treated = rng.random(PATIENTS) < 0.5
recovered = rng.random(PATIENTS) < recovery(X, treated)
trial = (X, treated == recovered)

post = gp.sample(trial, lam=0.5)
found = post.certificate(of="draw", against=treat_everyone, data=trial)
print(found)
print(post.draw_coefficients())

new = rng.normal(size=(200_000, 2))
gain = np.mean(recovery(new, post.predict_draw(new)) - recovery(new, treat_everyone(new)))
print(f"\nThe true gain in recoveries is {gain:.3f}.")
