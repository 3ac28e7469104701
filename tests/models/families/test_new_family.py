"""A model family that is defined in one place works with the verbs, which know nothing of it."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtr

import gibbspost as gp
from gibbspost.models.base import ModelSpec, Predictor, StandardNormal, TargetParts, View
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear_scores import FeatureMap


@dataclass(frozen=True)
class Threshold(ModelSpec):
    """The score x - center - cut, with a standard normal cut."""

    def fit(self, data, loss):
        return ThresholdPredictor(float(np.median(data.prior_rows.X[:, 0])))


@dataclass(frozen=True)
class ThresholdPredictor(Predictor):
    center: float

    @property
    def site_shapes(self):
        return {"cut": (1,)}

    def at(self, X):
        return View(lambda draws: (X[:, 0] - self.center - draws["cut"])[:, :, None])

    def target_parts(self, X):
        return TargetParts(StandardNormal(1), threshold_scores, {"x": X[:, 0] - self.center})


def threshold_scores(z, rows):
    return (rows["x"] - z)[:, :, None]


@dataclass(frozen=True)
class Squares(FeatureModel):
    def feature_map(self, data, basis_rows=None):
        return SquareFeatures()


@dataclass(frozen=True)
class SquareFeatures(FeatureMap):
    def transform(self, X):
        return np.column_stack([X**2, np.ones(len(X))])


def test_a_new_family_is_sampled_and_certified():
    rng = np.random.default_rng(0)
    lam = 0.3
    x = rng.standard_normal(120)
    y = (x + 0.4 * rng.standard_normal(120) > 0.7) * 1
    post = gp.sample((x[:, None], y), lam, model=Threshold(), progress=False)

    # The error count is constant between neighbouring rows, so the posterior is a finite sum.
    center = x[0] - post.draws["cut"][0, 0, 0] - post.scores(x[:1, None])[0, 0, 0]
    edges = np.concatenate([[-np.inf], np.sort(x), [np.inf]])
    errors = ((x > edges[:-1, None]) != y).sum(axis=1)
    prior = np.diff(ndtr(edges - center))
    mass = prior * np.exp(-lam * errors)
    assert post.risk == pytest.approx(mass @ errors / mass.sum() / len(x), abs=0.005)
    assert post.risk != pytest.approx(prior @ errors / len(x), abs=0.05)
    assert post.log_z == pytest.approx(np.log(mass.sum()), abs=0.2)

    certificate = post.certificate()
    assert certificate.guaranteed
    assert post.risk < certificate.bound < 0.4
    assert "Threshold()" in str(post)
    assert post.summary().index[0] == "cut[0]"


@pytest.mark.parametrize("model", [Squares(), gp.LearnedPrior(Squares())], ids=["plain", "learned"])
def test_a_new_feature_map_serves_pbgd(model):
    X = np.random.default_rng(0).standard_normal((400, 1))
    y = (np.abs(X[:, 0]) > 0.7) * 1
    squares, linear = (gp.PBGD(model=each).fit(X, y).certificate().bound for each in (model, gp.Linear()))
    assert squares < linear / 2


def test_a_built_in_model_reaches_its_target_without_jax():
    program = """
import sys
import numpy as np
import gibbspost as gp
from gibbspost.data import prepare, read
from gibbspost.models.make_target import make_target

X = np.random.default_rng(0).standard_normal((60, 2))
loss = gp.Loss("zero_one", task="binary")
for model in (gp.Linear(), gp.Stumps(), gp.Kernel(), gp.LearnedPrior(gp.Kernel()), gp.MLP(2)):
    data = prepare(read((X, X[:, 0] > 0)), prior_fraction=model.rows_needed().fraction)
    print(make_target(model.fit(data, loss), loss, data.rows).is_linear)
print("jax" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["True"] * 4 + ["False", "False"]
