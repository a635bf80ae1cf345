"""What the logged metrics and the checkpoints themselves show."""

from collections.abc import Iterator

import xarray as xr

from interp.names import counted, unescape
from interp.results.findings.base import Finding, at_step, between, joined, timing
from interp.results.nodes import dataset, metric
from interp.results.provenance import provenance
from interp.results.transitions import Change, changes

_MOST_DROPS = 4


def loss_drops(results: xr.DataTree) -> tuple[str, list[Change]]:
    """The name of the loss that best shows learning, and its falls."""
    losses = [str(name) for name in results["metrics"].data_vars if "loss" in str(name).lower()]
    found = metric(results, "test_loss", "val_loss", "eval_loss", "train_loss", "loss", *losses)
    if found is None:
        return "loss", []
    name, (steps, values) = found[0], found[1]
    # A fall that only undoes a spike is no learning: it must reach well below all that came before.
    drops = [
        change
        for change in changes(found[1])
        if change.size < 0 and values[steps <= change.onset].min() - change.after > -change.size / 4
    ]
    return _spoken(name), drops


def _spoken(name: str) -> str:
    return (
        name.replace("_", " ")
        if name in ("train_loss", "test_loss", "loss")
        else f"`{unescape(name)}`"
    )


def findings(results: xr.DataTree) -> Iterator[Finding]:
    name, drops = loss_drops(results)
    if 0 < len(drops) <= _MOST_DROPS:
        falls = (
            f"from {drop.before:.3g} to {drop.after:.3g}{between(results, drop)}" for drop in drops
        )
        values = [timing(drop) | {"before": drop.before, "after": drop.after} for drop in drops]
        yield Finding("metrics", "loss", f"The {name} falls {joined(falls)}.", {"drops": values})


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
