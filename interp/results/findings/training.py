"""What the logged metrics and the checkpoints themselves show."""

import re
from collections.abc import Iterator

import xarray as xr

from interp.names import counted, unescape
from interp.results.baselines import without_baselines
from interp.results.findings.base import Event, Finding, at_step, between, joined, number, timing
from interp.results.findings.features import baseline_findings
from interp.results.findings.generalising import generalising
from interp.results.findings.leads import drop_name
from interp.results.nodes import CONTROL, Curve, dataset, metric
from interp.results.provenance import provenance
from interp.results.transitions import Change, changes, plateaus

_MOST_DROPS = 4
_LEAST_DROP = 0.02  # of the loss
_MOST_TIMED, _MOST_STATED, _MOST_SCANNED = 6, 2, 200
_STANDARD = ("train_loss", "test_loss", "train_accuracy", "test_accuracy", CONTROL)
_BOOKKEEPING = re.compile(
    r"(^|[^a-z])(lr|learning.?rate|epochs?|steps?|time|seconds?|runtime|tokens|flos|memory)($|[^a-z])"
)


def main_loss(results: xr.DataTree) -> tuple[str, Curve] | None:
    """The loss that best shows learning: a logged one, or else that on the user's data."""
    own = without_baselines(dataset(results, "metrics")).data_vars
    losses = [str(name) for name in own if "loss" in str(name).lower()]
    found = metric(results, "test_loss", "val_loss", "eval_loss", "train_loss", "loss", *losses)
    if found is None and "evaluation" in results.children:
        measured = dataset(results, "evaluation")
        name = next(each for each in ("test_cross_entropy", "cross_entropy") if each in measured)
        return name, Curve.of(measured[name])
    return found


def loss_drops(curve: Curve, *, split: bool = True) -> list[Change]:
    """The falls of a loss. Where there are too many to name, those in a row count as one."""
    steps, values = curve
    # A fall that only undoes a spike is no learning: it must reach well below all that came before.
    drops = [
        change
        for change in changes(curve, split=split)
        if -change.size > _LEAST_DROP * abs(change.before)
        and values[steps <= change.onset].min() - change.after > -change.size / 4
    ]
    if len(drops) <= _MOST_DROPS:
        return drops
    return loss_drops(curve, split=False) if split else []


def findings(results: xr.DataTree) -> Iterator[Finding]:
    name, curve = main_loss(results) or ("", None)
    if curve and (drops := loss_drops(curve)):
        spoken = name.replace("_", " ") if name in (*_STANDARD, "loss") else f"`{unescape(name)}`"
        falls = (
            f"from about {number(drop.before)} to {number(drop.after)} (mostly{between(results, drop)})"
            for drop in drops
        )
        values = {
            "drops": [
                timing(drop) | {"before": drop.before, "after": drop.after} for drop in drops
            ],
            "plateaus": [plateau._asdict() for plateau in plateaus(curve)],
        }
        events = [Event(drop_name(at, len(drops)), "loss", drop) for at, drop in enumerate(drops)]
        yield Finding("metrics", "loss", f"The {spoken} falls {joined(falls)}.", values, events)
    yield from generalising(results)
    yield from baseline_findings(results)
    yield from _other_metrics(results, name)


def _other_metrics(results: xr.DataTree, loss: str) -> Iterator[Finding]:
    """The metrics that change once and for good, with no claim about what they mean."""
    metrics, moving = dataset(results, "metrics"), {}
    names = [str(name) for name in metrics.data_vars if name not in (*_STANDARD, loss)]
    for name in [name for name in names if not _BOOKKEEPING.search(name.lower())][:_MOST_SCANNED]:
        if len(found := changes(Curve.of(metrics[name]), split=False)) == 1:
            moving[unescape(name)] = found[0]

    def precedence(name: str) -> tuple[bool, float]:
        change = moving[name]
        return "acc" not in name.lower(), -abs(change.size) / max(
            abs(change.before), abs(change.after)
        )

    chosen = {name: moving[name] for name in sorted(moving, key=precedence)[:_MOST_TIMED]}
    parts = [
        f"`{name}` {'rises' if change.size > 0 else 'falls'} from {number(change.before)} to "
        f"{number(change.after)}{between(results, change)}"
        for name, change in list(chosen.items())[:_MOST_STATED]
    ]
    if chosen:
        values = {name: timing(change) for name, change in chosen.items()}
        events = [Event(name, "metric", change) for name, change in chosen.items()]
        yield Finding("metrics", "logged", f"In the log, {', and '.join(parts)}.", values, events)


def warnings(results: xr.DataTree) -> list[str]:
    checkpoints = dataset(results, "checkpoints")
    diverged = checkpoints["step"].to_numpy()[~checkpoints["finite"].to_numpy()]
    texts = [fault["text"] for fault in provenance(results).faults]
    if len(diverged):
        texts.append(
            f"The weights diverge to NaN or infinity at {at_step(results, diverged[0])}; "
            f"the analysis leaves out {counted(len(diverged), 'checkpoint')}."
        )
    return texts
