"""What the scripts here share: training in parallel, and printing published beside measured."""

import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xarray as xr

import interp


class Claim(NamedTuple):
    """One row of the table. `holds` is None for what is only reported."""

    what: str
    published: str
    measured: str
    holds: bool | None


@contextmanager
def trained(recipe: str, overrides: Mapping[str, Any]) -> Iterator[interp.History]:
    """A run in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield interp.train(recipe, out=folder, overrides=overrides)


def findings(folder: Path, kind: str) -> list[dict[str, Any]]:
    """The values and the text of each finding of one kind, from a folder's `summary.json`."""
    listed = json.loads((folder / "summary.json").read_text("utf-8"))["findings"]
    return [each["values"] | {"text": each["text"]} for each in listed if each["kind"] == kind]


def swept(recipe: str, overrides: Mapping[str, Any] | None = None) -> xr.DataTree:
    """The results of a sweep, of which no file is kept."""
    with tempfile.TemporaryDirectory() as folder:
        return interp.sweep(recipe, out=folder, overrides=overrides)


def span(values: Iterable[float], form: str = ".2f") -> str:
    """The least and the most, as `0.69–0.77`."""
    listed = [float(value) for value in values]
    return "–".join(dict.fromkeys(format(end(listed), form) for end in (min, max)))


def in_parallel(work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
    """One process a core, since such small models gain little from threads."""
    workers = min(len(jobs), int(os.environ.get("WORKERS") or os.cpu_count() or 1))
    with multiprocessing.get_context("spawn").Pool(workers, torch.set_num_threads, (1,)) as pool:
        return pool.starmap(work, jobs, chunksize=1)


def conclude(claims: Sequence[Claim]) -> None:
    """Print a Markdown table, and exit 1 if a claim fails."""
    print("| what | published | measured | claim |\n|---|---|---|---|")
    for what, published, measured, holds in claims:
        verdict = "reported only" if holds is None else "holds" if holds else "**fails**"
        print(f"| {what} | {published} | {measured} | {verdict} |")
    sys.exit(0 if all(claim.holds is None or claim.holds for claim in claims) else 1)
