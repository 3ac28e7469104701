"""Weigh nested linear models of the breast cancer data, and bound the risk of their mixture.

The models use the first 10, 20 and 30 columns, in the order of the file. Ordering the columns by how well
they fit these rows would make the models depend on the data, and void the certificate.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import gibbspost as gp

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)

sizes = [10, 20, 30]
selection = gp.select((X, y), [gp.Linear(columns=range(size)) for size in sizes])
print(selection, end="\n\n")

print(f"{'columns':>8}{'weight':>9}{'test risk':>11}{'own bound':>11}")
for size, weight, posterior in zip(sizes, selection.weights, selection.posteriors, strict=True):
    risk = posterior.evaluate((X_test, y_test)).gibbs_risk
    bound = posterior.certificate().bound
    print(f"{size:>8}{weight:>9.3f}{risk:>11.3f}{bound:>11.3f}")
risk = selection.evaluate((X_test, y_test)).gibbs_risk
bound = selection.certificate().bound
print(f"{'mixture':>8}{1:>9.3f}{risk:>11.3f}{bound:>11.3f}")
