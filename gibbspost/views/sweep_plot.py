"""The figure of a `Sweep`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost._support.checks import check_option
from gibbspost.certificates.certificate import Certificate, format_bound
from gibbspost.certificates.evidence import value_range
from gibbspost.certificates.local import beta_limit
from gibbspost.records.sweep import SweepRecord
from gibbspost.views.overlays import naming_new_curves
from gibbspost.views.parameters_plot import plot_parameters
from gibbspost.views.plot_style import (
    BAND_ERRORS,
    BLUE,
    GREEN,
    GREY,
    LAM,
    LEGEND,
    ORANGE,
    RED,
    bound_style,
    figure_and_axes,
    lam_axis,
    status_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_BETA = r"localised prior's inverse temperature $\beta$"

Local = list[tuple[float, float, Certificate]]  # (lam, beta, the local bound there)


def plot_sweep(
    sweep: SweepRecord, axes: Any, panels: str | Sequence[str] | None, label: str | None, color: Any
) -> "Figure":
    """The named panels, in a square if there are four and in a row otherwise."""
    grid = [] if np.isnan(sweep.bound).any() or sweep.setup.local_refusal else sweep.local_certificates()
    local = [(lam, beta, found) for lam, beta, found in grid if found]
    has_surface = len({lam for lam, _, _ in local}) > 1
    lams, order = np.unique(sweep.lams, return_index=True)
    painters: dict[str, Callable[[Axes], None]] = {
        "risk": partial(_risks, sweep=sweep, order=order, local=local),
        "free_energy": partial(_free_energy, sweep=sweep, order=order),
        "kl": partial(_divergence, sweep=sweep, order=order),
        "local": partial(_local_surface, sweep=sweep, local=local),
        "heat_capacity": partial(_heat_capacity, sweep=sweep, order=order),
        "parameters": partial(plot_parameters, sweep=sweep),
    }
    if panels is None:
        panels = ["risk", "free_energy", "kl", "local" if has_surface else "heat_capacity"]
    names = [check_option("panel", name, painters) for name in np.ravel(np.array(panels, object))]
    if not names:
        raise ValueError(f"panels must name at least one of {', '.join(map(repr, painters))}")
    if "local" in names and not has_surface:
        raise ValueError(
            'the panel "local" needs a loss with a range, and a sweep that reaches two of the lams in '
            "local_bounds()"
        )
    figure, found = figure_and_axes(axes, *((2, 2) if len(names) == 4 else (1, len(names))))
    for name, ax in zip(names, found, strict=True):
        if name == "local":
            painters[name](ax)
            continue
        lam_axis(ax, lams)
        with naming_new_curves(ax, label, color, sweep.setup.model):
            painters[name](ax)
    return figure


def _divergence(ax: "Axes", sweep: SweepRecord, order: np.ndarray) -> None:
    ax.plot(sweep.lams[order], sweep.kl[order], color=BLUE, **_curve_style(sweep))
    ax.set(ylabel=r"KL$(Q_\lambda \,\Vert\, P)$ (nats)", title=_titled("Divergence from the prior", sweep))


def _heat_capacity(ax: "Axes", sweep: SweepRecord, order: np.ndarray) -> None:
    ax.plot(sweep.lams[order], sweep.heat_capacity[order], color=BLUE, **_curve_style(sweep))
    ax.set(ylabel=r"variance of $m R_S$", title=_titled("Heat capacity", sweep))
    _log_if_wide(ax, sweep.heat_capacity)


def _titled(title: str, sweep: SweepRecord) -> str:
    return f"{title} ({'exact' if sweep.path.exact else 'estimate'})"


def _curve_style(sweep: SweepRecord) -> dict[str, Any]:
    return {"linestyle": "-" if sweep.path.exact else "--", "marker": "o", "markersize": 2.5}


def _log_if_wide(ax: "Axes", values: np.ndarray) -> None:
    if values.min() > 0 and values.max() > 50 * values.min():
        ax.set_yscale("log")


def _risks(ax: "Axes", sweep: SweepRecord, order: np.ndarray, local: Local) -> None:
    lams = sweep.lams[order]
    style = dict[str, Any](linestyle=":", linewidth=1.2, markersize=3)
    ax.plot(lams, sweep.risk[order], color=GREY, marker="o", label="training risk", **style)
    if not np.isnan(sweep.test_risk).all():
        ax.plot(lams, sweep.test_risk[order], color=GREEN, marker="^", label="test risk", **style)
    ax.set(ylabel="Gibbs risk", title="Risk")
    if sweep.setup.loss.value_range is None:
        _log_if_wide(ax, sweep.risk)
    if not np.isnan(sweep.bound).any():
        _bounds(ax, sweep, order, local)
    ax.legend(loc="upper right", ncols=2, columnspacing=0.6, handlelength=1.4, handletextpad=0.4, **LEGEND)


def _bounds(ax: "Axes", sweep: SweepRecord, order: np.ndarray, local: Local) -> None:
    lams = sweep.lams[order]
    best = sweep.certificate()
    style = bound_style(best, BLUE)
    ax.plot(lams, sweep.bound[order], marker="o", markersize=3, label=f"Seeger ({status_of(best)})", **style)
    top = np.fmax.reduce(np.concatenate([sweep.bound, sweep.risk, sweep.test_risk]))
    shown = np.unique([lam for lam, _, _ in local if lams[0] <= lam <= lams[-1]])
    if shown.size:
        least = np.array([min(found.bound for lam, _, found in local if lam == at) for at in shown])
        top = max(top, least.min())  # At a small lam it is vacuous, which would flatten the other curves.
        label = f"local ({status_of(local[0][2])})"
        style = bound_style(local[0][2], RED)
        ax.plot(shown, np.where(least <= top, least, np.nan), marker="s", markersize=4, label=label, **style)
    lam = sweep.lams[sweep.index(None)]
    low = value_range(sweep.setup.loss)[0]
    _star(ax, lam, best.bound, rf"best: {format_bound(best.bound)} at $\lambda$ = {lam:.3g}")
    each = " each" if shown.size else ""
    ax.set(title=rf"Risk and bounds ($\delta$ = {best.delta:g}{each})", ylim=(low, low + 1.35 * (top - low)))


def _star(ax: "Axes", x: float, y: float, label: str) -> None:
    ax.plot(x, y, "*", color=ORANGE, markersize=12, markeredgecolor="black", clip_on=False, label=label)


def _free_energy(ax: "Axes", sweep: SweepRecord, order: np.ndarray) -> None:
    lams = sweep.lams[order]
    exact = sweep.path.exact
    per_nat = np.divide(1, sweep.setup.mass * lams, out=np.zeros(len(lams)), where=lams > 0)
    integrated = np.where(lams > 0, -sweep.log_z_ti[order] * per_nat, sweep.risk[order])
    estimators = (
        (
            sweep.free_energy[order],
            BAND_ERRORS * sweep.log_z_se,
            {"color": BLUE, "label": "exact sum" if exact else "SMC", **_curve_style(sweep)},
        ),
        (
            integrated,
            BAND_ERRORS * sweep.log_z_ti_se + sweep.log_z_ti_error,
            {"color": RED, "label": "thermodynamic integration", "linestyle": "", "marker": "x"},
        ),
    )
    for values, nats, style in estimators:
        error = np.nan_to_num(nats[order]) * per_nat
        ax.plot(lams, values, **style)
        if len(lams) > 1:
            ax.fill_between(lams, values - error, values + error, color=style["color"], alpha=0.25, lw=0)
        else:
            ax.vlines(lams, values - error, values + error, color=style["color"], alpha=0.25, linewidth=8)
    ax.set(ylabel=r"$-\ln Z(\lambda) \,/\, (m \lambda)$", title=_titled("Free energy", sweep))
    if sweep.setup.loss.value_range is None:
        _log_if_wide(ax, sweep.free_energy)
    bands = "" if exact or sweep.chains < 2 else f"bands: ±{BAND_ERRORS} s.e., plus discretisation\n"
    gap = np.abs(sweep.log_z - sweep.log_z_ti).max()
    note = rf"{bands}largest gap in $\ln Z$: {gap:.2g} nats"
    ax.legend(title=note, title_fontsize="small", alignment="left", **LEGEND)


def _local_surface(ax: "Axes", sweep: SweepRecord, local: Local) -> None:
    """The bound at the searched grid's share of delta. Only the grid's points, the dots, are paid for."""
    from matplotlib.ticker import MaxNLocator

    curve = sweep.curve
    _, terms = sweep.local_grid(None, None)
    best_lam, best_beta, best = min(local, key=lambda point: point[2].bound)
    top = local[-1][0] if sweep.path.exact else sweep.path.top
    lams = np.geomspace(local[0][0], top, 24)
    limits = np.array([beta_limit(lam * curve.span) for lam in lams]) / curve.span
    betas = limits[:, None] * np.array([0, 0.02, 0.05, *np.linspace(0.1, 0.9, 9), 0.995])
    values = np.array(
        [
            [curve.certificate(lam, beta, terms, best.delta).bound for beta in row]
            for lam, row in zip(lams, betas, strict=True)
        ]
    )
    # The bound climbs steeply towards the edge of its region, which would use up the colours.
    levels = MaxNLocator(10).tick_values(
        values.min(), max(np.median(values), values.min() + 1e-3 * curve.span)
    )
    heights = np.broadcast_to(lams[:, None], betas.shape)
    surface = ax.contourf(betas, heights, values, levels=levels, cmap="viridis", extend="max")
    ax.figure.colorbar(surface, ax=ax, label="bound on the Gibbs risk")
    ax.plot(limits, lams, color="black", linewidth=1, label="edge of the feasible region")
    dots = np.array([point[:2] for point in local])
    ax.plot(dots[:, 1], dots[:, 0], "o", color="white", mec="black", mew=0.5, ms=3, label="searched grid")
    _star(ax, best_beta, best_lam, f"best: {format_bound(best.bound)}")
    status = "guaranteed on the grid" if best.guaranteed else "estimate"
    ax.set(xlabel=_BETA, ylabel=LAM, yscale="log", ylim=(lams[0], top), title=f"Local bound ({status})")
    ax.legend(loc="lower right", **LEGEND)
