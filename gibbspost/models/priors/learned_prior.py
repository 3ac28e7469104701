"""`LearnedPrior`: a prior whose mean is learned on rows that are set aside for it."""

from dataclasses import dataclass, replace

from gibbspost._support.checks import check_fraction
from gibbspost.data import Prepared, Rows
from gibbspost.models.base import ModelSpec, Predictor, RowsNeeded
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear_scores import FeatureMap, KernelMean
from gibbspost.models.families.network import MLP
from gibbspost.models.losses.loss import Loss
from gibbspost.models.priors.centred_network import CentredNetwork


@dataclass(frozen=True)
class LearnedPrior(ModelSpec):
    """`model`, with its prior's mean learned on a `fraction` of the rows. Those rows are never certified.

    It is for classification. `Linear`, `Kernel` and `Stumps` get the mean of a logistic regression. An `MLP`
    is trained, and its prior is narrowed around the trained weights. Those rows also give Catoni's `c`.

    Raises:
        ValueError: If `model` cannot have a learned mean, or `fraction` is not between 0 and 1.

    Examples:
        >>> gp.sample((X, y), model=gp.LearnedPrior(gp.Linear()), draws=10).certificate().m
        30
    """

    model: FeatureModel | MLP
    fraction: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.model, FeatureModel | MLP):
            raise ValueError(f"LearnedPrior takes a Linear, Kernel, Stumps or MLP model; got {self.model!r}")
        self._set(fraction=check_fraction("fraction", self.fraction))

    def describe(self) -> str:
        return f"LearnedPrior({self.model.describe()}, fraction={self.fraction:g})"

    def rows_needed(self) -> RowsNeeded:
        return RowsNeeded(self.model.rows_needed().reserve, self.fraction)

    def fit(self, data: Prepared, loss: Loss) -> Predictor:
        if data.schema.classes is None:
            raise ValueError("LearnedPrior is for classification, and this target is a regression's")
        if isinstance(self.model, MLP):
            from gibbspost.models.priors.means.network import train_network

            network = self.model.fit(data, loss)
            trained = train_network(network, data.prior_rows, data.split.seed)
            return CentredNetwork(network.scaling, network.widths, network.target, *trained)
        predictor = self.model.fit(data, loss)
        mean, risks = learn_mean(predictor.features, data.prior_rows, predictor.outputs)
        if mean.features is not predictor.features:
            return replace(predictor, kernel_mean=mean, prior_risks=risks)
        weights = mean.weights.reshape(predictor.mean.shape)
        return replace(predictor, mean=predictor.scale * weights, prior_risks=risks)


def learn_mean(features: FeatureMap, rows: Rows, outputs: int = 1) -> tuple[KernelMean, tuple[float, ...]]:
    """(the mean that the prior's `rows` give, in units of the prior's deviation; the risks they expect).

    An exact kernel's basis depends on the certified rows, so there the mean gets a basis of its own.
    """
    from gibbspost.models.priors.means.logistic import learn_logistic_mean

    own = features.for_prior(rows.X)
    weights, risks = learn_logistic_mean(rows._replace(X=own.unit(rows.X)), outputs)
    return KernelMean(own, weights), risks


def base_and_fraction(model: ModelSpec, refusal: str) -> tuple[FeatureModel, float]:
    """The model of the features, and the share of the rows that its mean is learned on, which may be 0."""
    base, fraction = (model.model, model.fraction) if isinstance(model, LearnedPrior) else (model, 0.0)
    if not isinstance(base, FeatureModel):
        raise ValueError(f"{refusal}; got {model!r}")
    return base, fraction
