"""The result of `compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gibbspost.migrations.modules import forwarding
from gibbspost.records.comparison import ComparisonRecord
from gibbspost.results.base import Result
from gibbspost.views.exports import comparison_frame
from gibbspost.views.report import describe_comparison

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__getattr__ = forwarding(__name__)


class Comparison(Result[ComparisonRecord]):
    """Several methods on one split. `comparison[name]` is the fitted object; iterating gives the names."""

    _record_type = ComparisonRecord

    def __getitem__(self, name: str) -> Any:
        if name not in self._record.rows:
            raise KeyError(f"there is no row {name!r}; the rows are {', '.join(self._record.rows)}")
        return self._record.rows[name].fitted

    def __iter__(self) -> Iterator[str]:
        return iter(self._record.rows)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each method.

        The training risks are over all of the training rows, and the test risks are NaN without `test=`.
        `bound_of` says which predictor `bound` covers. `price` estimates KL(Q_w || Q_lam), in nats, for the
        Gaussian posteriors that share the `gibbs` row's prior; its error is that of the row's `log_z`.
        """
        return comparison_frame(self._record)

    def plot(self, *, axes: Any = None) -> "Figure":
        """Two panels: the bounds beside the risks, and the margins of the Gibbs posterior and of PBGD1's."""
        from gibbspost.views.comparison_plot import plot_comparison

        return plot_comparison(self.to_frame(), self._record.margins, axes)

    def __repr__(self) -> str:
        return describe_comparison(self._record)
