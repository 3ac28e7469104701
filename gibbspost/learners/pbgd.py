"""PAC-Bayes gradient descent: the best Gaussian posterior over linear classifiers."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from gibbspost._support.checks import check_number
from gibbspost.certificates.moments import fixed_moments
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.certificates.vote import standard_bounds
from gibbspost.data import Dataset, Prepared
from gibbspost.learners import probit
from gibbspost.learners.base import DEFAULT_DELTA, Learner
from gibbspost.models.base import Conditions
from gibbspost.models.families.feature_models import FeatureModel
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.priors.learned_prior import LearnedPrior, base_and_fraction, learn_mean
from gibbspost.models.span import RowSpan

_PRIOR_STRENGTHS = 10.0 ** np.arange(7)  # Variant 2's values of C. Each one more costs a share of delta.


class PBGD(Learner):
    """The posterior N(w, s² I) under the prior N(w0, s² I), with w found by gradient descent.

    Its Gibbs risk is the mean of Φ(-y w·φ(x) / (s |φ(x)|)), and its KL is |w - w0|² / (2 s²).

    Args:
        variant: 1 minimises Seeger's bound at delta = 0.05. 2 learns seven priors on half of the rows,
            minimises the bound on the other half, and pays for the choice of prior. 3 minimises
            C Σ probit loss + KL over all the rows.
        C: Variant 3's inverse temperature, which is `lam` elsewhere. `None` cross-validates it.
        model: `Linear` (the default), `Kernel` or `Stumps`, or a `LearnedPrior` of one. Variant 2 takes only
            the `fraction` from a `LearnedPrior`, since it learns its own priors.
        reserve: How many rows the preprocessing is fitted on. They are not certified.
        random_state: The seed of the split. `None` means 0.

    Attributes:
        coef_: w, one weight for each feature. For an RBF kernel, the features are coordinates in an
            orthonormal basis of the training rows' span, or random Fourier features.
        kl_: The divergence from the prior.
        risk_: The Gibbs risk on the certified rows.
        objective_: The least value found: the bound for variants 1 and 2, C Σ probit loss + KL for 3.
        C_: Variant 3's C, or the C that gave variant 2 its prior. It is `None` for variant 1.

    Raises:
        ValueError: From `fit`, if an option is bad.

    Examples:
        >>> gp.PBGD(variant=3, C=1.0).fit(X, y).certificate().of
        'gibbs'
    """

    _certifies = "gibbs"

    def __init__(
        self,
        *,
        variant: int = 1,
        C: float | None = None,
        model: FeatureModel | LearnedPrior | None = None,
        reserve: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.variant = variant
        self.C = C
        self.model = model
        self.reserve = reserve
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class, for each row.

        Returns:
            An array of rows × 2, in the order of `classes_`.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.
            NotFittedError: Before `fit`.

        Examples:
            >>> learner = gp.PBGD().fit(X, y)
            >>> learner.predict_proba(X[:5]).shape
            (5, 2)
        """
        scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))

    def _fit(self, dataset: Dataset) -> Prepared:
        model, fraction, C = self._options()
        data = self._prepare(dataset, model, fraction)
        signs = data.rows.signs
        fit_rows = data.split.fit_rows
        certified = data.split.certified_rows
        self._features = self._prior_features = model.feature_map(data)
        self._terms = Terms.of_data(data).under(self._features.conditions(data.X))
        features = self._features.unit(data.X)

        # Weights are in units of the prior's standard deviation until `coef_` is set.
        if fraction and self.variant != 2:
            learned, risks = learn_mean(self._features, data.prior_rows)
            self._terms = self._terms.under(Conditions(prior_risks=risks))
            self._prior_features = learned.features
        elif fraction:
            self._prior_features = self._features.for_prior(data.prior_rows.X)
        has_own_basis = self._prior_features is not self._features
        prior_features = self._prior_features.unit(data.X) if has_own_basis else features
        stated, scale = model.weight_prior(prior_features.shape[1])
        mean = learned.weights if fraction and self.variant != 2 else stated[:, 0] / scale
        priors = [(C, mean)]
        if self.variant == 2:
            self._terms = self._terms.paying(Choice.among(len(_PRIOR_STRENGTHS), "the best prior", "priors"))
            signed = prior_features[fit_rows] * signs[fit_rows, None]
            priors = _learn_priors(signed, mean, data.prior_rows.shares)

        trained = np.arange(len(signs)) if self.variant == 3 else certified
        rows = features[trained] * signs[trained, None]
        blank = self._blank(features)
        span = RowSpan(rows) if rows.shape[1] > 1.5 * len(rows) else None
        results = []
        weights = data.rows.energy_weights[trained]
        groups = None if data.groups is None else data.groups[trained]
        for strength, prior in priors:
            offsets = np.where(blank, -np.inf, signs * (prior_features @ prior))
            problem = probit.ProbitProblem(
                span.coordinates if span else rows, offsets[trained], weights, groups
            )
            if self.variant == 3:
                strength = probit.cross_validate(problem, certified) if strength is None else strength
                shift = probit.minimise_free_energy(problem, strength)
                value = problem.free_energy(shift, strength)[0]
            else:
                value, shift = probit.minimise_bound(problem, self._terms.share(DEFAULT_DELTA))
            results.append((value, strength, prior, span.lift(shift) if span else shift, offsets))
        self.objective_, self.C_, self._prior_mean, self._shift, offsets = min(results, key=lambda r: r[0])

        mean = self._prior_mean
        if has_own_basis:
            mean = self._prior_features.dual_weights(mean) @ features[fit_rows]
        self.coef_ = scale * (mean + self._shift)
        self.kl_ = float(self._shift @ self._shift / 2)
        moments = fixed_moments(
            ndtr(-offsets - signs * (features @ self._shift))[certified], data.certified_rows
        )
        self.risk_ = moments.risk
        self._theorems = standard_bounds(moments, self.kl_)
        return data

    def _options(self) -> tuple[FeatureModel, float, float | None]:
        """The model of the features, the share of the rows that the prior is learned on, and C."""
        if isinstance(self.variant, bool) or self.variant not in (1, 2, 3):
            raise ValueError(f"variant must be 1, 2 or 3; got {self.variant!r}")
        if self.C is not None and self.variant != 3:
            raise ValueError(f"C belongs to variant 3; variant {self.variant} minimises the bound itself")
        C = None if self.C is None else check_number("C", self.C)
        refusal = "PBGD takes a Linear, Kernel, Stumps or LearnedPrior model"
        model, fraction = base_and_fraction(model_or_default(self.model), refusal)
        return model, fraction or (0.5 if self.variant == 2 else 0.0), C

    def _blank(self, features: np.ndarray) -> np.ndarray:
        """The rows on which every classifier ties. An RBF row has length 1 even where the basis misses it."""
        return ~features.any(axis=1) & (self._features.residual(features) == 0)

    def _score_block(self, X: np.ndarray) -> np.ndarray:
        features = self._features.unit(X)
        if self._prior_features is self._features:
            return features @ (self._prior_mean + self._shift)
        return self._prior_features.unit(X) @ self._prior_mean + features @ self._shift

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        return ndtr(scores)

    def _gibbs_losses(self, X: np.ndarray, margins: np.ndarray) -> np.ndarray:
        losses = ndtr(-margins)
        tied = np.flatnonzero(margins == 0)
        if tied.size:
            losses[tied[self._blank(self._features.unit(X[tied]))]] = 1.0
        return losses


def _learn_priors(
    signed: np.ndarray, mean: np.ndarray, shares: np.ndarray
) -> list[tuple[float | None, np.ndarray]]:
    """Variant 2's candidates: each C, and the minimiser of the free energy on these rows at that C."""
    span = RowSpan(signed)
    path = probit.follow_path(probit.ProbitProblem(span.coordinates, signed @ mean, shares), _PRIOR_STRENGTHS)
    return [(float(C), mean + span.lift(shift)) for C, shift in zip(_PRIOR_STRENGTHS, path, strict=True)]
