"""What every plot shares. A solid bound is a guarantee, and a dashed one an estimate."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost.certificates.certificate import Certificate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, black, yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
BLUE, RED, GREEN, ORANGE = COLORS[:4]
GREY = "0.35"
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}
LAM = r"inverse temperature $\lambda$"
BAND_ERRORS = 2  # The half-width of an error band, in standard errors.
_PANEL_INCHES = (4.6, 3.5)


def escape(text: object) -> str:
    """Text that Matplotlib will show as it is, never as maths."""
    return str(text).replace("$", r"\$")


def status_of(certificate: Certificate) -> str:
    return "guaranteed" if certificate.guaranteed else "estimate"


def bound_style(certificate: Certificate, color: str) -> dict[str, Any]:
    if certificate.guaranteed:
        return {"color": color, "linestyle": "-"}
    return {"color": color, "linestyle": "--", "markerfacecolor": "white"}


def lam_axis(ax: "Axes", lams: np.ndarray) -> None:
    """Logarithmic, unless the lams are few or about evenly spaced. Next to a lam of 0 it is linear."""
    ax.set_xlabel(LAM)
    gaps = np.diff(lams)
    positive = lams[lams > 0]
    if len(lams) < 3 or positive[-1] < 10 * positive[0] or gaps.max() < 2 * gaps.min():
        return
    if lams[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.3)


def figure_and_axes(axes: Any, rows: int, columns: int) -> tuple["Figure", list["Axes"]]:
    """A new figure of rows × columns panels, or that of the given `axes`; and the axes as a flat list."""
    import matplotlib.pyplot as plt

    if axes is None:
        size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
        figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
        _show_once(figure)
        return figure, list(grid.flat)
    given = list(np.asarray(axes, dtype=object).flat)
    if len(given) != rows * columns or not all(isinstance(each, plt.Axes) for each in given):
        raise ValueError(f"axes must be {rows * columns} Matplotlib Axes, one for each panel; got {axes!r}")
    return given[0].figure.figure, given  # The second step leads from a subfigure to its root.


def _show_once(figure: "Figure") -> None:
    """A notebook shows a cell's value and then pyplot's open figures, so close this one when it is shown."""
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend():
        # IPython calls this hook on display; its result, None, leaves the drawing to the usual formatters.
        vars(figure)["_repr_mimebundle_"] = partial(_close, figure)


def _close(figure: "Figure", **options: Any) -> None:
    import matplotlib.pyplot as plt

    plt.close(figure)
