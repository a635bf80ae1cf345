"""Logged scalars, each with its own steps, and their union as one dataset."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

# A metric's steps, and its value at each.
Curve = tuple[NDArray[np.int64], NDArray[np.float64]]


def metrics_dataset(curves: Mapping[str, Curve]) -> xr.Dataset:
    """All curves over the union of their steps, with NaN where one was not logged."""
    steps = np.unique(np.concatenate([np.empty(0, np.int64), *(at for at, _ in curves.values())]))
    variables = {}
    for name, (at, values) in curves.items():
        column = np.full(len(steps), np.nan)
        column[np.searchsorted(steps, at)] = values
        variables[name] = ("step", column)
    return xr.Dataset(variables, coords={"step": steps})


def joined_curves(sources: Sequence[Mapping[str, Curve]]) -> dict[str, Curve]:
    """The curves of all sources. Where two have a value at one step, the later source wins."""
    curves = {}
    for name in dict.fromkeys(name for source in sources for name in source):
        parts = [source[name] for source in sources if name in source]
        steps, values = (np.concatenate(column)[::-1] for column in zip(*parts, strict=True))
        steps, latest = np.unique(steps, return_index=True)
        curves[name] = (steps, values[latest])
    return curves
