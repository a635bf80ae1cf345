"""Which panels each node of the results gets."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import plotly.graph_objects as go
import xarray as xr

from interp.plots import drawing, generic
from interp.plots.panel import Panel, Section
from interp.plots.sections import (
    circuits,
    comparison,
    features,
    gaps,
    induction,
    lottery,
    margin,
    positions,
    progress,
    relevance,
    rewind,
    scaling,
    scores,
    spectra,
    spikes,
    strategies,
    sweep,
    timeline,
    training,
    weights,
)
from interp.results.provenance import provenance


class _Source(NamedTuple):
    """A section's title and panels, and the node that it needs if that is not its own name."""

    title: str
    panels: Callable[[xr.DataTree], Iterable[Panel]]
    node: str | None = None


_SECTIONS = {
    "timeline": _Source("Timeline", timeline.panels, "metrics"),
    "dft": _Source("Fourier spectra", partial(spectra.panels, name="dft")),
    "irreps": _Source("Irrep spectra", partial(spectra.panels, name="irreps")),
    "progress": _Source("Progress measures", progress.panels),
    "activations": _Source("Hidden activations", progress.activation_panels),
    "margin": _Source("Margin", margin.panels),
    "lottery": _Source("Lottery tickets", lottery.panels),
    "gaps": _Source("Fourier gaps", gaps.panels),
    "strategies": _Source("Strategies", strategies.panels),
    "induction": _Source("Attention heads", induction.panels),
    "circuits": _Source("Circuits", circuits.panels),
    "positions": _Source("Positions", positions.panels),
    "relevance": _Source("Sparse attention", relevance.panels),
    "columns": _Source("Columns", features.column_panels),
    "features": _Source("Features", features.panels),
    "spikes": _Source("Spikes", spikes.panels),
    "weights": _Source("Weights", weights.panels),
    "evaluation": _Source("On your data", training.evaluation_panels),
    "metrics": _Source("Logged metrics", training.panels),
    "scores": _Source("Final scores", scores.panels),
    "frontier": _Source("Who succeeds", sweep.frontier_panels, "sweep"),
    "times": _Source("Convergence times", sweep.time_panels, "sweep"),
    "scaling": _Source("Scaling", scaling.panels),
    "rewind": _Source("Rewinding against two controls", rewind.panels),
    "events": _Source("Timelines", comparison.event_panels, "runs"),
    "curves": _Source("Curves", comparison.panels),
}


def loss_panel(results: xr.DataTree) -> Panel | None:
    """The curve that all others are read against."""
    if "runs" in results.children:
        return comparison.loss_panel(results)
    return training.loss_panel(results) if "metrics" in results.children else None


def sections(results: xr.DataTree, only: Iterable[str] | None = None) -> Iterator[Section]:
    """Every panel but the loss, by section. Users' own passes come right after the timeline."""
    known = {source.node or key for key, source in _SECTIONS.items()} | {"checkpoints"}
    own = {
        name: _Source(name, partial(generic.panels, name=name))
        for name in results.children
        if name not in known
    }
    lone = "checkpoints" in results.children and results["checkpoints"].sizes["step"] == 1
    for key, (title, panels, node) in (
        {"timeline": _SECTIONS["timeline"]} | own | _SECTIONS
    ).items():
        if (node or key) in results.children and (only is None or key in only):
            # One checkpoint makes no curve, and its views say all that there is to say.
            curves_too = not lone or (node or key) == "metrics" or key in own
            if shown := [each for each in panels(results) if curves_too or not each.over_steps]:
                yield Section(key, title, shown)


def whole_panels(
    results: xr.DataTree, step: int | None, only: Iterable[str] | None = None
) -> list[Panel]:
    """Panels for use outside the page: curves keep every point, and views have `step` itself."""
    provenance(results)
    with drawing.unthinned(step):
        loss = loss_panel(results) if only is None or "loss" in only else None
        rest = [panel for section in sections(results, only) for panel in section.panels]
    return [loss, *rest] if loss else rest


def figures(results: xr.DataTree, step: int | None = None) -> dict[str, go.Figure]:
    """Every figure of the report, by name. Views of one checkpoint show `step`, or the last."""
    unit = provenance(results).unit
    return {panel.key: panel.standalone(unit, step) for panel in whole_panels(results, step)}
