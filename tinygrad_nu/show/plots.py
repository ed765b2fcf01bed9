"""Plots of training: losses, gradients, statistics per layer, attention maps and confusion matrices.

They need the `draw` extra. Each returns a matplotlib `Figure`, and writes it to any `path` (.png, .svg
or .pdf).
"""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backward import gradients as gradients_of
from ..backward import topological_order
from ..ir.python_text import comment
from ..support.atomic_writes import replacing
from ..support.dtypes import Array
from ..support.modes import no_grad
from ..value import Value
from .layer_gradients import gradient_sizes
from .layer_outputs import heads_of, is_attention, layer_outputs

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colors import LogNorm, PowerNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator
except ImportError as error:
    raise ImportError('plots need matplotlib: run pip install "tinygrad_nu[draw]"') from error

__all__ = ["attention", "confusion", "gradient_sizes", "gradients", "layers", "losses"]

Path = str | os.PathLike[str]
Curve = ArrayLike | tuple[ArrayLike, ArrayLike]  # the loss of each step from 1 on, or (steps, values)

MOST_LAYERS, MOST_MAPS = 200, 64  # beyond these, a picture is neither quick nor legible
MOST_LINES, MOST_COUNTED, MOST_NAMED = 16, 20, 120  # layers as lines; classes with counts, and with names
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]  # Okabe and Ito's
_STYLE: Any = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}


