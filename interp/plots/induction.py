"""Panels of the `induction` pass."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from interp.plots import drawing
from interp.plots.heads import add_heads
from interp.plots.panel import Panel, Track
from interp.results.nodes import dataset

_SCORES = {
    "induction": ("Induction", "the tokens that followed earlier copies of the current one"),
    "previous_token": ("Previous-token", "the token just before the current one"),
    "duplicate_token": ("Duplicate-token", "earlier copies of the current token"),
}


def panels(results: xr.DataTree) -> Iterator[Panel]:
    node = dataset(results, "induction")
    for key, (title, targets) in _SCORES.items():
        figure = drawing.step_figure(results, "score", range=[0, 1.04])
        add_heads(figure, node[key])
        drawing.add_level(figure, float(node[f"{key}_chance"]), "chance")
        caption = f"Attention on {targets}. Heads are named layer.head."
        yield Panel(f"induction/{key}", f"{title} score", caption, figure)
    for head in node["sample_head"].to_numpy():
        yield _attention(node, str(head))


def _attention(node: xr.Dataset, head: str) -> Panel:
    steps, values = drawing.frames(node["sample_attention"].sel(sample_head=head))
    tokens = node["sample_tokens"].to_numpy()
    figure = drawing.view_figure("key", "query", autorange="reversed")
    # The first few queries have so few keys that they would set the scale.
    top = float(np.nanmax(values[:, len(tokens) // 4 :]))
    drawing.add_heatmap(figure, "attention", min(1.0, top))
    caption = "On one fixed sequence; each row sums to 1."
    if tokens.max() < 10:
        caption += f" Its tokens are {''.join(map(str, tokens))}."
    title = f"Attention of head {head}"
    return Panel(
        f"induction/attention/{head}", title, caption, figure, steps, [Track(0, "z", values)]
    )
