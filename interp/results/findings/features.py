"""Whether features are learned: the `features` and `columns` passes, and the fixed-feature baselines."""

from collections.abc import Iterator

import xarray as xr

from interp.names import counted
from interp.results.baselines import baseline_title, baselines_in
from interp.results.findings.base import (
    Finding,
    between,
    joined,
    mechanism,
    number,
    percent,
    timing,
)
from interp.results.nodes import Curve, dataset, metric
from interp.results.statistics import exact_interval
from interp.results.transitions import largest_change

_LEAST_GAIN = 0.05
_UNMOVED = 0.95
_MOST_NAMED = 5
_CLEAR_USE, _SOME_COST, _LARGE_COST = 1.25, 0.01, 0.1


def findings(results: xr.DataTree) -> Iterator[Finding]:
    node = dataset(results, "features")
    curve = Curve.of(node["label_alignment"])
    if len(curve.steps) < 2:
        return
    chance, kept = node["shuffled_alignment"].to_numpy(), float(node["start_alignment"][-1])
    first, last = curve.values[[0, -1]]
    values = {"first": first, "last": last, "chance": chance[-1], "start_alignment": kept}
    figures = f"kernel alignment {first:.2f} -> {last:.2f}; {chance[-1]:.2f} with shuffled labels"
    if (last - chance[-1]) - (first - chance[0]) > _LEAST_GAIN:
        rise = largest_change(curve, +1)
        text = (
            f"The hidden layer learns features of the labels{between(results, rise)} ({figures})."
        )
        if node.attrs["examples"] != "held out":
            text = (
                f"The hidden layer comes to sort these examples by label{between(results, rise)} ({figures}). "
                "Memorising does that too: give a `train_mask` to measure on held-out ones."
            )
        events = mechanism("features align with the labels", rise)
        yield Finding("features", "features", text, values | timing(rise), events)
    elif kept > _UNMOVED:
        text = (
            f"The hidden layer stays close to the kernel that it began as (alignment {kept:.2f})."
        )
        yield Finding("features", "lazy", text, values)
    else:
        text = f"The hidden layer changes, but comes little closer to the labels ({figures})."
        yield Finding("features", "no_features", text, values)


def baseline_findings(results: xr.DataTree) -> Iterator[Finding]:
    for kind, spell in (("accuracy", percent), ("loss", number)):
        others, own = (
            baselines_in(dataset(results, "metrics"), kind),
            metric(results, f"test_{kind}"),
        )
        if others and own:
            final = float(own[1].values[-1])
            listed = joined(
                f"{spell(value)} for the {baseline_title(name)}" for name, value in others.items()
            )
            text = f"The last test {kind} is {spell(final)}, against {listed}."
            yield Finding(
                "metrics", "baselines", text, {"kind": kind, "network": final, "baselines": others}
            )
            return


def column_findings(results: xr.DataTree) -> Iterator[Finding]:
    node = dataset(results, "columns")
    whole, kept, majority = (
        float(node[key]) for key in ("accuracy", "winners_accuracy", "majority")
    )
    rows, winners = int(node["test_rows"]), int(node["winner"].sum())
    values = {"accuracy": whole, "kept_accuracy": kept, "winners": winners}
    if not exact_interval(round(whole * rows), rows)[0] > majority:
        text = (
            f"No columns are named: the test accuracy, {percent(whole)} of {counted(rows, 'row')}, is not "
            f"significantly over the commonest class's {percent(majority)}."
        )
        yield Finding("columns", "no_columns", text, values)
        return
    use, cost = (node[key].to_series() for key in ("winners_use", "shuffle_loss"))
    # Weight alone proves little: a column of noise keeps the share that it began with.
    clear = ((use > _CLEAR_USE / len(use)) & (cost > _SOME_COST)) | (cost > _LARGE_COST)
    named, width = (
        use[clear].sort_values(ascending=False, kind="stable")[:_MOST_NAMED],
        node.sizes["neuron"],
    )
    text = (
        f"The {winners:,} strongest of {counted(width, 'neuron')} keep the training accuracy, and alone "
        f"reach {percent(kept)} on the test rows, against {percent(whole)} with all."
        if winners < width
        else "No subset of the strongest neurons keeps the training accuracy."
    )
    if len(named):
        listed = joined(f"`{name}` ({share:.0%})" for name, share in named.items())
        text += (
            f" They read most from {listed}, where an even share is {percent(1 / len(use))}. "
            f"Shuffling `{cost.idxmax()}` costs the most: {100 * cost.max():.1f} points of test accuracy."
        )
    else:
        text += " No column stands out."
    yield Finding("columns", "columns", text, values | {"use": named.to_dict()})