class _Picture(Figure):
    """A figure that shows itself in a notebook, with no need for pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@contextmanager
def _figure(width: float, height: float, path: Path | None) -> Iterator[Figure]:
    if path is not None and os.path.splitext(path)[1].lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"a plot is written as .png, .svg or .pdf, not as {os.fspath(path)!r}")
    with matplotlib.rc_context(_STYLE):
        figure = _Picture(figsize=(width, height), layout="constrained")
        yield figure
        if path is not None:
            with replacing(path, "plot") as partial:
                figure.savefig(partial, dpi=150)


def _label(text: object) -> str:
    shown = comment(text)
    return shown if len(shown) <= 48 else f"{shown[:20]}…{shown[-27:]}"


def losses(curves: Curve | Mapping[str, Curve], path: Path | None = None) -> Figure:
    """Loss against step. Give one curve, or a mapping of names to curves.

    A long curve is drawn faintly behind its running mean. Losses that span two decades get a log scale.
    """
    named = curves if isinstance(curves, Mapping) else {"loss": curves}
    pairs = {name: _curve(name, curve) for name, curve in named.items()}
    pairs = {name: pair for name, pair in pairs.items() if pair[0].size}
    if not pairs:
        raise ValueError('there is nothing to plot: give curves such as {"train": (steps, values)}')
    with _figure(8, 4.5, path) as figure:
        axes = figure.subplots()
        lines = [
            _draw_curve(axes, *pair, _COLOURS[n % len(_COLOURS)]) for n, pair in enumerate(pairs.values())
        ]
        names = [_label(name) + _first_fault(*pair) for name, pair in pairs.items()]
        axes.legend(lines, names, frameon=False, loc="upper right")
        finite = np.concatenate([values[np.isfinite(values)] for _, values in pairs.values()])
        if finite.size and finite.max() > 100 * finite.min() > 0:
            axes.set_yscale("log")
            if finite.max() < 1e4 * finite.min():
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlabel="step", ylabel="loss")
        axes.grid(axis="y")
    return figure


def _curve(name: str, curve: Any) -> tuple[Array, Array]:
    if all(np.ndim(part) == 0 for part in curve[:3]):
        curve = range(1, len(curve) + 1), curve
    parts = [np.asarray(part, np.float64) for part in curve[:3]]
    if len(parts) != 2 or parts[0].ndim != 1 or parts[0].shape != parts[1].shape:
        raise ValueError(
            f"curve {name!r} must be a list of losses, or (steps, values): two lists of one length"
        )
    return parts[0], parts[1]


def _draw_curve(axes: Axes, steps: Array, values: Array, colour: str) -> Any:
    if len(values) >= 200:
        axes.plot(steps, values, color=colour, linewidth=0.8, alpha=0.25)
        values = _running_mean(values, reach=len(values) // 60)
    marker = "o" if len(values) <= 30 else ""
    return axes.plot(steps, values, color=colour, linewidth=2, marker=marker, markersize=5)[0]


def _running_mean(values: Array, reach: int) -> Array:
    """Centred, over a window that narrows towards the first step, so that a steep start keeps its place."""
    positions = np.arange(len(values))
    reaches = np.minimum(reach, positions)
    low, high = positions - reaches, np.minimum(positions + reaches + 1, len(values))
    finite = np.isfinite(values)
    sums, counts = (np.concatenate([[0], np.cumsum(x)]) for x in (np.where(finite, values, 0), finite))
    return np.where(finite, (sums[high] - sums[low]) / np.maximum(counts[high] - counts[low], 1), np.nan)


def _first_fault(steps: Array, values: Array) -> str:
    faults = np.flatnonzero(~np.isfinite(values))
    return f" ({values[faults[0]]} at step {steps[faults[0]]:g})" if faults.size else ""


def gradients(
    sizes: Sequence[Mapping[str, Any]], path: Path | None = None, steps: ArrayLike | None = None
) -> Figure:
    """Each layer's gradient size against step, from a list of what `gradient_sizes` gave at each of `steps`.

    Layers are lines, from dark at the input to light at the output, or if there are many, rows of a heat map.
    """
    if not len(sizes) or isinstance(sizes, Mapping) or not all(isinstance(row, Mapping) for row in sizes):
        raise ValueError("give a list with tn.plots.gradient_sizes(model) from each step")
    at = np.arange(1, len(sizes) + 1) if steps is None else np.asarray(steps, np.float64)
    if at.shape != (len(sizes),):
        raise ValueError(f"steps has the shape {at.shape}, but there are {len(sizes)} measurements")
    names = list(dict.fromkeys(name for row in sorted(sizes, key=len, reverse=True) for name in row))
    if len(names) > MOST_LAYERS:
        raise ValueError(
            f"{len(names)} layers are more than the {MOST_LAYERS} that fit: measure with depth=1"
        )
    table = np.array([[float(row.get(name, 0)) for row in sizes] for name in names])  # (layers, steps)
    labels = [
        _label(name) + (_first_fault(at, row) if row.any() else " (zero)") for name, row in zip(names, table)
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        table = np.array([np.exp(_running_mean(np.log(row), reach=len(at) // 100)) for row in table])
    many = len(names) > MOST_LINES
    with _figure(10, max(4.8, 1.2 + 0.19 * len(names)), path) as figure:
        axes = figure.subplots()
        (_draw_gradient_map if many else _draw_gradient_lines)(axes, at, table, labels)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("step")
    return figure


def _draw_gradient_lines(axes: Axes, steps: Array, table: Array, labels: list[str]) -> None:
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(table)))
    marker = "o" if len(steps) <= 30 else ""
    lines = [
        axes.plot(steps, row, color=colour, linewidth=2, linestyle=style, marker=marker, markersize=4)[0]
        for row, colour, style in zip(table, colours, cycle(["-", "--"] if len(table) > 6 else "-"))
    ]
    axes.set(ylabel="gradient (root mean square)", yscale="log" if np.isfinite(table).any() else "linear")
    _label_decades(axes.yaxis, *axes.get_ylim())
    axes.grid(axis="y")
    axes.legend(
        lines[::-1], labels[::-1], frameon=False, fontsize=11, loc="center left", bbox_to_anchor=(1, 0.5)
    )


def _draw_gradient_map(axes: Axes, steps: Array, table: Array, labels: list[str]) -> None:
    known = table[np.isfinite(table)] if np.isfinite(table).any() else np.ones(1)
    scale = LogNorm(known.min() / 1.01, known.max() * 1.01)
    mesh = axes.pcolormesh(steps, range(len(table)), table, norm=scale, shading="nearest", rasterized=True)
    axes.set_yticks(range(len(labels)), labels, fontsize=10)
    axes.tick_params(axis="y", length=0)
    bar = axes.figure.colorbar(mesh, ax=axes, label="gradient (root mean square)", aspect=30, pad=0.02)
    _label_decades(bar.ax.yaxis, known.min(), known.max())


def _label_decades(axis: Axis, low: float, high: float) -> None:
    """matplotlib's own labels for a log scale are formulas, which are switched off here."""
    axis.set_major_formatter("{x:.0e}")
    axis.set_minor_formatter("" if high > 10 * low else "{x:.2g}")


