"""The book's one style, and displays that read alike in Jupyter and on the web.

There are sentences, tables, the figures that many chapters draw, and figures with sliders, whose
frames are computed beforehand so that they need no kernel. This module needs Matplotlib. In a
script, sentences and tables are printed as text.
"""

import io
import math
import os
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image
from scipy import stats

from .base import Array

__all__ = [
    "COLORS",
    "explore",
    "images",
    "interval",
    "means",
    "regions",
    "say",
    "show",
    "table",
    "use_style",
]


#: Okabe and Ito's colour-blind-safe palette, which :func:`use_style` makes ``"C0"`` to ``"C7"``.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MARKERS = "os^DvPX"  # One fewer than the colours, so that pairs stay distinct past eight groups.
FIGURE_NUMBERS = count(1)

# JupyterLab draws this version of Vega-Lite by itself, and so does the book's site.
MEDIA_TYPE = "application/vnd.vegalite.v5+json"
SCHEMA = "https://vega.github.io/schema/vega-lite/v5.json"
DIGITS = "%.5g"  # More than a screen can show, and the data are stored in the notebook.
VEGA_NAMES = {"autosize", "background", "cursor", "datum", "event", "height", "padding", "width"}
TEXT = {"labelFontSize": 12, "titleFontSize": 13, "titleFontWeight": "normal"}
VEGA_STYLE = {
    "background": "white",
    "font": "sans-serif",
    "view": {"continuousWidth": 460, "continuousHeight": 260, "stroke": None},
    "range": {"category": list(COLORS)},
    "mark": {"color": COLORS[0]},
    "axis": TEXT | {"gridColor": "#eee", "tickCount": 5},
    "legend": TEXT | {"orient": "bottom", "columns": 3},
    "title": {"fontSize": 13, "fontWeight": "normal"},
    "text": {"fontSize": 13, "color": "black"},
}


def use_style() -> None:
    """Make the book's style Matplotlib's default.

    Examples
    --------
    >>> with plt.rc_context():
    ...     use_style()
    ...     plt.rcParams["image.cmap"]
    'cividis'
    """
    plt.style.use(["dfresearch.book", {"axes.prop_cycle": plt.cycler(color=COLORS)}])


def _in_ipython() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and ipython.get_ipython() is not None


def _send(media_type: str, content: Any, text: str, **options: Any) -> None:
    """Hand IPython one output, with the text that can stand for it. A script prints the text."""
    if _in_ipython():
        from IPython.display import display

        display({media_type: content, "text/plain": text}, raw=True, **options)
    else:
        print(text)


def say(text: str) -> None:
    """Display Markdown, so that a sentence can hold computed numbers.

    Examples
    --------
    >>> say(f"The forest scores **{0.9123:.1%}**.")
    The forest scores **91.2%**.
    """
    _send("text/markdown", text, text)


def _check_described(caption: str, alt: str) -> None:
    if not (caption.strip() and alt.strip()):
        raise ValueError("A figure needs both a caption and alt text.")


def show(figure: Figure | Axes, *, caption: str, alt: str) -> None:
    """Display a figure, or the figure that holds some axes, and close it.

    ``caption`` is Markdown that says what to see. ``alt`` describes what is drawn. In a script
    the figure opens in Matplotlib's window, and both texts are printed. If the environment
    variable ``DFRESEARCH_FIGURES`` names a folder, the figures are also saved there as
    ``figure-1.svg``, ``figure-1.pdf`` and so on.

    Examples
    --------
    >>> show(plt.figure(), caption="Nothing yet.", alt="A blank.")
    A blank.
    **Figure.** Nothing yet.
    """
    _check_described(caption, alt)
    root: Any = figure.figure
    full, small = io.BytesIO(), io.BytesIO()
    root.savefig(full, format="png", dpi=144, facecolor="white", bbox_inches="tight")
    if folder := os.environ.get("DFRESEARCH_FIGURES"):
        _save_vectors(root, folder)
    if not _in_ipython() and root.canvas.required_interactive_framework:
        plt.show()
    plt.close(root)
    # Outputs are committed, and a palette makes them about a third of the size.
    image = Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(small, format="png", optimize=True)
    metadata = {"image/png": {"alt": alt, "width": round(image.width * 0.75)}}
    _send("image/png", small.getvalue(), alt, metadata=metadata)
    say(f"**Figure.** {caption}")


