"""What panels about attention heads share."""

import numpy as np
import plotly.graph_objects as go
import xarray as xr

from interp.plots import drawing
from interp.results.nodes import each_head


def add_heads(figure: go.Figure, scores: xr.DataArray) -> None:
    """A line a head. Where there are many, those that end furthest from 0 are named."""
    names = [f"head {head}" for head, _ in each_head(scores)]
    values = scores.transpose("step", "layer", "head").to_numpy().reshape(-1, len(names))
    flat = xr.DataArray(values, {"step": scores["step"], "member": names}, ("step", "member"))
    many = len(names) > drawing.MOST_NAMED
    ranked = [names[at] for at in np.argsort(-np.abs(values[-1]), kind="stable")] if many else names
    drawing.add_members(figure, flat, ranked, "other heads")
