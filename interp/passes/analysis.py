"""`analyze`: a history to results."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from interp.devices import resolve_device
from interp.errors import InputError
from interp.history.base import History
from interp.history.opening import open_history
from interp.passes.cache import Cache
from interp.passes.engine import Progress, run_passes
from interp.passes.inference import infer_anatomy
from interp.passes.selection import PassSpec, select_passes
from interp.results.nodes import assemble
from interp.results.provenance import Provenance
from interp.results.store import check_destination, save_results
from interp.version import library_versions


def analyze(
    source: History | str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    passes: Iterable[PassSpec] | None = None,
    options: Mapping[str, Any] | None = None,
    device: str | torch.device = "auto",
    progress: Progress | None = None,
) -> xr.DataTree:
    """Measure every checkpoint, and return the results with one node a pass.

    Without `passes`, all that apply run. `options` sets theirs, as in `{"lottery.tolerance": 0.02}`.
    Files are written only with `out`: `results.h5`, `summary.json`, and a cache that lets the next
    call measure only what is new. `progress` is called with the checkpoints done and their total.
    """
    history = source if isinstance(source, History) else open_history(source)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_destination(folder, history.path, history.run_id)
    if not len(history):
        raise InputError(f"{history.path} has no sealed checkpoint yet.")
    where = resolve_device(device)
    anatomy = infer_anatomy(history)
    chosen = select_passes(anatomy, [passes] if isinstance(passes, str) else passes, options or {})
    steps = list(history.steps)
    cache = Cache(folder / ".cache") if folder else None
    outcome = run_passes(
        history, anatomy, chosen.passes, steps, where, cache, progress or (lambda done, total: None)
    )

    finite = xr.Dataset({"finite": ("step", ~np.isin(steps, outcome.diverged))}, {"step": steps})
    results = assemble(
        {"checkpoints": {"": finite}, "metrics": {"": history.metrics}, **outcome.nodes}
    )
    results.attrs = Provenance(
        name=history.name,
        source=str(history.path.resolve()),
        run_id=history.run_id,
        unit=history.unit,
        passes={each.name: each.model_dump(mode="json") for each in chosen.passes},
        skipped=chosen.skipped,
        options={"device": str(where)},
        anatomy=anatomy.describe(),
        recipe=dict(history.recipe) if history.recipe else None,
        notes=history.notes,
        versions=library_versions(),
    ).to_attrs()
    if folder:
        save_results(results, folder)
    return results
