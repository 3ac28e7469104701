"""What a Gaussian posterior costs: the Gibbs posterior beside PBGD over temperatures, on breast cancer data.

    python examples/compare_with_pbgd.py [FIGURE.png]

At each lam, the Gibbs posterior has the least free energy of all posteriors. PBGD3 with C = lam looks for the
least among Gaussians. The gap, in nats, is the price KL(Q_w || Q_lam).
"""

import sys

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import gibbspost as gp

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=0)

comparison = gp.compare((X_train, y_train), test=(X_test, y_test), lam=np.geomspace(0.03, 5, 12))
print(comparison)

path = sys.argv[1] if len(sys.argv) > 1 else "compare_with_pbgd.png"
comparison.plot().savefig(path, dpi=120)
print(f"\nSaved {path}")
