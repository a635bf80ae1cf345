"""A panel as the page's JavaScript gets it: a plotly figure, and one packed array a track."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from interp.plots.panel import Panel, Track

_MISSING = 255


def panel_payload(panel: Panel) -> dict[str, Any]:
    """Plain JSON values."""
    figure = json.loads(panel.figure.to_json())
    del figure["layout"]["template"]  # sent once for the page
    for track in panel.tracks:
        del figure["data"][track.trace][track.attribute]
    return {
        "key": panel.key,
        "figure": figure,
        "overSteps": panel.over_steps,
        "steps": list(panel.steps),
        "tracks": [_packed(track, figure["data"][track.trace]) for track in panel.tracks],
    }


def _packed(track: Track, trace: dict[str, Any]) -> dict[str, Any]:
    """Heatmaps take a byte a cell, in 255 levels over their whole range; the rest is float32."""
    values, levels = np.asarray(track.values, np.float64), None
    if trace["type"] == "heatmap":
        finite = np.isfinite(values)
        high = max(np.abs(values[finite]).max(initial=0), trace["zmax"])
        low = -high if trace["zmin"] < 0 else 0.0
        levels = {"low": low, "width": (high - low) / (_MISSING - 1)}
        data = np.where(finite, np.round((values - low) / levels["width"]), _MISSING).astype(
            np.uint8
        )
    else:
        data = values.astype("<f4")
    return {
        "trace": track.trace,
        "attribute": track.attribute,
        "shape": values.shape[1:],
        "levels": levels,
        "data": base64.b64encode(zlib.compress(data.tobytes(), 3)).decode(),
    }
