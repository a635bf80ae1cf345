"""Sentences built from the numbers, and absent when the numbers do not support them."""

from collections.abc import Callable, Iterable
from functools import partial

import xarray as xr

from interp.results.findings import (
    circuits,
    induction,
    lottery,
    margin,
    positions,
    progress,
    spectra,
    strategies,
    training,
    weights,
)
from interp.results.findings.base import Finding
from interp.results.findings.training import warnings

__all__ = ["Finding", "findings", "warnings"]

_WRITERS: dict[str, Callable[[xr.DataTree], Iterable[Finding]]] = {
    "metrics": training.findings,
    "evaluation": weights.evaluation_findings,
    "dft": partial(spectra.findings, name="dft"),
    "irreps": partial(spectra.findings, name="irreps"),
    "activations": progress.activation_findings,
    "progress": progress.findings,
    "margin": margin.findings,
    "lottery": lottery.findings,
    "strategies": strategies.findings,
    "induction": induction.findings,
    "circuits": circuits.findings,
    "positions": positions.findings,
    "weights": weights.findings,
}


def findings(results: xr.DataTree) -> list[Finding]:
    """What the results show, node by node."""
    return [
        finding
        for name, writer in _WRITERS.items()
        if name in results.children
        for finding in writer(results)
    ]
