"""Sentences built from the numbers, and absent when the numbers do not support them."""

from collections.abc import Callable, Iterable
from functools import partial

import xarray as xr

from interp.results.findings import (
    circuits,
    comparison,
    features,
    hidden,
    induction,
    lottery,
    margin,
    positions,
    progress,
    relevance,
    rewind,
    scores,
    spectra,
    spikes,
    strategies,
    sweep,
    training,
    weights,
)
from interp.results.findings.base import Finding
from interp.results.findings.leads import Entry, entries, with_leads

__all__ = ["Finding", "findings", "timeline", "warnings"]

_WRITERS: dict[str, Callable[[xr.DataTree], Iterable[Finding]]] = {
    "metrics": training.findings,
    "evaluation": weights.evaluation_findings,
    "dft": partial(spectra.findings, name="dft"),
    "irreps": partial(spectra.findings, name="irreps"),
    "activations": progress.activation_findings,
    "progress": progress.findings,
    "margin": margin.findings,
    "lottery": lottery.findings,
    "gaps": hidden.gap_findings,
    "strategies": strategies.findings,
    "induction": induction.findings,
    "circuits": circuits.findings,
    "positions": positions.findings,
    "relevance": relevance.findings,
    "features": features.findings,
    "columns": features.column_findings,
    "spikes": spikes.findings,
    "weights": weights.findings,
    "sweep": sweep.findings,
    "scores": scores.findings,
    "rewind": rewind.findings,
    "runs": comparison.findings,
}
_WARNERS = {"checkpoints": training.warnings, "sweep": sweep.warnings, "runs": comparison.warnings}


def warnings(results: xr.DataTree) -> list[str]:
    """Reasons to doubt the results, which go before the findings."""
    return [
        text
        for name, warner in _WARNERS.items()
        if name in results.children
        for text in warner(results)
    ]


def findings(results: xr.DataTree) -> list[Finding]:
    """What the results show, node by node."""
    found = [
        finding
        for name, writer in _WRITERS.items()
        if name in results.children
        for finding in writer(results)
    ]
    return list(with_leads(found, results.attrs.get("unit", "step")))


def timeline(results: xr.DataTree) -> list[Entry]:
    """What the findings date, in order."""
    return entries(findings(results))