def confusion(counts: ArrayLike, labels: Sequence[object] | None = None, path: Path | None = None) -> Figure:
    """counts[i, j] examples of class i were taken for class j. The colour is their fraction of row i."""
    table = np.asarray(counts)
    names = [_label(label) for label in (range(len(table)) if labels is None else labels)]
    if table.shape != (len(names),) * 2 or not names:
        raise ValueError(
            f"counts {table.shape} must have a row and a column for each of {len(names)} classes"
        )
    fractions = table / np.maximum(table.sum(1, keepdims=True), 1e-300)
    named, side = len(names) <= MOST_NAMED, min(max(3.2, 0.55 * len(names)), 12)
    size, longest = min(12, 62 * side / len(names)), max(map(len, names)) * named
    turned = 0.65 * size * longest > 72 * side / len(names)
    margin = 0.0085 * size * longest
    with _figure(side + margin + 2, side + margin * turned + 1, path) as figure:
        axes = figure.subplots()
        image = _draw_map(axes, fractions, None, side)
        if named:
            axes.set_xticks(range(len(names)), names, fontsize=size, rotation=90 * turned)
            axes.set_yticks(range(len(names)), names, fontsize=size)
        for row, column in np.argwhere(table) if len(names) <= MOST_COUNTED else []:
            ink = "white" if fractions[row, column] > 0.4 else "black"
            axes.text(column, row, f"{table[row, column]:g}", ha="center", va="center", color=ink, size=11)
        axes.set(xlabel="predicted class", ylabel="true class")
        figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.15 / side, 1)), label="fraction of the row")
    return figure


def layers(loss: Value, path: Path | None = None, depth: int | None = None) -> Figure:
    """For each layer behind `loss`: the spread of its output, its fraction of zeros, and its gradient's size.

    A layer is a module with none inside it, or with `depth`, one that far below the outermost. In a graph
    without modules, it is a named result. No `.grad` is read or touched.
    """
    outputs = layer_outputs(_graph(loss), depth)
    if not outputs:
        raise ValueError("this graph has no layers: call nn modules, or mark results with .named(...)")
    if len(outputs) > MOST_LAYERS:
        raise ValueError(f"{len(outputs)} layers are more than the {MOST_LAYERS} that fit: try depth=1")
    with no_grad():
        slopes = gradients_of(loss, list(outputs))
    with _figure(12, 1.4 + 0.3 * max(len(outputs), 5), path) as figure:
        arrays = [value.numpy().astype(np.float64) for value in outputs]
        zeros = [100 * np.mean(x == 0) for x in arrays]
        widths = [3, 1.3, 3] if max(zeros) >= 1 else [3, 3]
        spread, *middle, sizes = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
        _draw_spreads(spread, arrays)
        for axes in middle:
            axes.barh(range(len(zeros)), zeros, height=0.6, color="#8c8c8c")
            axes.set(title="Zeros", xlabel="% of entries", xlim=(0, 100))
        _draw_sizes(sizes, [slope.numpy().astype(np.float64) for slope in slopes])
        spread.set_yticks(range(len(outputs)), [_label(name) for name in outputs.values()])
        spread.set_ylim(len(outputs) - 0.5, -0.5)
        for axes in figure.axes:
            axes.grid()
            axes.tick_params(axis="y", length=0)
    return figure


def _graph(value: Value) -> list[Value]:
    if not isinstance(value, Value) or value.is_leaf:
        raise ValueError("there is no graph to plot: pass a Value computed outside no_grad() and jit")
    return topological_order(value)


def _note(axes: Axes, row: int, text: str) -> None:
    axes.text(0.02, row, text, transform=axes.get_yaxis_transform(), va="center", weight="bold")


