"""Does a blood test add to body mass and blood pressure, in predicting the progress of diabetes?

Two plain NumPyro models are compared by their Bayes factor and by ArviZ's leave-one-out score.
"""

import arviz as az
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_diabetes

import gibbspost as gp


def regression(columns, y=None):
    mean = sum(numpyro.sample(name, dist.Normal(0, 0.5)) * column for name, column in columns.items())
    noise = numpyro.sample("noise", dist.LogNormal(0, 0.5))
    numpyro.sample("y", dist.Normal(mean, noise), obs=y)


table = load_diabetes(as_frame=True).frame
table = (table - table.mean()) / table.std()
data = {
    "with the test": {"columns": {name: table[name] for name in ("bmi", "bp", "s5")}, "y": table["target"]},
    "without": {"columns": {name: table[name] for name in ("bmi", "bp")}, "y": table["target"]},
}
posteriors = {name: gp.sample(own, model=regression) for name, own in data.items()}
print(posteriors["with the test"])
print("log Bayes factor for the test:", gp.log_bayes_factor(*posteriors.values()))
print(az.compare({name: post.to_arviz(data[name]) for name, post in posteriors.items()}))

sweep = gp.sweep(data["with the test"], model=regression)
print("learning coefficient, which is about 2 for four parameters:", sweep.learning_coefficient())
sweep.plot(panels="parameters").savefig("parameters.png", dpi=150)
