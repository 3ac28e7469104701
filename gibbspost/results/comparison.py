"""The result of `compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gibbspost._support.messages import listing
from gibbspost.migrations.modules import forwarding
from gibbspost.records.comparison import ComparisonRecord
from gibbspost.results.base import Result
from gibbspost.views.exports import comparison_frame
from gibbspost.views.report import describe_comparison, describe_curves

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__getattr__ = forwarding(__name__)


class Comparison(Result[ComparisonRecord]):
    """Several methods on one split. `comparison[name]` is the fitted object; iterating gives the names.

    Over a list of temperatures, `comparison["gibbs"]` is the `Sweep`, and `comparison["pbgd3"]` a dict of the
    learners by `lam`. `comparison[name, lam]` is the predictor that one row's bound covers.

    Raises:
        KeyError: If a name is not that of a row.

    Examples:
        >>> curves = gp.compare((X, y), lam=[0.3, 1.0], particles=32)
        >>> list(curves)
        ['gibbs', 'pbgd3']
        >>> curves["pbgd3", 1.0].C_
        1.0
    """

    _record_type = ComparisonRecord

    def __getitem__(self, name: str | tuple[str, float]) -> Any:
        rows = self._record.rows
        lams = self._record.lams
        if lams and name == "gibbs":
            return rows[name, lams[0]].fitted
        if lams and name == "pbgd3":
            return {lam: rows[name, lam].fitted for lam in lams}
        if name not in rows:
            at = f", each at the lams {listing(lams)}" if lams else ""
            raise KeyError(f"there is no row {name!r}; the rows are {', '.join(self)}{at}")
        return rows[name].fitted.particles(name[1]) if lams and name[0] == "gibbs" else rows[name].fitted

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(key[0] if self._record.lams else key for key in self._record.rows))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each method, or for each method and `lam`.

        The training risks are over all of the training rows, and the test risks are NaN without `test=`.
        `bound_of` says which predictor `bound` covers. `price` estimates KL(Q_w || Q_lam), in nats, for the
        Gaussian posteriors that share the `gibbs` row's prior; its error is that of the row's `log_z`.

        Returns:
            A frame. It holds the exact bounds, and shows them rounded up.

        Examples:
            >>> curves = gp.compare((X, y), lam=[0.3, 1.0], particles=32)
            >>> curves.to_frame().loc["gibbs"].index.tolist()
            [0.3, 1.0]
        """
        return comparison_frame(self._record)

    def plot(self, *, axes: Any = None) -> "Figure":
        """Two panels: the bounds beside the risks, and the margins of the Gibbs posterior and of PBGD1's.

        Over a list of temperatures there are four: the bound, the risk, the KL and the price, against `lam`.

        Returns:
            The Matplotlib figure.

        Raises:
            ValueError: If `axes` does not have one Matplotlib axes for each panel.

        Examples:
            >>> curves = gp.compare((X, y), lam=[0.3, 1.0], particles=32)
            >>> len(curves.plot().axes)
            4
        """
        from gibbspost.views.comparison_plot import plot_comparison, plot_curves

        if self._record.lams:
            return plot_curves(self._record, axes)
        return plot_comparison(self.to_frame(), self._record.margins, axes)

    def __repr__(self) -> str:
        return (describe_curves if self._record.lams else describe_comparison)(self._record)