def _save_vectors(figure: Figure, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for mesh in figure.findobj(QuadMesh):
        mesh.set_rasterized(True)  # Or each of its many cells would be a shape of its own.
    number = next(FIGURE_NUMBERS)
    for suffix in ("svg", "pdf"):
        figure.savefig(f"{folder}/figure-{number}.{suffix}", dpi=300, bbox_inches="tight")


def table(frame: pd.DataFrame, formats: str | Mapping[Any, str] = ".3f") -> None:
    """Display a DataFrame as a Markdown table, whose cells may hold ``$maths$``.

    Parameters
    ----------
    frame : DataFrame
        Its index is shown, unless it is unnamed integers. A missing value is left blank.
    formats : str or dict, default=".3f"
        The format of floats, or a format for each of some columns, such as ``{"error": ".1%"}``.

    Examples
    --------
    >>> table(pd.DataFrame({"trees": [10], "accuracy": [0.9]}), ".1%")
    trees  accuracy
       10     90.0%
    """

    def text(value: Any, spec: str = "g") -> str:
        if isinstance(value, tuple):
            return ", ".join(text(part) for part in value if part != "")
        if pd.isna(value) is True:
            return ""
        cell = format(value, spec) if isinstance(value, float | np.floating) else str(value)
        return cell.replace("\n", " ")

    columns = []
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        for level, name in enumerate(frame.index.names):
            columns.append([text(name), ":--", *map(text, frame.index.get_level_values(level))])
    for name, values in frame.items():
        spec = formats if isinstance(formats, str) else formats.get(name, ".3f")
        rule = "--:" if pd.api.types.is_numeric_dtype(values) else ":--"
        columns.append([text(name), rule, *(text(value, spec) for value in values)])
    say(_as_markdown(columns) if _in_ipython() else _as_text(columns))


def _as_markdown(columns: list[list[str]]) -> str:
    """Join columns, each of which is a heading, a rule such as ``--:``, and its cells."""
    cells = [[c.replace("|", r"\|").replace(" ± ", "\xa0±\xa0") for c in each] for each in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*cells, strict=True))


def _as_text(columns: list[list[str]]) -> str:
    padded = []
    for heading, rule, *cells in columns:
        pad = str.rjust if rule == "--:" else str.ljust
        width = max(map(len, [heading, *cells]))
        padded.append([pad(cell, width) for cell in [heading, *cells]])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def half_width(values: ArrayLike) -> float:
    """Half the 95% t-interval of the mean. It is NaN for a single value."""
    sample = np.asarray(values, dtype=float)
    n = len(sample)
    return stats.t.ppf(0.975, n - 1) * sample.std(ddof=1) / np.sqrt(n) if n > 1 else np.nan


def interval(values: ArrayLike, digits: int | None = None) -> str:
    """Write the mean of independent runs with its 95% t-interval. A single run has none.

    ``digits`` is the number of decimals. By default it is one, or enough for two significant
    digits of the interval if one is too few for it or the runs are shares.

    Examples
    --------
    >>> interval([90.0, 91.0, 92.0])
    '91.0 ± 2.5'
    >>> interval([0.74, 0.752, 0.761])
    '0.751 ± 0.026'
    """
    sample, half = np.asarray(values, dtype=float), half_width(values)
    digits = _decimals(sample, half) if digits is None else digits
    return f"{sample.mean():z.{digits}f}" + ("" if np.isnan(half) else f" ± {half:.{digits}f}")


def _decimals(sample: Array, half: float) -> int:
    are_shares = bool(((sample >= 0) & (sample <= 1)).all())
    size = abs(sample.mean())
    if not half > 1e-9 * size:  # One run, or equal runs up to rounding: the mean must decide.
        return 2 - math.floor(math.log10(size)) if 0 < size < 1 else 1
    if are_shares or half < 0.05 or max(size, half) < 0.1:
        return max(1, 1 - math.floor(math.log10(half)))
    return 1


