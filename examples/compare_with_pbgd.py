"""What a Gaussian posterior costs: the Gibbs posterior beside PBGD, on the breast cancer data.

    python examples/compare_with_pbgd.py [FIGURE.png]

At each lam, the Gibbs posterior has the least free energy of all posteriors, -ln Z / (lam m). PBGD3 with
C = lam finds the least among Gaussians, q + KL / (lam m). The gap is KL(Q_w || Q_lam) / (lam m).
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import gibbspost as gp

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
train, m = (X_train, y_train), len(y_train)

comparison = gp.compare(train, test=(X_test, y_test))
print(comparison)

lams = np.geomspace(0.05, 4, 14)
sweep = gp.sweep(train, lams)
exact = -sweep.log_z / (lams * m)
gaussians = [gp.PBGD(variant=3, C=lam).fit(*train) for lam in lams]
variational = np.array([gaussian.objective_ for gaussian in gaussians]) / (lams * m)

print("\n   lam   exact  Gaussian  KL(Q_w || Q_lam)")
for lam, low, high, error in zip(lams, exact, variational, sweep.log_z_se, strict=True):
    print(f"{lam:6.2f}  {low:.4f}    {high:.4f}  {lam * m * (high - low):6.1f} +/- {error:.1f}")

figure, axes = plt.subplots(1, 3, figsize=(14.5, 4.4), layout="constrained")
comparison.plot(axes=axes[:2])
axes[2].plot(lams, exact, "o-", color="#0072B2", label="exact: the Gibbs posterior")
axes[2].plot(lams, variational, "s--", color="#E69F00", label="variational: PBGD3")
axes[2].fill_between(lams, exact, variational, color="0.9", label="the price of the Gaussian")
axes[2].set(xscale="log", xlabel="lam", ylabel="risk + KL / (lam m)", title="Free energy", ylim=(0, None))
axes[2].legend(frameon=False)
path = sys.argv[1] if len(sys.argv) > 1 else "compare_with_pbgd.png"
figure.savefig(path, dpi=120)
print(f"\nSaved {path}")
