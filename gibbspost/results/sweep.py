"""The result of `sweep`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost._support.checks import check_count, check_number
from gibbspost._support.keywords import verb
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.questions import is_sampled
from gibbspost.models.losses.loss import Loss
from gibbspost.records import estimates
from gibbspost.records.diagnostics import Diagnostics
from gibbspost.records.sweep import Formula, SweepRecord
from gibbspost.results.base import Savable, from_record
from gibbspost.results.continuing import continue_chains, paying_for_pick, replay_particles, sample_afresh
from gibbspost.results.function_posterior import posterior_of
from gibbspost.results.particles import Particles
from gibbspost.results.posterior import Posterior
from gibbspost.sampling.options import Run
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.views.exports import (
    for_arviz,
    local_bounds_frame,
    rebounded_frame,
    sweep_frame,
    sweep_summary_frame,
    sweep_tree,
)
from gibbspost.views.report import describe_sweep

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Sweep(Savable[SweepRecord]):
    """The Gibbs posterior along a path of temperatures. Every array has one entry for each of `lams`.

    Attributes:
        lams: The temperatures, as they were given.
        log_z: The SMC estimate: the log of the chains' mean Zhat.
        log_z_se: The standard error of `log_z`, from the chains' spread.
        log_z_ti: The estimate by thermodynamic integration, on the internal ladder.
        log_z_ti_se: The sampling error of `log_z_ti`.
        log_z_ti_error: The discretisation error of `log_z_ti`.
        risk: The Gibbs risk on all training rows.
        test_risk: The Gibbs risk on `test`, or NaN without it.
        kl: An estimate of KL(Q_lam || P).
        free_energy: -log Z / (m lam), which at lam = 0 is the prior's risk.
        heat_capacity: The variance of the energy m R_S, which is the second derivative of log Z.
        bound: Seeger's bound, or NaN if there is none. All entries hold at once, for which a sampled
            sweep pays ln len(lams).
        diagnostics: Checks on the chains' spread in log Z, the least particle ESS, and the estimators'
            agreement.

    Examples:
        >>> gp.sweep((X, y), [0.1, 1.0]).to_frame()["lam"].tolist()
        [0.1, 1.0]
    """

    _record_type = SweepRecord
    lams: np.ndarray = from_record("lams")
    log_z: np.ndarray = from_record("log_z")
    log_z_se: np.ndarray = from_record("log_z_se")
    log_z_ti: np.ndarray = from_record("log_z_ti")
    log_z_ti_se: np.ndarray = from_record("log_z_ti_se")
    log_z_ti_error: np.ndarray = from_record("log_z_ti_error")
    risk: np.ndarray = from_record("risk")
    test_risk: np.ndarray = from_record("test_risk")
    kl: np.ndarray = from_record("kl")
    free_energy: np.ndarray = from_record("free_energy")
    heat_capacity: np.ndarray = from_record("heat_capacity")
    bound: np.ndarray = from_record("bound")
    diagnostics: Diagnostics = from_record("diagnostics")

    @verb
    def certificate(
        self,
        delta: float | None = None,
        *,
        method: str | None = None,
        c: float | None = None,
        of: str = "gibbs",
        loss: str | Loss | None = None,
        given: Any = None,
    ) -> Certificate:
        """The best `lam`'s certificate, with that choice paid for. See `Posterior.certificate`."""
        setup = self._record.setup
        if of == "draw" or given is not None or not is_sampled(loss, setup.loss, setup.schema.classes):
            raise ValueError(
                "a sweep keeps only its particles' mean loss. For one draw, another loss or one class, ask "
                "posterior(lam).certificate(...)"
            )
        return self._record.certificate_at(self._record.index(None), delta, method, c, of)

    def posterior(
        self, lam: float | None = None, *, draws: int = 1000, progress: bool | None = None
    ) -> Posterior:
        """Continue each chain at a member of `lams`, by default the best. It pays as `bound` does.

        `lam` may also be one that `local_bound` searches. The posterior is then sampled afresh.
        `draws` and `progress` are as for `sample`.
        """
        sweep = self._record
        draws = check_count("draws", draws, 1)
        within = Run(sweep.seed, progress=Progress(progress))
        if lam is not None and (searched := sweep.in_local_grid_only(check_number("lam", lam))):
            return Posterior(paying_for_pick(sample_afresh(sweep, *searched, draws, within), sweep))
        return posterior_of(paying_for_pick(continue_chains(sweep, sweep.index(lam), draws, within), sweep))

    def particles(self, lam: float | None = None) -> Particles | Posterior:
        """The predictor that `bound` covers at a member of `lams`, by default the best.

        It has `predict_gibbs`, `predict`, `predict_proba` and `evaluate`. The annealing is repeated to get
        it. For `Voters` and for a NumPyro function it is `posterior(lam)`.
        """
        sweep = self._record
        lam = float(sweep.lams[sweep.index(lam)])
        if sweep.path.exact or sweep.setup.loss.kind.is_likelihood:
            return self.posterior(lam)
        return Particles(replay_particles(sweep, lam))

    def local_bound(
        self,
        delta: float | None = None,
        *,
        lam: float | None = None,
        beta: float | None = None,
        eta: float | None = None,
    ) -> Certificate:
        """Catoni's local bound on the risk of Q_lam, with the localised prior at `beta`.

        Whichever of `lam` and `beta` is not given is searched on a grid that depends on m alone, and paid
        for; `to_dict()` holds the winners. It is guaranteed only where log Z is exact, as for `Voters`.
        `eta` is the theorem's third temperature, which is `beta` by default. It is never searched.
        """
        return self._record.local_bound(delta, lam, beta, eta)

    def local_bounds(self) -> "pd.DataFrame":
        """The searched grid, one row for each (lam, beta). The bound is NaN beyond the end of the sweep."""
        return local_bounds_frame(self._record)

    def to_frame(self, *, delta: float | None = None, method: str | Formula | None = None) -> "pd.DataFrame":
        """One row for each of `lams`. Either option recomputes `bound`, and adds the column `guaranteed`.

        Args:
            delta: The chance that any row's bound fails.
            method: `"seeger"`, `"mcallester"`, `"catoni"`, or your own function of `(risk, kl, m, delta)`,
                whose values are not guaranteed. It gets one row's share of `delta`, and the risk on the
                certified rows. A loss with a range is scaled to [0, 1] for it, and its answer scaled back.
        """
        if delta is None and method is None:
            return sweep_frame(self._record)
        return rebounded_frame(self._record, delta, method)

    def summary(self) -> "pd.DataFrame":
        """Each parameter's mean and standard deviation at each `lam`, from the particles that the sweep kept.

        Returns:
            A frame indexed by `lam` and `parameter`, with `mean`, `sd` and their standard errors `mean_se`
                and `sd_se`. A regression's coefficients are in the user's units.

        Raises:
            ValueError: For `Voters`, which has no parameters, or if the sweep was loaded without the model or
                the data that name them.

        Examples:
            >>> gp.sweep((X, y), [0.1, 1.0]).summary()["mean"].unstack("parameter").shape
            (2, 3)
        """
        return sweep_summary_frame(self._record)

    def wbic(self) -> estimates.Estimate:
        """Watanabe's WBIC: the mean energy at lam = 1 / ln n, which approximates -log Z at lam = 1.

        Returns:
            An `Estimate(value, se, ok)`. `se` is the Monte Carlo error, and leaves out WBIC's own bias.

        Raises:
            ValueError: If there are fewer than 3 observations, or the sweep ends below 1 / ln n.

        Examples:
            >>> gp.sweep((X, y), [1.0]).wbic().value > 0
            True
        """
        return estimates.wbic(self._record)

    def learning_coefficient(self) -> estimates.Estimate:
        """lam² times the energy's variance near lam = 1 / ln n: half the effective number of parameters.

        It tends to d / 2 for a regular model of d parameters, and to less for a singular one.

        Returns:
            An `Estimate(value, se, ok)`. `se` is the Monte Carlo error. The bias falls only as 1 / ln n.

        Raises:
            ValueError: As `wbic` does.

        Examples:
            >>> gp.sweep((X, y), [1.0]).learning_coefficient().value > 0
            True
        """
        return estimates.learning_coefficient(self._record)

    def to_arviz(self) -> Any:
        """The curves, and each chain's kept particle at each `lam` as one draw."""
        return for_arviz(sweep_tree(self._record))

    def plot(
        self,
        *,
        axes: Any = None,
        panels: str | Sequence[str] | None = None,
        label: str | None = None,
        color: Any = None,
    ) -> "Figure":
        """Risks and bounds, free energy, KL, and the local bound over (beta, lam).

        Args:
            axes: Your own Matplotlib axes, one for each panel.
            panels: One or more of `"risk"`, `"free_energy"`, `"kl"`, `"local"`, `"heat_capacity"` and
                `"parameters"`. The default is the first four, with the heat capacity in place of a local
                bound that is missing.
            label: This sweep's name in the legends. On axes that several sweeps share, the default is its
                model.
            color: The colour of its curves. On shared axes, each sweep gets its own by default.
        """
        from gibbspost.views.sweep_plot import plot_sweep

        return plot_sweep(self._record, axes, panels, label, color)

    def __repr__(self) -> str:
        return describe_sweep(self._record)
