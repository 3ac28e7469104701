"""The picture at the top of docs/performance.md."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from benchmarks.speed.bench import figure

Rates = dict[str, list[float]]


def draw(calls: Rates, peers: Rates) -> Figure:
    """Each argument gives, for each posterior, our ESS a second and the other's."""
    picture, panels = plt.subplots(1, 2, figsize=(10, 4), sharex=True, sharey=True, layout="constrained")
    titles = "Default call, 4,000 draws", "20,000 draws"
    others = "gibbspost 0.1", "best gradient-free peer"
    for axes, rates, title, other in zip(panels, (calls, peers), titles, others, strict=True):
        names, (ours, theirs) = list(rates), zip(*rates.values(), strict=True)
        axes.hlines(names, theirs, ours, color="0.8", zorder=0)
        axes.scatter(ours, names, color="#0072B2", label="gibbspost")
        axes.scatter(theirs, names, color="#D55E00", marker="s", label=other)
        for name, (own, rival) in rates.items():
            place = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(f"× {figure(own / rival)}", (max(own, rival), name), **place)
        axes.set(xscale="log", xlabel="least effective samples a second", title=title)
        axes.margins(x=0.17)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False)
    panels[0].invert_yaxis()
    return picture
