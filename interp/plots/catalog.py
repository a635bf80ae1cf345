"""Which panels each node of the results gets."""

from collections.abc import Callable, Iterable
from functools import partial

import plotly.graph_objects as go
import xarray as xr

from interp.plots import (
    circuits,
    gaps,
    generic,
    induction,
    lottery,
    margin,
    positions,
    progress,
    rewind,
    scaling,
    spectra,
    strategies,
    sweep,
    training,
    weights,
)
from interp.plots.panel import Panel, Section
from interp.results.provenance import provenance

_SECTIONS: dict[str, tuple[str, Callable[[xr.DataTree], Iterable[Panel]]]] = {
    "dft": ("Fourier spectra", partial(spectra.panels, name="dft")),
    "irreps": ("Irrep spectra", partial(spectra.panels, name="irreps")),
    "progress": ("Progress measures", progress.panels),
    "activations": ("Hidden activations", progress.activation_panels),
    "margin": ("Margin", margin.panels),
    "lottery": ("Lottery tickets", lottery.panels),
    "gaps": ("Fourier gaps", gaps.panels),
    "strategies": ("Strategies", strategies.panels),
    "induction": ("Attention heads", induction.panels),
    "circuits": ("Circuits", circuits.panels),
    "positions": ("Positions", positions.panels),
    "weights": ("Weights", weights.panels),
    "evaluation": ("On your data", training.evaluation_panels),
    "metrics": ("Logged metrics", training.panels),
}
# Results without checkpoints, by kind: each section's node, title and panels.
_STUDIES = {
    "sweep": {
        "frontier": ("sweep", "Who succeeds", sweep.frontier_panels),
        "times": ("sweep", "Convergence times", sweep.time_panels),
        "scaling": ("scaling", "Scaling", scaling.panels),
    },
    "rewind": {"rewind": ("rewind", "Rewinding against two controls", rewind.panels)},
}


def sections(results: xr.DataTree) -> list[Section]:
    """Every panel but the loss, by section. Users' own passes come first."""
    if studied := _STUDIES.get(provenance(results).kind):
        found = [
            Section(key, title, list(panels(results)))
            for key, (node, title, panels) in studied.items()
            if node in results.children
        ]
        return [section for section in found if section.panels]
    own = {
        name: (name, partial(generic.panels, name=name))
        for name in results.children
        if name not in (*_SECTIONS, "checkpoints")
    }
    lone = results["checkpoints"].sizes["step"] == 1
    found = []
    for name, (title, panels) in (own | _SECTIONS).items():
        if name in results.children:
            # One checkpoint makes no curve, and its views say all that there is to say.
            curves_too = not lone or name == "metrics" or name in own
            found.append(
                Section(name, title, [p for p in panels(results) if curves_too or not p.over_steps])
            )
    return [section for section in found if section.panels]


def figures(results: xr.DataTree, step: int | None = None) -> dict[str, go.Figure]:
    """Every figure of the report, by name. Views of one checkpoint show `step`, or the last."""
    unit = provenance(results).unit
    panels = [
        training.loss_panel(results),
        *(p for section in sections(results) for p in section.panels),
    ]
    return {panel.key: panel.standalone(unit, step) for panel in panels if panel}
