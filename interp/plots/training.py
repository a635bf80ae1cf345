"""The loss, the accuracy and the other logged metrics."""

from collections.abc import Iterator

import xarray as xr

from interp.names import unescape
from interp.plots import style
from interp.plots.drawing import add_curve, spans_decades, step_figure
from interp.plots.panel import Panel
from interp.results.nodes import Curve, dataset, metric

_MOST_OTHERS = 24
_SPLITS = {"train": {"color": style.TRAIN, "width": 1.2}, "test": {"color": style.TEST, "width": 2}}


def loss_panel(results: xr.DataTree) -> Panel | None:
    """The loss, which everything else is read against."""
    panel = _pair(results, "loss", "Loss", "Every curve below shares this axis.")
    checkpoints = dataset(results, "checkpoints")
    diverged = checkpoints["step"].to_numpy()[~checkpoints["finite"].to_numpy()]
    if panel and len(diverged):
        line = {"color": style.VERMILION, "dash": "dash", "width": 1.5}
        at = int(diverged[0])
        panel.figure.add_shape(type="line", yref="paper", y0=0, y1=1, x0=at, x1=at, line=line)
        panel.figure.add_scatter(
            x=[None], y=[None], mode="lines", line=line, name="weights diverge"
        )
    return panel


def panels(results: xr.DataTree) -> Iterator[Panel]:
    if accuracy := _pair(results, "accuracy", "Accuracy", "The share of right answers, as logged."):
        yield accuracy
    paired = {f"{split}_{kind}" for split in _SPLITS for kind in ("loss", "accuracy")}
    curves = {
        unescape(str(name)): curve
        for name, series in dataset(results, "metrics").data_vars.items()
        if name not in paired and len((curve := Curve.of(series)).steps)
    }
    more = f" The first {_MOST_OTHERS} of {len(curves)} are offered." * (len(curves) > _MOST_OTHERS)
    for name, curve in list(curves.items())[:_MOST_OTHERS]:
        figure = step_figure(
            results, "value", type="log" if spans_decades(curve.values) else "linear"
        )
        add_curve(figure, curve, name, style.series_line(0))
        yield Panel(f"metrics/{name}", name, f"As logged.{more}", figure, variant=name)


def _pair(results: xr.DataTree, kind: str, title: str, caption: str) -> Panel | None:
    curves = {split: found[1] for split in _SPLITS if (found := metric(results, f"{split}_{kind}"))}
    if not curves:
        return None
    logarithmic = kind == "loss" and spans_decades(*(curve.values for curve in curves.values()))
    figure = step_figure(results, kind, type="log" if logarithmic else "linear")
    if logarithmic:
        figure.update_yaxes(minorloglabels="none", nticks=5, tickformat="~g")
    for split, curve in curves.items():
        alone = {"width": 2, "color": style.MUTED} if list(curves) == ["train"] else {}
        add_curve(figure, curve, f"{split} {kind}", _SPLITS[split] | alone)
    return Panel(kind, title, caption, figure)
