"""The posterior of a plain NumPyro function, which has no rows to score and no loss to certify."""

from typing import Any, NoReturn

import numpy as np

from gibbspost.certificates.evidence import NO_CERTIFICATE
from gibbspost.models.base import Draws
from gibbspost.records.parameters import by_chain, pooled
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.results.posterior import Posterior
from gibbspost.storage import functions
from gibbspost.views import pointwise


def posterior_of(record: PosteriorRecord) -> Posterior:
    return FunctionPosterior(record) if record.setup.loss.kind.is_likelihood else Posterior(record)


class FunctionPosterior(Posterior):
    """Draws from the prior times the likelihood to the power `lam`."""

    def predict(self, X: Any) -> Draws:
        """Posterior predictive draws for the keyword arguments `X`, as name → chains × draws × ...."""
        from gibbspost.models.user.arguments import Arguments

        predictor: Any = self._record.setup.predictor
        found = predictor.predictive(pooled(self.draws), Arguments.of(X), np.random.default_rng(0))
        return by_chain(found, len(self.chain_log_z))

    def _pointwise(self, data: Any) -> tuple[dict[str, Draws], Draws]:
        return pointwise.of_function(functions.restored(self._record, None, data))

    def certificate(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(NO_CERTIFICATE)

    def _scores_no_rows(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "a NumPyro function gives no scores of rows. Use predict(dict) for its posterior predictive "
            "draws, or to_arviz(data) for its log likelihood"
        )

    __gibbspost_training__ = certificate
    scores = evaluate = predict_proba = predict_gibbs = predict_draw = draw_coefficients = _scores_no_rows
