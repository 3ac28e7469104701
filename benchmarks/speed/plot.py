"""The picture at the top of docs/performance.md."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from benchmarks.speed.bench import figure


def draw(rates: dict[str, list[float]]) -> Figure:
    """For each posterior, our ESS a second and the best peer's."""
    picture, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
    names = list(rates)
    ours, theirs = zip(*rates.values(), strict=True)
    axes.hlines(names, theirs, ours, color="0.8", zorder=0)
    axes.scatter(ours, names, color="#0072B2", label="gibbspost")
    axes.scatter(theirs, names, color="#D55E00", marker="s", label="best gradient-free peer")
    for name, (own, rival) in rates.items():
        place = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(f"× {figure(own / rival)}", (max(own, rival), name), **place)
    axes.set(xscale="log", xlabel="least effective samples a second")
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    axes.invert_yaxis()
    return picture
