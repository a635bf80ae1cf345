"""When a series changes from one level to another. Noise and drift within noise are no change.

The series is cut into swings that stand well clear of its noise. Each swing gets a monotone fit,
which averages noise without blurring a sharp edge, and is split where the fit lingers on a
plateau. A change's onset, midpoint and end are where the fit has gone 10%, 50% and 90% of the way.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter
from scipy.optimize import isotonic_regression
from scipy.signal import find_peaks

from interp.results.nodes import Curve

Floats = NDArray[np.float64]

_FEWEST_POINTS = 6
_NOISE_WIDTHS = 9.0  # autocorrelated noise spans up to about 7 of its standard deviations
_LEAST_SHARE = 0.08  # of the series' range
_LEVELS = 24
_LINGERING = 2.0  # how much slower a plateau is than the changes on both sides


class Change(NamedTuple):
    """A rise or a fall. The three steps are interpolated between those of the series."""

    onset: float
    midpoint: float
    end: float
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.after - self.before


def changes(curve: Curve, *, split: bool = True) -> list[Change]:
    """Every change, in order. Without `split`, those in one direction in a row count as one."""
    steps, values = curve
    if len(steps) < _FEWEST_POINTS or not np.ptp(values) > 1e-6 * np.abs(values).max():
        return []
    clock = np.log1p(steps) if is_log_spaced(steps) else steps.astype(np.float64)
    noise = _noise(values)
    smooth = _smoothed(values, noise)
    least = max(
        _NOISE_WIDTHS * _noise(smooth.values, smooth.window), _LEAST_SHARE * np.ptp(smooth.values)
    )
    found = []
    for start, stop in pairwise(_turning_points(smooth.values, least)):
        sign = np.sign(smooth.values[stop] - smooth.values[start])
        span = slice(start, stop + 1)
        fit = _monotone(sign * values[span], noise)
        cuts = _plateaus(clock[span], fit, least) if split else []
        for low, high in pairwise([fit[0], *cuts, fit[-1]]):
            if high > low:
                levels = low + (high - low) * np.array([0.1, 0.5, 0.9])
                onset, midpoint, end = _crossings(steps[span], fit, levels).tolist()
                gap = np.searchsorted(steps, onset, "right")
                if end <= steps[gap]:  # all within one interval, of which nothing more is known
                    onset, end = float(steps[gap - 1]), float(steps[gap])
                found.append(Change(onset, midpoint, end, float(sign * low), float(sign * high)))
    return found


def largest_change(curve: Curve, sign: int) -> Change | None:
    """The largest rise (`sign` 1) or fall (−1), taken whole across its plateaus."""
    matching = [change for change in changes(curve, split=False) if change.size * sign > 0]
    return max(matching, key=lambda change: abs(change.size), default=None)


def is_log_spaced(steps: NDArray[Any]) -> bool:
    """Whether the steps grow further apart as a logarithmic schedule's do."""
    if len(steps) < 4:
        return False
    return bool(np.median(steps) - steps[0] < 0.2 * (steps[-1] - steps[0]))


class _Smooth(NamedTuple):
    values: Floats
    window: int


def _bends(values: Floats, lag: int) -> Floats:
    """Second differences, scaled to the standard deviation of independent noise."""
    return np.asarray((values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag]) / np.sqrt(6))


def _noise(values: Floats, lag: int = 1) -> float:
    """A standard deviation that a trend or a few sharp edges do not inflate."""
    return 1.4826 * float(np.median(np.abs(_bends(values, lag))))


def _smoothed(values: Floats, noise: float) -> _Smooth:
    """A running median where noise is a visible part of the range, so a lone spike is no swing."""
    window = max(1, len(values) // 25)
    if noise < 0.002 * np.ptp(values):
        return _Smooth(values, 1)
    return _Smooth(median_filter(values, window | 1, mode="nearest"), window)


def _turning_points(values: Floats, least: float) -> list[int]:
    """The ends of the series and its extremes, between which it swings by `least` or more."""
    turns: list[int] = []
    low = high = direction = 0
    for index, value in enumerate(values):
        low = index if value < values[low] else low
        high = index if value > values[high] else high
        if direction <= 0 and value - values[low] >= least:
            turns.append(low if direction else 0)
            direction, high = 1, index
        elif direction >= 0 and values[high] - value >= least:
            turns.append(high if direction else 0)
            direction, low = -1, index
    return [*turns, len(values) - 1] if turns else []


def _monotone(values: Floats, noise: float) -> Floats:
    """The increasing fit. Its ends, which follow single noisy points, are set to their plateaus."""
    fit: Floats = isotonic_regression(values).x
    low, high = (np.median(fit[np.abs(fit - end) <= 3 * noise]) for end in (fit[0], fit[-1]))
    return fit.clip(low, high) if high > low else fit


def _plateaus(clock: Floats, fit: Floats, least: float) -> list[float]:
    """The levels at which the fit spends much longer than at some level on each side."""
    levels = np.linspace(fit[0], fit[-1], _LEVELS + 1)
    dwell = np.diff(_crossings(clock, fit, levels))
    peaks, _ = find_peaks(np.log(dwell + 1e-9), prominence=np.log(_LINGERING))
    cuts: list[float] = []
    for peak in sorted(peaks, key=lambda peak: -dwell[peak]):
        start, stop = _crossings(clock, fit, levels[peak : peak + 2])
        level = float(np.interp((start + stop) / 2, clock, fit))
        seen = np.count_nonzero((clock >= start) & (clock <= stop)) >= 3
        if seen and all(abs(level - other) >= least for other in (fit[0], fit[-1], *cuts)):
            cuts.append(level)
    return sorted(cuts)


def _crossings(clock: NDArray[Any], fit: Floats, levels: Floats) -> Floats:
    """When an increasing fit first reaches each level."""
    after = np.searchsorted(fit, levels).clip(1, len(fit) - 1)
    rise = fit[after] - fit[after - 1]
    part = np.divide(levels - fit[after - 1], rise, out=np.zeros(len(levels)), where=rise > 0)
    return np.asarray(clock[after - 1] + part.clip(0, 1) * (clock[after] - clock[after - 1]))
