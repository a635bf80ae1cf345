"""Fewer points for drawing. Measurements themselves are never thinned."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interp.results.nodes import Curve

FRAMES = 256
_BUCKETS = 400


def frame_steps(steps: Sequence[int], most: int = FRAMES) -> list[int]:
    """The steps that per-checkpoint views show: all, or `most` of them with the first and last."""
    picks = np.linspace(0, len(steps) - 1, min(most, len(steps))).round().astype(int)
    return [int(steps[pick]) for pick in picks]


def extremes(values: NDArray[Any], most: int = FRAMES) -> NDArray[np.int64]:
    """For each column of `[step, member]`, about `most` rows: the ends, and each stretch's extremes."""
    count, members = values.shape
    if count <= most:
        return np.broadcast_to(np.arange(count)[:, None], values.shape)
    rows = [np.zeros(members, np.int64), np.full(members, count - 1)]
    for start, stop in pairwise(np.linspace(0, count, most // 2).round().astype(int)):
        stretch = values[start:stop]
        rows.append(start + np.nan_to_num(stretch, nan=np.inf).argmin(0))
        rows.append(start + np.nan_to_num(stretch, nan=-np.inf).argmax(0))
    return np.sort(rows, 0)


def envelope(curve: Curve) -> Curve:
    """The lowest and highest point of each stretch, so that no spike is lost on either axis scale."""
    steps, values = curve
    if len(steps) <= 4 * _BUCKETS:
        return curve
    even = np.linspace(steps[0], steps[-1], _BUCKETS)
    logarithmic = np.geomspace(max(steps[0], 1), max(steps[-1], 1), _BUCKETS)
    edges = np.unique(
        np.searchsorted(steps, np.concatenate([even, logarithmic])).clip(max=len(steps) - 1)
    )
    kept = {0, len(steps) - 1}
    for start, stop in zip(edges, [*edges[1:], len(steps)], strict=True):
        kept |= {start + values[start:stop].argmin(), start + values[start:stop].argmax()}
    order = sorted(kept)
    return Curve(steps[order], values[order])
