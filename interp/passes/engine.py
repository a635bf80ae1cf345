"""Streams a history through the passes: each block is read once, and run forward once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
import xarray as xr

from interp.history.base import History
from interp.models.anatomy import Anatomy
from interp.passes.base import Pass
from interp.passes.blocks import Checkpoints, Reader
from interp.passes.cache import Cache, digest
from interp.passes.series import Series
from interp.version import VERSION

# Called with the number of checkpoints done and their total.
Progress = Callable[[int, int], None]
_CHUNK_CHECKPOINTS = 64
_CHUNK_ENTRIES = 64 << 20


@dataclass
class _Job:
    """A prepared pass, and what it has measured."""

    analysis: Pass
    checkpoints: Checkpoints
    key: str | None
    chunks: list[Series] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """Each pass's nodes by label, and the steps that some pass left out because they had diverged."""

    nodes: dict[str, dict[str, xr.Dataset]]
    diverged: list[int]


@torch.no_grad()
def run_passes(
    history: History,
    anatomy: Anatomy,
    passes: Sequence[Pass],
    steps: list[int],
    device: torch.device,
    cache: Cache | None,
    progress: Progress,
) -> Outcome:
    """Prepare, measure and finish `passes` over the checkpoints at `steps`."""
    reader = Reader(history, anatomy, device, (name for each in passes for name in each.outputs))
    jobs = [_prepared(each, reader, steps) for each in passes]
    size = _block_size(jobs, reader)
    reader.release()

    # A chunk is the unit of the cache. Its bounds depend on the history alone, so that an
    # append leaves all but the last one valid.
    entries = sum(spec.size for spec in history.tensors.values())
    length = max(1, min(_CHUNK_CHECKPOINTS, _CHUNK_ENTRIES // max(entries, 1)))
    for start in range(0, len(steps), length):
        progress(start, len(steps))
        _measure_chunk(jobs, reader, steps[start : start + length], size, cache)
    progress(len(steps), len(steps))
    if cache:
        cache.prune()

    nodes = {}
    diverged: set[int] = set()
    for job in jobs:
        series = Series.joined(job.chunks)
        job.chunks.clear()
        diverged |= set(steps) - set(series.steps)
        job.checkpoints.steps = series.steps
        nodes[job.analysis.name] = series.datasets()
        job.analysis.finish(nodes[job.analysis.name], job.checkpoints)
    return Outcome(nodes, sorted(diverged))


def _prepared(analysis: Pass, reader: Reader, steps: list[int]) -> _Job:
    analysis, anatomy = analysis.model_copy(), reader.anatomy
    wanted = analysis.tensors(anatomy)
    names = reader.history.names if wanted is None else list(dict.fromkeys(wanted))
    checkpoints = Checkpoints(reader, steps, names)
    checkpoints.last_step  # noqa: B018 - refuses a history without one finite checkpoint
    analysis._prepared = analysis.prepare(checkpoints)
    if analysis.version is None or anatomy.key is None:
        return _Job(analysis, checkpoints, None)
    identity = [VERSION, type(analysis).__qualname__, analysis.version, reader.device.type]
    key = digest([identity, analysis.model_dump(), analysis.prepared, anatomy.key, names])
    return _Job(analysis, checkpoints, key)


def _names(jobs: Sequence[_Job]) -> list[str]:
    return list(dict.fromkeys(name for job in jobs for name in job.checkpoints.names))


def _block_size(jobs: Sequence[_Job], reader: Reader) -> int:
    running = [job for job in jobs if reader.anatomy.outputs & set(job.analysis.outputs)]
    activations = running[0].checkpoints.last.activations if running else ()
    extra = sum(values.nbytes for values in activations if values is not None)
    return reader.block_size(_names(jobs), extra)


def _measure_chunk(
    jobs: Sequence[_Job], reader: Reader, steps: list[int], size: int, cache: Cache | None
) -> None:
    fingerprints = reader.history.fingerprints(steps) if cache else None
    todo: list[tuple[_Job, str | None, list[Series]]] = []
    for job in jobs:
        key = job.key and digest([job.key, steps, fingerprints])
        if cache and key and (stored := cache.load(job.analysis.name, key)):
            job.chunks.append(stored)
        else:
            todo.append((job, key, []))
    if not todo:
        return
    for block in reader.blocks(steps, _names([job for job, _, _ in todo]), size):
        for job, _, parts in todo:
            if (sound := block.finite_part(job.checkpoints.names)).steps:
                parts.append(Series.of(job.analysis.name, sound.steps, job.analysis.measure(sound)))
        del block, sound  # freed before the next is read
    for job, key, parts in todo:
        job.chunks.append(Series.joined(parts))
        if cache and key:
            cache.store(job.analysis.name, key, job.chunks[-1])
