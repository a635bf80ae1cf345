"""What is kept of a run that records no checkpoints, and many of those as a labelled dataset."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from interp.recipes.schema import Recipe
from interp.training.ensemble import Goal, Record

_POINTS = 48


class Outcome(NamedTuple):
    """Plain values, as they are stored in JSON."""

    converged_at: int | None
    fitted_at: int | None
    """When a fixed training set's metric reached the same target."""
    budget: int
    spacing: int
    """The steps between tests, within which a time is not known."""
    diverged: bool
    steps: list[int]
    """Some of the tested steps, with the first and the last."""
    curves: dict[str, list[float]]
    baselines: dict[str, float]

    @classmethod
    def of(
        cls,
        record: Record,
        goal: Goal,
        recipe: Recipe,
        baselines: Mapping[str, float] | None = None,
    ) -> "Outcome":
        count = len(record.steps)
        even = np.linspace(0, count - 1, _POINTS // 2)
        early = np.geomspace(1, count, _POINTS // 2) - 1
        picks = range(count) if count <= _POINTS else np.unique(np.r_[even, early].round())
        on_train = goal._replace(metric=goal.metric.replace("test_", "train_"))
        return cls(
            record.reached(goal),
            record.reached(on_train),
            recipe.train.steps,
            recipe.record.test_every,
            record.diverged,
            [record.steps[int(pick)] for pick in picks],
            {name: [each[int(pick)] for pick in picks] for name, each in record.metrics.items()},
            dict(baselines or {}),
        )


def outcome_table(
    outcomes: Mapping[tuple[int, ...], Outcome], axes: Mapping[str, Sequence[Any]], goal: Goal
) -> xr.Dataset:
    """Outcomes by their index along `axes`. Everything is NaN where there is none."""
    dims, shape = list(axes), [len(levels) for levels in axes.values()]
    scalars = [
        "success",
        "converged_at",
        "fitted_at",
        "last_step",
        "budget",
        "test_every",
        "diverged",
    ]
    metrics = list(dict.fromkeys([goal.metric, *(n for o in outcomes.values() for n in o.curves)]))
    others = dict.fromkeys(name for outcome in outcomes.values() for name in outcome.baselines)
    table = {name: np.full(shape, np.nan) for name in (*scalars, *metrics, *others)}
    points = max((len(outcome.steps) for outcome in outcomes.values()), default=1)
    kind = goal.metric.partition("_")[2]
    drawn = [name for name in metrics if name.endswith(kind)]
    curves = {name: np.full([*shape, points], np.nan, np.float32) for name in drawn}
    steps = np.full([*shape, points], np.nan)
    for index, outcome in outcomes.items():
        converged, fitted, budget, spacing, diverged, tested, _, baselines = outcome
        success = None if math.isnan(goal.target) else converged is not None
        values = (success, converged, fitted, tested[-1], budget, spacing, diverged)
        for name, value in (*zip(scalars, values, strict=True), *baselines.items()):
            table[name][index] = math.nan if value is None else value
        steps[index][: len(tested)] = tested
        for name, curve in outcome.curves.items():
            table[name][index] = curve[-1]
            if name in curves:
                curves[name][index][: len(curve)] = curve
    return xr.Dataset(
        {name: (dims, values) for name, values in table.items()}
        | {f"curve_{name}": ([*dims, "point"], c) for name, c in {"step": steps, **curves}.items()},
        {name: _coordinate(levels) for name, levels in axes.items()},
        {"metric": goal.metric, "target": goal.target},
    )


def _coordinate(levels: Sequence[Any]) -> list[Any]:
    """Numbers stay numbers, and anything else is spelled as `--set` takes it."""
    if all(type(level) in (int, float) for level in levels):
        return list(levels)
    return [str(level).lower() if isinstance(level, bool) else str(level) for level in levels]
