"""The panel of a sweep's figure that shows how each parameter moves with lam."""

from typing import TYPE_CHECKING

import numpy as np

from gibbspost.records.sweep import SweepRecord
from gibbspost.views.exports import sweep_summary_frame
from gibbspost.views.plot_style import COLORS, LEGEND, escape

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_parameters(ax: "Axes", sweep: SweepRecord) -> None:
    """Each sampled parameter's mean, within a band of one deviation. Of many, those that move most."""
    frame = sweep_summary_frame(sweep, sampled_only=True)
    names = frame.index.unique("parameter")
    means, deviations = (frame[column].to_numpy().reshape(-1, len(names)) for column in ("mean", "sd"))
    lams = frame.index.unique("lam")
    travel = np.abs(means[-1] - np.median(means[:3], axis=0)) / np.maximum(deviations[-1], 1e-300)
    shown = np.sort(np.argsort(-travel, kind="stable")[: len(COLORS) - 1])
    for color, index in zip(COLORS, shown, strict=False):
        mean = means[:, index]
        deviation = deviations[:, index]
        ax.plot(lams, mean, color=color, marker="o", markersize=2.5, label=escape(names[index]))
        ax.fill_between(lams, mean - deviation, mean + deviation, color=color, alpha=0.12, linewidth=0)
    which = "" if len(shown) == len(names) else f": {len(shown)} of {len(names):,}, which move most"
    ax.set(ylabel="mean ± standard deviation", title=f"Parameters{which}")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), **LEGEND)