def _draw_spreads(axes: Axes, arrays: Sequence[Array]) -> None:
    for row, x in enumerate(arrays):
        if not np.isfinite(x).all():
            _note(axes, row, "NaN or inf")
            continue
        low, quarter, median, upper, high = np.percentile(x, [1, 25, 50, 75, 99])
        axes.hlines([row, row], [low, quarter], [high, upper], _COLOURS[0], linewidth=[1.5, 8])
        axes.plot(median, row, "o", markersize=5, color="white", markeredgecolor="black")
    axes.set(title="Activations", xlabel="median, quartiles, 1st to 99th percentile")


def _draw_sizes(axes: Axes, arrays: Sequence[Array]) -> None:
    sizes = np.array([np.sqrt(np.mean(x * x)) for x in arrays])
    drawn = np.isfinite(sizes) & (sizes > 0)
    for row in np.flatnonzero(~drawn):
        _note(axes, int(row), "zero" if sizes[row] == 0 else "NaN or inf")
    decades = np.log10(sizes[drawn]) if drawn.any() else np.zeros(1)
    axes.set(title="Gradients", xlabel="root mean square", xscale="log")
    axes.set_xlim(10.0 ** np.floor(decades.min() - 0.05), 10.0 ** np.ceil(decades.max() + 0.05))
    axes.plot(np.where(drawn, sizes, np.nan), range(len(sizes)), "o-", color=_COLOURS[1], linewidth=1)
    axes.xaxis.set_major_formatter("{x:.0e}")
    axes.xaxis.set_minor_formatter("")


def attention(
    output: Value, path: Path | None = None, tokens: Sequence[object] | None = None, sample: int = 0
) -> Figure:
    """A heat map for each head of each attention behind `output`. Rows are queries, and columns keys.

    It draws the nodes named "attention_weights". `tokens` labels the positions, and `sample` picks one
    sequence from a batch.
    """
    nodes = [node for node in _graph(output) if is_attention(node)]
    if not nodes:
        raise ValueError('this graph has no attention: mark your weights with .named("attention_weights")')
    rows = [heads_of(node.numpy(), sample) for node in nodes]
    columns = max(map(len, rows))
    if len(rows) * columns > MOST_MAPS:
        raise ValueError(
            f"{len(rows)} layers of {columns} heads are more than the {MOST_MAPS} maps that fit: "
            "pass the output of an earlier layer"
        )
    side = 3.2 if tokens is None else min(max(3.2, 0.13 * len(tokens)), 6)
    with _figure(side * columns + 1.2, side * len(rows) + 0.6, path) as figure:
        grid = figure.subplots(len(rows), columns, squeeze=False)
        for number, (node, heads, row) in enumerate(zip(nodes, rows, grid), start=1):
            for head, (weights, axes) in enumerate(zip(heads, row)):
                image = _draw_map(axes, weights, tokens, side)
                axes.set_title(f"head {head}", fontsize=12)
            for axes in row[len(heads) :]:
                axes.set_visible(False)
            row[0].set_ylabel(f"{_label(node.scope or f'attention {number}')}\nquery")
        for axes in grid[-1]:
            axes.set_xlabel("key")
        figure.colorbar(image, ax=grid, label="weight", shrink=0.8, aspect=30, pad=0.02)
    return figure


def _draw_map(axes: Axes, weights: Array, tokens: Sequence[object] | None, side: float) -> Any:
    queries, keys = weights.shape
    if tokens is None:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    elif len(tokens) != keys or queries > keys:
        raise ValueError(f"{len(tokens)} tokens cannot label {queries} queries and {keys} keys")
    else:
        names = [_label(token).replace(" ", "·") for token in tokens]
        size = min(11, 56 * side / keys)
        axes.set_xticks(range(keys), names, fontsize=size, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(queries), names[keys - queries :], fontsize=size)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color="#bbbbbb")
    colours = matplotlib.colormaps["Blues"].with_extremes(bad=_COLOURS[1])
    # A square-root scale keeps the small weights of a long row visible.
    return axes.imshow(weights, cmap=colours, norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
