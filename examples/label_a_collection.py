"""Label a random 500 of 5,000 records, and bound the errors that a classifier makes on the others.

The records are not independent draws: they drift from the first to the last. The bound needs only that the
500 were chosen at random. The other labels are simulated too, so the true count is known.
"""

import numpy as np

import gibbspost as gp

RECORDS = 5000
LABELLED = 500
rng = np.random.default_rng(0)
X = rng.normal(size=(RECORDS, 4)) + np.linspace(-1, 1, RECORDS)[:, None]
y = np.where(X @ [2, 1, -1, 0] + 0.5 * rng.normal(size=RECORDS) > 0, "keep", "discard")

chosen, rest = np.split(rng.permutation(RECORDS), [LABELLED])
post = gp.sample((X[chosen], y[chosen]))
print(post.certificate(of="draw", batch=len(rest)))

errors = np.count_nonzero(post.predict_draw(X[rest]) != y[rest])
print(f"\nIn fact it errs on {errors} of the other {len(rest):,}.")
