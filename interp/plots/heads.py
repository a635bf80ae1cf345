"""What panels about attention heads share."""

import plotly.graph_objects as go
import xarray as xr

from interp.plots import drawing, style
from interp.results.nodes import each_head

_MOST_NAMED = 6


def add_heads(figure: go.Figure, scores: xr.DataArray) -> None:
    """A line a head. Where there are many, those that end furthest from 0 are named."""
    heads = dict(each_head(scores))
    ranked = sorted(heads, key=lambda head: -abs(float(heads[head][-1].fillna(0))))
    named = list(heads) if len(heads) <= _MOST_NAMED else ranked[:_MOST_NAMED]
    if others := [heads[head] for head in ranked if head not in named][: drawing.MOST_ROWS]:
        crowd = xr.concat([s.reset_coords(drop=True) for s in others], "member").transpose()
        drawing.add_crowd(figure, crowd, "other heads", style.tint(style.MUTED, 0.25))
    for index, head in enumerate(named):
        drawing.add_curve(figure, heads[head], f"head {head}", style.series_line(index))