def means(
    runs: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    live: pd.DataFrame | None = None,
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot means over seeds, with 95% t-intervals, and return the axes.

    Parameters
    ----------
    runs : DataFrame
        One row a run. Rows that share ``x`` and ``by`` count as independent repeats.
    x, y : str
        The columns to plot. The means are joined by a line if ``x`` is numeric.
    by : str, optional
        The column that names each row's curve.
    live, published : DataFrame, optional
        Rows with the same columns, drawn one by one as crosses and as hollow stars.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Examples
    --------
    >>> runs = pd.DataFrame({"trees": [1, 1, 9, 9], "error": [0.3, 0.4, 0.1, 0.2]})
    >>> ax = means(runs, "trees", "error")
    """
    ax = ax or plt.subplots()[1]
    extras = [(live, "x", "live run"), (published, "*", "published")]
    overlays = [(rows, marker, label) for rows, marker, label in extras if rows is not None]
    everything = pd.concat([runs, *(rows for rows, _, _ in overlays)])
    groups = list(everything[by].unique()) if by else [None]
    numeric = pd.api.types.is_numeric_dtype(runs[x])
    ticks = pd.Index(everything[x].unique())

    def place(values: ArrayLike, k: int) -> ArrayLike:
        shift = 0.6 * ((k + 0.5) / len(groups) - 0.5)
        return values if numeric else ticks.get_indexer(values) + shift

    for k, group in enumerate(groups):
        color = COLORS[k % len(COLORS)]
        repeats = (runs[runs[by] == group] if by else runs).groupby(x, observed=True)[y]
        mean, half = repeats.mean(), repeats.agg(half_width)
        style = MARKERS[k % len(MARKERS)] + ("-" if numeric else "")
        label = str(group) if by else None
        ax.errorbar(place(mean.index, k), mean, half, fmt=style, c=color, capsize=3, label=label)
        for rows, marker, _ in overlays:
            rows = rows[rows[by] == group] if by else rows
            ax.plot(place(rows[x], k), rows[y], marker, c=color, ms=10, mfc="none", zorder=3)
    for _, marker, label in overlays:
        ax.plot([], [], marker, c="0.3", ms=10, mfc="none", label=label)
    if not numeric:
        ax.set_xticks(range(len(ticks)), [str(tick) for tick in ticks])
    ax.set(xlabel=x, ylabel=y)
    ax.grid(axis="y")
    if by or overlays:
        ax.legend()
    return ax


def regions(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Shade a fitted classifier's predictions behind the points ``X`` (rows, 2) of classes ``y``.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = [[0, 0], [1, 1], [3, 2], [4, 4]], ["a", "a", "b", "b"]
    >>> ax = regions(GaussianNB().fit(X, y), X, y)
    """
    points, labels = np.asarray(X, dtype=float), np.asarray(y)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"Regions need X of shape (rows, 2), not {points.shape}.")
    ax = ax or plt.subplots(figsize=(4.2, 3.8))[1]
    margin = 0.06 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    u, v = np.meshgrid(*np.linspace(points.min(0) - margin, points.max(0) + margin, 250).T)
    grid, names = np.column_stack([u.ravel(), v.ravel()]), ["$x_1$", "$x_2$"]
    if isinstance(X, pd.DataFrame):
        grid, names = pd.DataFrame(grid, columns=X.columns), list(X.columns)
    predicted = np.asarray(model.predict(grid))
    classes = np.union1d(labels, predicted)
    codes = np.searchsorted(classes, predicted).reshape(u.shape)
    tints = ListedColormap([COLORS[k % len(COLORS)] for k in range(len(classes))])
    ax.pcolormesh(u, v, codes, cmap=tints, vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.22)
    for k, label in enumerate(classes):
        (first, second), marker = points[labels == label].T, MARKERS[k % len(MARKERS)]
        ax.plot(first, second, marker, c=tints(k), mec="white", mew=0.4, label=str(label))
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def images(
    X: ArrayLike,
    shape: tuple[int, int] | None = None,
    *,
    titles: Sequence[Any] | None = None,
    columns: int = 8,
    cmap: str = "gray_r",
) -> Figure:
    """Draw the rows of ``X`` as a grid of images of one ``shape`` (square by default) and scale.

    Examples
    --------
    >>> figure = images(np.eye(4), titles="abcd")
    """
    stack = np.asarray(X, dtype=float)
    if stack.ndim == 2:
        side = round(stack.shape[1] ** 0.5)
        stack = stack.reshape(len(stack), *(shape or (side, side)))
    columns = min(columns, len(stack))
    rows, inches = -(-len(stack) // columns), min(6.4 / columns, 1.6)
    size = (columns * inches, rows * (inches + 0.25 * (titles is not None)))
    figure = plt.figure(figsize=size, layout="constrained")
    for k, image in enumerate(stack):
        ax = figure.add_subplot(rows, columns, k + 1, xticks=[], yticks=[])
        ax.imshow(image, cmap=cmap, vmin=np.nanmin(stack), vmax=np.nanmax(stack))
        ax.spines[:].set(visible=True, color="0.8")
        ax.set_title("" if titles is None else str(titles[k]), fontsize=10)
    return figure


def explore(
    chart: Any,
    controls: Mapping[str, str],
    *,
    caption: str,
    alt: str,
    start: Mapping[str, Any] | None = None,
) -> None:
    """Display an Altair chart with controls that work on the web and in JupyterLab.

    Parameters
    ----------
    chart : Altair chart
        Made from DataFrames. Fix the scales' domains, or they follow the rows that are shown.
    controls : dict
        A label for each column that the reader may set. A frame that has the column shows only
        the rows with the chosen value; other frames are shown whole, and their expressions can
        use the value by the column's name. Evenly spaced numbers get a slider, and other values
        get radio buttons.
    caption, alt : str
        As in :func:`show`. A script prints them, and draws nothing.
    start : dict, optional
        The value of some controls at first. The default is the first in the data.

    Examples
    --------
    >>> import altair
    >>> rows = [(power, x, x**power) for power in (1, 2, 3) for x in range(5)]
    >>> curves = altair.Chart(pd.DataFrame(rows, columns=["power", "x", "y"]))
    >>> chart = curves.mark_line().encode(x="x", y="y")
    >>> explore(chart, {"power": "Power"}, caption="Raise the power.", alt="A rising curve.")
    A rising curve.
    **Explore.** Raise the power.
    """
    _check_described(caption, alt)
    start = start or {}
    if unknown := set(start) - set(controls):
        raise ValueError(f"start names {sorted(unknown)}, which are not among the controls.")
    spec, frames = _specification(chart)
    for column, label in controls.items():
        control = _control(column, label, frames, start.get(column))
        spec.setdefault("params", []).append(control)
        _filter_by(column, spec)
    spec |= {"$schema": SCHEMA, "description": alt, "config": VEGA_STYLE}
    _send(MEDIA_TYPE, spec, alt)
    say(f"**Explore.** {caption}")


def _specification(chart: Any) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """Give the chart in Vega-Lite with its data as CSV, which is compact, and its frames."""
    import altair

    frames = []

    def as_csv(frame: pd.DataFrame) -> dict[str, Any]:
        frames.append(frame)
        types = {name: _type_of(values) for name, values in frame.items()}
        # Vega would read "False" as true.
        frame = frame.astype({name: int for name in types if types[name] == "boolean"})
        text = frame.to_csv(index=False, float_format=DIGITS, lineterminator="\n")
        return {"values": text, "format": {"type": "csv", "parse": types}}

    altair.data_transformers.register("dfresearch", as_csv)
    with altair.data_transformers.enable("dfresearch"):
        return chart.to_dict(), frames


def _type_of(values: pd.Series) -> str:
    if pd.api.types.is_bool_dtype(values):
        return "boolean"
    return "number" if pd.api.types.is_numeric_dtype(values) else "string"


def _control(column: str, label: str, frames: list[pd.DataFrame], first: Any) -> dict[str, Any]:
    """Give the slider or buttons that choose among a column's values."""
    columns = [frame[column] for frame in frames if column in frame]
    if not columns:
        raise ValueError(f"No frame of the chart has the column {column!r}.")
    if not column.isidentifier():
        raise ValueError(f"A control's column needs a name such as n_trees, not {column!r}.")
    if column in VEGA_NAMES:
        raise ValueError(f"Vega has its own use for the name {column!r}. Rename that column.")
    values = list(dict.fromkeys(map(_as_stored, pd.concat(columns).tolist())))
    first = values[0] if first is None else _as_stored(first)
    if first not in values:
        raise ValueError(f"{column} cannot start at {first!r}: it has the values {values}.")
    widget = {"input": "radio", "options": values}
    if _type_of(columns[0]) == "number" and len(values) > 2:
        steps = np.diff(sorted(values))
        if np.allclose(steps, steps[0], rtol=1e-9, atol=0):
            step = _as_stored(steps[0])
            widget = {"input": "range", "min": min(values), "max": max(values), "step": step}
    return {"name": column, "value": first, "bind": widget | {"name": f"{label} "}}


def _as_stored(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return float(DIGITS % value) if isinstance(value, float) else value


def _filter_by(column: str, view: dict[str, Any]) -> None:
    """Make each view whose data have the column show only the rows that its control chooses."""
    if column in view.get("data", {}).get("format", {}).get("parse", {}):
        view.setdefault("transform", []).insert(0, {"filter": f"datum.{column} == {column}"})
    for composition in ("layer", "concat", "hconcat", "vconcat"):
        for part in view.get(composition, []):
            _filter_by(column, part)
