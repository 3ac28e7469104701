"""Certify a vote of weak voters, where twice the Gibbs risk says nothing.

Shallow trees are grown on one part of the rows. MinCq weighs them on a second part, and bounds the vote's
risk there. A third part shows the risk itself.
"""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import gibbspost as gp

X, y = make_classification(
    20_000,
    n_features=40,
    n_informative=40,
    n_redundant=0,
    n_clusters_per_class=1,
    class_sep=2,
    random_state=0,
)
grow, weigh, test = ((X[rows], y[rows]) for rows in (slice(2000), slice(2000, 12_000), slice(12_000, None)))

forest = RandomForestClassifier(100, max_depth=2, max_features=1, random_state=0).fit(*grow)
trees = gp.Voters(forest.estimators_)
vote = gp.MinCq(mu=0.05, model=trees).fit(*weigh)

print("Each theorem alone. Reporting the least of these would not be a guarantee:")
for method in ("factor_two", "tandem", "c_bound", "kl_free"):
    print(f"  {vote.certificate(method=method)!r}")
print(f"\nThe least, with the choice paid for:\n{vote.certificate()}\n")

learners = {
    "MinCq, trees": vote,
    "KLVote, trees": gp.KLVote(margin_scale=0.2, model=trees).fit(*weigh),
    "MinCq, stumps": gp.MinCq(model=gp.Stumps(5)).fit(*weigh),
    "PBGD, linear": gp.PBGD().fit(*weigh),
}
print(f"{'':<15}{'Gibbs risk':>12}{'vote risk':>12}{'vote bound':>12}  theorem")
for name, learner in learners.items():
    risks = learner.evaluate(test)
    certificate = learner.certificate(of="vote")
    figures = f"{risks.gibbs_risk:>12.3f}{risks.vote_risk:>12.3f}{certificate.bound:>12.3f}"
    print(f"{name:<15}{figures}  {certificate.method}")
