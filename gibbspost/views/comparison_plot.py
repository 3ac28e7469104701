"""The plots of a `Comparison`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost.certificates.certificate import format_bound
from gibbspost.records.comparison import ComparisonRecord
from gibbspost.views.exports import comparison_frame
from gibbspost.views.plot_style import (
    BAND_ERRORS,
    BLUE,
    COLORS,
    LEGEND,
    RED,
    bound_style,
    escape,
    figure_and_axes,
    lam_axis,
    status_of,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKS = {"gibbs": ("o", COLORS[6], "Gibbs risk"), "vote": ("x", COLORS[1], "vote risk")}
_CURVES = {"gibbs": ("Gibbs posterior", BLUE), "pbgd3": ("Gaussian (PBGD)", RED)}


def plot_curves(comparison: ComparisonRecord, axes: Any) -> "Figure":
    figure, panels = figure_and_axes(axes, 2, 2)
    bound, risk, kl, price = panels
    frame = comparison_frame(comparison)
    lams = np.array(comparison.lams)
    dots: dict[str, Any] = {"marker": "o", "markersize": 3}
    for method, (name, color) in _CURVES.items():
        own = frame.loc[method]
        lam = own["bound"].idxmin()
        best = comparison.rows[method, lam].certificate
        label = f"{name}: {format_bound(best.bound, 3)} at best"
        bound.plot(lams, own["bound"], label=label, **dots, **bound_style(best, color))
        bound.plot(lam, best.bound, "*", color=color, markersize=12)
        risk.plot(lams, own["train_gibbs_risk"], color=color, label=f"{name}, training", **dots)
        if own["test_gibbs_risk"].notna().any():
            risk.plot(lams, own["test_gibbs_risk"], ":^", color=color, markersize=3, label=f"{name}, test")
        kl.plot(lams, own["kl"], color=color, label=name, **dots)
    nats = frame.loc["pbgd3", "price"].to_numpy()
    error = BAND_ERRORS * np.nan_to_num(comparison.rows["gibbs", lams[0]].fitted.log_z_se)
    price.plot(lams, nats, color=RED, label=f"estimate, ±{BAND_ERRORS} s.e.", **dots)
    price.fill_between(lams, nats - error, nats + error, color=RED, alpha=0.25, linewidth=0)
    bound.set(
        ylabel="bound on the Gibbs risk", title=rf"Bound ({status_of(best)}, $\delta$ = {best.delta:g})"
    )
    risk.set(ylabel="Gibbs risk", title="Risk")
    kl.set(ylabel="KL from the prior (nats)", title="Divergence")
    price.set(ylabel=r"KL$(Q_w \,\Vert\, Q_\lambda)$ (nats)", title="Price of the Gaussian")
    for panel in panels:
        lam_axis(panel, lams)
        panel.set_ylim(bottom=min(panel.dataLim.y0, 0))
        panel.legend(**LEGEND)
    return figure


def plot_comparison(frame: "pd.DataFrame", margins: dict[str, np.ndarray], axes: Any) -> "Figure":
    figure, (left, right) = figure_and_axes(axes, 1, 2)
    if axes is None:
        figure.set_size_inches(10.5, max(4.2, 1.9 + 0.33 * len(frame)))
    rows = "test" if frame["test_vote_risk"].notna().any() else "train"
    _bounds(left, frame, rows)
    _margins(right, margins, rows)
    return figure


def _bounds(axis: "Axes", frame: "pd.DataFrame", rows: str) -> None:
    places = np.arange(len(frame))
    sure = frame["guaranteed"].to_numpy()
    bounds = frame["bound"].to_numpy()
    styles: list[tuple[np.ndarray, dict[str, Any]]] = [
        (sure, {"color": COLORS[5], "label": "guaranteed bound"}),
        (~sure, {"color": "none", "edgecolor": "0.6", "hatch": "///", "label": "estimate, not guaranteed"}),
    ]
    for chosen, style in styles:
        if chosen.any():
            bars = axis.barh(places[chosen], bounds[chosen], 0.65, **style)
            texts = ["vacuous" if b >= 1 else format_bound(b, 3) for b in bounds[chosen]]
            axis.bar_label(bars, texts, padding=4, size=8)
    for kind, (marker, color, label) in _MARKS.items():
        risks = frame[f"{rows}_{kind}_risk"]
        axis.plot(risks, places, marker, color=color, markersize=5, clip_on=False, label=f"{rows} {label}")
    names = [escape(name) + (" (vote)" if of == "vote" else "") for name, of in frame["bound_of"].items()]
    axis.set_yticks(places, names)
    axis.margins(x=0.16)
    axis.locator_params("x", nbins=6)
    axis.set(xlabel="risk", title="Bounds and risks", xlim=(0, None), ylim=(len(frame) - 0.4, -0.6))
    axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False, fontsize="small")


def _margins(axis: "Axes", margins: dict[str, np.ndarray], rows: str) -> None:
    for (name, values), color, line in zip(margins.items(), (COLORS[0], COLORS[3]), ("-", "--"), strict=True):
        shares = np.linspace(0, 1, min(len(values), 2000) + 1)
        cuts = np.quantile(values, shares, method="inverted_cdf")
        axis.step(cuts, shares, where="post", color=color, linestyle=line, label=name)
    axis.axvline(0, color="0.7", linewidth=0.8)
    axis.set(
        xlabel="margin: P(right) − P(wrong)",
        ylabel=f"share of {rows} rows at or below",
        title="Margins of the two posteriors",
        xlim=(-1.02, 1.02),
        xticks=np.linspace(-1, 1, 5),
        ylim=(0, 1),
    )
    axis.legend(loc="upper left", frameon=False)
