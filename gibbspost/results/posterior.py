"""The result of `sample`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost._support.checks import check_fraction
from gibbspost.certificates.certificate import Certificate
from gibbspost.migrations.modules import forwarding
from gibbspost.models.base import Draws
from gibbspost.models.losses.loss import Loss
from gibbspost.records.diagnostics import Diagnostics
from gibbspost.records.posterior import PosteriorRecord, drawn_ensemble
from gibbspost.records.training import encoded, training_rows
from gibbspost.results.base import Savable, from_record
from gibbspost.results.certifying import other_certificate
from gibbspost.results.predicting import Predicting
from gibbspost.results.same_data import same_data
from gibbspost.storage.withholding import with_rows
from gibbspost.views import pointwise
from gibbspost.views.exports import for_arviz, posterior_tree, summary_frame, with_pointwise
from gibbspost.views.report import describe_posterior

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__getattr__ = forwarding(__name__)


class Posterior(Predicting[PosteriorRecord], Savable[PosteriorRecord]):
    """Draws from Q(h) ∝ P(h) exp(-lam m R_S(h)), with their certificate. The verbs make it; users do not.

    Attributes:
        lam: The inverse temperature, per example.
        draws: name → chains × draws × ....
        risk: The mean of R_S, over all rows.
        m: The number of rows. The certificate's own `m` leaves out the reserve.
        chain_log_z: Each chain's own estimate of log Z.
        log_z: The log of the chains' mean Zhat.
        log_z_se: Its standard error, from the chains' spread or their ancestry, whichever gives more. NaN
            for one sampled chain.
        kl: An estimate of KL(Q || P). The certificate does not rest on it.
        diagnostics: `rhat`, `ess`, `divergences`, `problems` and `ok` for the draws, and `log_z_ok`.

    Examples:
        >>> post = gp.sample((X, y), 1.0, draws=10)
        >>> post.lam, post.draws["w"].shape
        (1.0, (4, 10, 3))
    """

    _record_type = PosteriorRecord
    lam: float = from_record("lam")
    draws: Draws = from_record("draws")
    risk: float = from_record("risk")
    m: int = from_record("m")
    chain_log_z: np.ndarray = from_record("chain_log_z")
    log_z: float = from_record("log_z")
    log_z_se: float = from_record("log_z_se")
    kl: float = from_record("kl")
    diagnostics: Diagnostics = from_record("diagnostics")

    @property
    def coverage(self) -> float | None:
        """The bootstrap coverage that `calibrate` reached. None for any other posterior."""
        return None if self._record.calibration is None else self._record.calibration.coverage

    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        c: float | None = None,
        of: str = "gibbs",
        loss: str | Loss | None = None,
        given: Any = None,
        against: Any = None,
        data: Any = None,
        batch: int | None = None,
    ) -> Certificate:
        """A bound on the true risk of these very draws. It holds whether or not the chains mixed.

        Args:
            delta: The chance that the bound fails, over the data and the run. The default is what the verb
                was given, or else 0.05.
            method: `"seeger"`, `"mcallester"` or `"catoni"`. The default is what the verb was given, or else
                `"seeger"`. A vote gets the best of three theorems and pays for that choice, unless you name
                one: `"factor_two"`, `"tandem"` or `"c_bound"`.
            c: Catoni's constant, chosen without looking at the data. By default a learned prior's own rows
                give it, for free. Under any other prior a grid is searched and paid for.
            of: `"gibbs"` bounds `predict_gibbs`, `"draw"` bounds `predict_draw`, and `"vote"` bounds
                `predict`.
            loss: The loss to bound: the sampled one, or for any classifier `"zero_one"` or a `Loss.costs`.
            given: A class label, to bound the risk on that class alone. With the positive class, that is
                the rate of false negatives.
            against: A fixed baseline, which is a function or has `predict`, and gets the rows as in
                `holdout`. The bound is then on the risk minus the baseline's, and is negative if it proves a
                gain.
            data: The training data, which `against` needs. Its hash is checked.
            batch: If the training rows were a random part of a collection, the number of its other rows, or
                with groups of its other groups. The bound is then on the mean loss of those.

        Returns:
            A `Certificate`. It is a guarantee only if its `guaranteed` is true.

        Raises:
            ValueError: If the loss has no range, no theorem covers this combination of options, or `data` is
                not the training data.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.certificate(of="draw", given=1).guaranteed
            True
            >>> post.certificate(against=lambda X: X[:, 1] > 0, data=(X, y)).method
            'relative'
            >>> post.certificate(batch=500).method
            'transductive'
        """
        theorem: dict[str, Any] = {"method": method, "c": c}
        other = other_certificate(self._record, delta, theorem, of, loss, given, against, data, batch)
        return other or self._record.certificate(delta, of=of, loss=loss, given=given, **theorem)

    def draw_coefficients(self) -> "pd.DataFrame":
        """The formula of `predict_draw`, for a `Linear` model, in the columns' own units.

        A score is the intercept plus each feature's weight times its value. With two classes, a score above 0
        names the second. With more, the largest score names the class.

        Returns:
            A row for each feature and for `intercept`, and a column for each score. `attrs["features"]` has a
                dict of plain values for each feature, with its `column`. For text, the value is 1 where the
                cell is `level`, and else 0. For a number, a missing value is `fill`, and the value is then
                clipped to `low` and `high`. The formula is wrong without those.

        Raises:
            ValueError: If the model is not `Linear`, or a `LearnedPrior` of it.

        Examples:
            >>> gp.sample((X, y), 1.0, draws=10).draw_coefficients().index.tolist()
            ['x0', 'x1', 'intercept']
        """
        from gibbspost.views.coefficients import coefficients_frame

        return coefficients_frame(self._record.picked_part)

    def scores(self, X: Any) -> Any:
        """Each draw's scores: chains × draws × rows, and × classes if there are more than two.

        For an exact kernel they are the conditional means.

        Returns:
            An array, or the pytree that your own model returns.

        Raises:
            ValueError: If the columns of `X` are not those of the training rows.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.scores(X[:5]).shape
            (4, 10, 5)
        """
        setup = self._record.setup
        return drawn_ensemble(setup, self.draws).scores(setup.schema.encode(X))

    def summary(self, level: float | None = None) -> "pd.DataFrame":
        """Each parameter's mean, deviation, equal-tailed interval, R-hat and ESS.

        A regression's coefficients are in the user's units. After `calibrate`, at the level that it was
        given, `coverage` is each parameter's own, and `calibrated` says whether that is near the level.
        `Voters` have no parameters, so they get each voter's `weight`.

        Returns:
            A frame with a row for each scalar parameter.

        Raises:
            ValueError: If `level` is not strictly between 0 and 1.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> post.summary().index.tolist()
            ['w[x0]', 'w[x1]', 'w[intercept]']
        """
        if level is None:
            level = 0.95 if self._record.calibration is None else self._record.calibration.level
        level = check_fraction("level", level)
        if (weights := self._record.sampling.exact_weights) is not None:
            from gibbspost.views.coefficients import voters_frame

            return voters_frame(weights)
        return summary_frame(self._record, level)

    def to_arviz(self, data: Any = None) -> Any:
        """The draws and sampler statistics, and with the training `data` all that `az.loo` needs.

        `data` adds `observed_data`, `log_prior` and `log_likelihood`. That is minus `lam` times each row's
        weighted loss. For a NumPyro function it is `lam` times each log density, and there is a
        `posterior_predictive` too.

        Returns:
            An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x.

        Raises:
            ValueError: If `data` is not the training data, or the loss is `"auc"`.

        Examples:
            >>> post = gp.sample((X, y), 1.0, loss="logistic", draws=10)
            >>> post.to_arviz((X, y)).log_likelihood["y"].dims
            ('chain', 'draw', 'y_dim_0')
        """
        tree = posterior_tree(self._record)
        return for_arviz(tree if data is None else with_pointwise(tree, *self._pointwise(data)))

    def _pointwise(self, data: Any) -> tuple[dict[str, Draws], Draws]:
        dataset = same_data(self._record.setup, data)
        post = with_rows(self._record, dataset)
        training = training_rows(post.setup, dataset, encoded(post.setup.schema, dataset))[0]
        return pointwise.of_loss(post, training.rows)

    def plot(self, *, axes: Any = None) -> "Figure":
        """Traces, ranks and the distribution of the risk.

        Returns:
            The Matplotlib figure.

        Raises:
            ValueError: If `axes` is not three Matplotlib axes.

        Examples:
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> len(post.plot().axes)
            3
        """
        from gibbspost.views.plots import plot_posterior

        return plot_posterior(self._record, axes)

    def __repr__(self) -> str:
        return describe_posterior(self._record)
