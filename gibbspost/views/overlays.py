"""Several results on one set of axes, each with its own name and colour."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gibbspost.views.plot_style import COLORS, LEGEND, escape

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LAYERS = "_gibbspost_layers"  # The axes keep what has been drawn on them under this name.
_HEADROOM = 0.07  # The share of the height that one more line of the legend takes.


class _Layer(NamedTuple):
    """What one result drew. `labels` are its lines' own, without its name."""

    name: str
    color: Any
    lines: list[Any]
    labels: list[str]
    bands: list[Any]


@contextmanager
def naming_new_curves(ax: "Axes", label: str | None, color: Any, usual_name: str) -> Iterator[None]:
    """Name and colour what the block draws. A result that is alone and has neither stays as it was drawn."""
    from matplotlib.colors import is_color_like

    if color is not None and not is_color_like(color):
        raise ValueError(f'color must be a Matplotlib colour, such as "C1" or "#0072B2"; got {color!r}')
    before = set(ax.get_children())
    layers = [layer for layer in vars(ax).get(_LAYERS, ()) if before.issuperset(layer.lines)]
    earlier_limits = ax.get_ylim()
    yield
    lines = [line for line in ax.lines if line not in before]
    name = usual_name if label is None else str(label)
    if any(layer.name == name for layer in layers):
        name = f"{name} ({len(layers) + 1})"
    layers.append(
        _Layer(
            name,
            COLORS[len(layers) % len(COLORS)] if color is None else color,
            lines,
            [str(line.get_label()) for line in lines],
            [band for band in ax.collections if band not in before],
        )
    )
    vars(ax)[_LAYERS] = layers
    if len(layers) == 1 and label is None and color is None:
        return
    for layer in layers:
        _restyle(layer)
    ax.legend(loc="best", **LEGEND)
    if len(layers) > 1 and not ax.get_autoscaley_on():
        low, high = ax.get_ylim()
        high += _HEADROOM * len(lines) * (high - low)
        ax.set_ylim(min(low, earlier_limits[0]), max(high, earlier_limits[1]))


def _restyle(layer: _Layer) -> None:
    # Matplotlib leaves out of a legend any label that starts with an underscore.
    name = " " * layer.name.startswith("_") + escape(layer.name)
    for line, own in zip(layer.lines, layer.labels, strict=True):
        line.set_color(layer.color)
        if not own.startswith("_"):
            line.set_label(f"{name}: {own}")
        elif line is layer.lines[0]:
            line.set_label(name)
    for band in layer.bands:
        band.set_color(layer.color)
