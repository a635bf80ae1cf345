"""What follows from a sweep's runs: the samples needed, the scaling fits, and who grokked."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from interp.results.statistics import (
    Floats,
    censored_median,
    median_interval,
    percentile_interval,
    resamples,
    times_of,
    with_success_rate,
)

GROKKING_DELAY = 3
"""A run groks if it succeeds this many times later than it fits its training set, or more."""
BATCHES, WIDTH = "train.batch_seed", "model.width"
_SAMPLE_AXES = ("task.train_size", "task.train_fraction")
_FEWEST_LEVELS = 3
_FEWEST_SEEDS = 5  # below this, resampling gives intervals that are far too narrow


def summarized(table: xr.Dataset) -> dict[str, dict[str, xr.Dataset]]:
    """The nodes of a sweep's results."""
    table = with_success_rate(table)
    if table["fitted_at"].notnull().any():
        delayed = table["converged_at"] >= GROKKING_DELAY * table["fitted_at"].where(
            lambda t: t > 0
        )
        table["grokked"] = delayed.where(table["success"].notnull())
    if samples := sample_axis(table):
        table = table.merge(_samples_needed(table, samples), compat="override")
    fits = {
        axis: _power_law(table, axis)
        for axis in grid_axes(table)
        if axis not in (BATCHES, samples) and len(positive_levels(table, axis)) >= _FEWEST_LEVELS
    }
    return {"sweep": {"": table}, "scaling": fits}


def grid_axes(table: xr.Dataset | xr.DataArray) -> list[str]:
    """The keys that were swept."""
    first = table["success"] if isinstance(table, xr.Dataset) else table
    return [str(axis) for axis in first.dims if axis not in ("seed", "point")]


def sample_axis(table: xr.Dataset) -> str | None:
    """The axis that sets the amount of training data, if it has two or more finite amounts."""
    present = (axis for axis in _SAMPLE_AXES if axis in table.dims)
    return next((axis for axis in present if len(positive_levels(table, axis)) > 1), None)


def positive_levels(table: xr.Dataset, axis: str) -> list[Any]:
    """The levels that have a place on a logarithmic axis."""
    levels = table[axis].to_numpy()
    return levels[levels > 0].tolist() if levels.dtype.kind in "iuf" else []


def level_name(axis: str, level: Any) -> str:
    """A level in a sentence or on an axis."""
    level = level.item() if isinstance(level, np.generic | xr.DataArray) else level
    if level == 0 and axis in ("task.train_size", "model.sparsity"):
        return "online" if axis == "task.train_size" else "0 (dense)"
    return (
        f"{level:,}"
        if isinstance(level, int)
        else f"{level:g}"
        if isinstance(level, float)
        else level
    )


def cell_name(point: Mapping[str, Any]) -> str:
    """`model.width = 100, task.bits = 50`."""
    return ", ".join(f"{axis} = {level_name(axis, level)}" for axis, level in point.items())


def points(table: xr.Dataset | xr.DataArray, axes: list[str]) -> Iterator[dict[str, Any]]:
    """Every combination of the levels of `axes`, for `.sel`."""
    for index in np.ndindex(*(table.sizes[axis] for axis in axes)):
        yield {axis: table[axis].item(at) for axis, at in zip(axes, index, strict=True)}


def _samples_needed(table: xr.Dataset, axis: str) -> xr.Dataset:
    """Where the success rate first reaches a half, interpolated in the logarithm of the size."""
    sizes = np.array(positive_levels(table, axis), float)
    success = table["success"].sel({axis: sizes}).transpose(..., axis, "seed")

    def needed(outcomes: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            rate = np.nansum(outcomes, -1) / np.sum(~np.isnan(outcomes), -1)
            first = (rate >= 0.5).argmax(-1)
            before = np.maximum(first - 1, 0)
            low, high = (
                np.take_along_axis(rate, at[..., None], -1)[..., 0] for at in (before, first)
            )
            part = np.nan_to_num((0.5 - low) / (high - low), nan=1, posinf=1, neginf=1)
        crossing = sizes[before] * (sizes[first] / sizes[before]) ** part
        return np.where(
            (rate >= 0.5).any(-1), crossing, np.where(np.isnan(rate).all(-1), np.nan, np.inf)
        )

    found = _with_interval("samples_needed", needed, success, 2)
    # Below the smallest size that was tried, nothing is known.
    low = found["samples_needed_low"]
    return found.assign(samples_needed_low=low.where(low > sizes[0], 0))


def _power_law(table: xr.Dataset, axis: str) -> xr.Dataset:
    """median steps ≈ coefficient · level^exponent, by least squares on the medians that are known."""
    levels = np.array(positive_levels(table, axis), float)
    times = times_of(table).sel({axis: levels}).transpose(..., axis, "seed")
    medians = censored_median(times.to_numpy())
    used = np.isfinite(medians) & (medians > 0)
    used &= used.sum(-1, keepdims=True) >= _FEWEST_LEVELS

    def mean(values: Floats) -> Floats:
        return np.asarray(np.where(used, values, 0).sum(-1) / used.sum(-1))

    with np.errstate(invalid="ignore", divide="ignore"):
        centred = np.log(levels) - mean(np.log(levels))[..., None]

        def exponent(each: Floats) -> Floats:
            # A resample whose median is censored makes the slope infinite, and the interval open.
            return mean(centred * np.log(censored_median(each))) / mean(centred**2)

        fit = _with_interval("exponent", exponent, times, 2)
        intercept = mean(np.log(medians)) - fit["exponent"].to_numpy() * mean(np.log(levels))
        line = np.exp(intercept[..., None] + fit["exponent"].to_numpy()[..., None] * np.log(levels))
    low, high = median_interval(times.to_numpy())
    dims = fit["exponent"].dims
    fit["misses"] = (dims, (used & ((line < low) | (line > high))).any(-1))
    return fit.assign(
        coefficient=(dims, np.exp(intercept)), fitted=((*dims, axis), used)
    ).assign_coords({axis: times[axis]})


def _with_interval(
    name: str, estimate: Callable[[Floats], Floats], runs: xr.DataArray, reduced: int
) -> xr.Dataset:
    """An estimate that takes away the last `reduced` axes, the seeds among them, and its interval."""
    values, dims = runs.to_numpy(), runs.dims[:-reduced]
    low, high = percentile_interval(
        np.stack([estimate(values[..., drawn]) for drawn in resamples(values.shape[-1])])
    )
    if values.shape[-1] < _FEWEST_SEEDS:
        low, high = np.full_like(low, -np.inf), np.full_like(high, np.inf)
    parts = {name: estimate(values), f"{name}_low": low, f"{name}_high": high}
    return xr.Dataset(
        {key: (dims, part) for key, part in parts.items()}, {d: runs[d] for d in dims}
    )
