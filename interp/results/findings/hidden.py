"""Progress on a parity that the error does not show: movement, and the Fourier gap."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from interp.names import counted
from interp.results.findings.base import Event, Finding, at_step, mechanism, p_value
from interp.results.nodes import CONTROL, Curve, labelled, metric
from interp.results.statistics import LEVEL, ranking
from interp.results.transitions import largest_change

_CHANCE_BAND = 0.55
_CLEARLY = 2.0


def plateau_end(results: xr.DataTree, steps: xr.DataArray) -> int | None:
    """The last of `steps` before the test accuracy leaves chance for good, in a run that learns."""
    if not (found := metric(results, "test_accuracy")):
        return None
    tested, accuracy = found[1]
    accuracy = accuracy / (100 if accuracy.max() > 1 else 1)
    if accuracy[-1] < 0.9:
        return None
    # Up to the first time that it is clearly above chance, so that a later collapse does not count.
    flat = tested[(accuracy <= _CHANCE_BAND) & (tested < tested[(accuracy >= 0.75).argmax()])]
    before = steps.to_numpy()[steps.to_numpy() <= flat[-1]] if len(flat) else []
    return int(before[-1]) if len(before) > 2 else None


def movement_findings(results: xr.DataTree, path: str, node: xr.Dataset) -> Iterator[Finding]:
    control = metric(results, CONTROL)
    usable = node["step"][np.isin(node["step"], control[1].steps)] if control else node["step"]
    if node.attrs["first_step"] != 0 or (end := plateau_end(results, usable)) is None:
        return
    then = node.sel(step=end)
    lead = f"At {at_step(results, end)}, with the test error still at 45% or more,"
    if control and node.attrs["formula"] == "W_in":
        moved, other = float(then["movement"]), float(control[1].values[control[1].steps == end][0])
        if not other > 0:
            return
        verdict = (
            "That is hidden progress."
            if moved > _CLEARLY * other
            else "That is no clear sign of progress."
        )
        text = (
            f"{lead} the weights have moved by {moved:.2g}, {moved / other:.1f} times as far as on "
            f"random labels ({other:.2g}). {verdict}"
        )
        values = {"step": end, "movement": moved, "control": other, "ratio": moved / other}
        beyond = node["movement"].sel(step=usable) / np.interp(usable, *control[1])
        yield Finding(
            path,
            "hidden_progress",
            text,
            values,
            _onset(beyond) if moved > _CLEARLY * other else [],
        )
    elif "support_movement" in node:
        inside, outside = float(then["support_movement"]), float(then["other_movement"])
        if inside > _CLEARLY * outside > 0:
            text = (
                f"{lead} a weight on the support has already moved by {inside:.2g}, against at most "
                f"{outside:.2g} for any other."
            )
            yield Finding(
                path,
                "hidden_progress",
                text,
                {"step": end, "movement": inside, "others": outside},
                _onset(node["support_movement"] / node["other_movement"]),
            )


def _onset(times_control: xr.DataArray) -> list[Event]:
    """The drift feeds on itself, so it is timed by the logarithm of its ratio to the control."""
    steps, ratio = Curve.of(times_control.where(times_control > 0))
    rise = largest_change(Curve(steps, np.log(ratio)), +1)
    return mechanism("hidden progress", rise, stated=True, drop=0)


def gap_findings(results: xr.DataTree) -> Iterator[Finding]:
    lottery = labelled(results, "lottery") if "lottery" in results.children else {}
    for label, node in labelled(results, "gaps").items():
        path = f"gaps/{label}"
        if (end := plateau_end(results, node["step"])) is not None:
            first, then = node.isel(step=0), node.sel(step=end)
            before, after = float(first["gap"].mean()), float(then["gap"].mean())
            if after - before > 4 * float(
                max(first["error"].max(), then["error"].max())
            ) and after > _CLEARLY * max(before, 0):
                text = (
                    f"Training amplifies the Fourier gap before the error moves: over the largest "
                    f"{counted(node.sizes['followed'], 'neuron')}, its mean goes from {before:.2g} to "
                    f"{after:.2g} by {at_step(results, end)}."
                )
                yield Finding(path, "gap", text, {"first": before, "last": after, "step": end})
        winner = lottery[label]["winner"].to_numpy() if label in lottery else np.array([False])
        if "initial_gap" in node and winner.any() and not winner.all():
            auc, p = ranking(node["initial_gap"].to_numpy(), winner)
            verdict = "predicts" if p < LEVEL else "does not significantly predict"
            text = (
                f"The Fourier gap at {at_step(results, 0)} {verdict} the winners (AUC {auc:.2f}; "
                f"chance 0.5; {p_value(p, floor=1e-4)} against random sets of neurons)."
            )
            yield Finding(path, "initial_gap", text, {"auc": auc, "p_value": p})
