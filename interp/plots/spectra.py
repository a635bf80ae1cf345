"""Panels of the `dft` and `irreps` passes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from interp.plots import drawing, style
from interp.plots.panel import Panel, Track
from interp.results.findings.spectra import block_axis
from interp.results.nodes import labelled

_MOST_LABELS = 12
_MOST_COLUMNS = 256


def panels(results: xr.DataTree, name: str) -> Iterator[Panel]:
    nodes = labelled(results, name)
    ranked = sorted(nodes, key=lambda label: -float(nodes[label]["weighted_purity"][-1]))
    shown = {label: node for label, node in nodes.items() if label in ranked[:_MOST_LABELS]}
    yield _purity(results, name, shown, len(nodes))
    for label, node in shown.items():
        for panel in (
            _layer_share(results, node),
            _layer_bars(node),
            _neuron_spectra(node),
            _weights(node),
        ):
            panel.key, panel.variant = f"{name}/{label}/{panel.key}", label
            panel.title += f": {label}"
            yield panel


def _purity(results: xr.DataTree, name: str, nodes: dict[str, xr.Dataset], total: int) -> Panel:
    figure = drawing.step_figure(results, "purity", range=[0, 1.04])
    for index, (label, node) in enumerate(nodes.items()):
        drawing.add_curve(figure, node["weighted_purity"], label, style.series_line(index))
    drawing.add_level(figure, float(node["chance_purity"]), "chance")
    caption = (
        f"The share of a neuron's power in its strongest {block_axis(node)}, averaged over neurons "
        "by squared norm. At 1, every neuron has only one."
    )
    if total > len(nodes):
        caption += f" The purest {len(nodes)} of {total} matrices are shown."
    return Panel(f"{name}/purity", "Purity", caption, figure)


def _layer_share(results: xr.DataTree, node: xr.Dataset) -> Panel:
    axis, share = block_axis(node), node["layer_share"]
    caption = f"How the power of all neurons together is split by {axis}."
    if axis == "irrep" and node.sizes[axis] <= drawing.MOST_LINES:
        figure = drawing.step_figure(results, "share of power", rangemode="tozero")
        for index, irrep in enumerate(node[axis].to_numpy()):
            line = style.series_line(index - 1) if index else {"color": style.FAINT, "width": 2}
            drawing.add_curve(figure, share[:, index], irrep, line)
        caption += " The grey line is the trivial one."
    else:
        figure = drawing.step_figure(results, axis)
        columns, note = _strongest_blocks(node)
        drawing.add_step_heatmap(figure, share[:, columns], "share", top=float(share[:, 1:].max()))
        caption += note
    return Panel("layer_share", f"Power by {axis}", caption, figure)


def _layer_bars(node: xr.Dataset) -> Panel:
    axis, (columns, note) = block_axis(node), _strongest_blocks(node)
    steps, values = drawing.frames(node["layer_share"][:, columns])
    names = drawing.categories(node[axis].to_numpy()[columns])
    figure = drawing.view_figure(axis, "share of power", range=[0, drawing.padded(values)[1]])
    figure.add_bar(x=names, name="all neurons", marker_color=style.BLUE)
    line = {"color": style.MUTED, "dash": "dot", "width": 1.5, "shape": "hvh"}
    figure.add_scatter(
        x=names, y=node["chance"].to_numpy()[columns], name="chance", mode="lines", line=line
    )
    figure.update_xaxes(type="category", automargin=True, nticks=16, autotickangles=[0, 45])
    caption = f"The power of all neurons together, by {axis}.{note}"
    return Panel(
        "layer_spectrum", "Layer spectrum", caption, figure, steps, [Track(0, "y", values)]
    )


def _strongest_blocks(node: xr.Dataset) -> tuple[list[int], str]:
    final = node["layer_share"].to_numpy()[-1]
    columns = np.sort(np.argsort(-final)[:_MOST_COLUMNS]).tolist()
    return columns, f" The strongest {_MOST_COLUMNS} are shown." * (len(final) > _MOST_COLUMNS)


def _neuron_spectra(node: xr.Dataset) -> Panel:
    axis, final = block_axis(node), node[["norm", "dominant", "live"]].isel(step=-1)
    count = min(drawing.MOST_ROWS, max(int(final["live"].sum()), 1))
    largest = np.argsort(-final["norm"].to_numpy(), kind="stable")[:count]
    rows = largest[np.argsort(final["dominant"].to_numpy()[largest], kind="stable")]
    columns, note = _strongest_blocks(node)
    figure = drawing.view_figure(axis, "neuron", type="category", showticklabels=False, ticks="")
    names = drawing.categories(node[axis].to_numpy()[columns])
    drawing.add_heatmap(figure, "share", 1, x=names, y=drawing.categories(rows))
    figure.update_xaxes(type="category", automargin=True, nticks=16, autotickangles=[0, 45])
    steps, values = drawing.frames(node["share"][:, rows, columns])
    caption = f"One row a neuron, sorted by the {axis} that it ends on."
    if count < node.sizes["neuron"]:
        caption += f" Shown: the {count} largest live neurons of {node.sizes['neuron']:,}."
    return Panel(
        "spectra", "Neuron spectra", caption + note, figure, steps, [Track(0, "z", values)]
    )


def _weights(node: xr.Dataset) -> Panel:
    samples = node["sample_weights"]
    steps, values = drawing.frames(samples)
    figure = drawing.view_figure("group element", "neuron", type="category")
    top = np.nanquantile(np.abs(values), 0.998)
    rows = drawing.categories(samples["sample_neuron"].to_numpy())
    drawing.add_heatmap(figure, "weight", top, signed=True, y=rows)
    caption = f"The weights of {len(rows)} large neurons, sorted by final {block_axis(node)}."
    if block_axis(node) == "frequency":
        caption += " A pure neuron is a wave."
    return Panel("weights", "Weights", caption, figure, steps, [Track(0, "z", values)])
