"""Streams a history through the passes: each block is read once, and run forward once."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
import xarray as xr

from interp.history.base import History
from interp.models.anatomy import Anatomy
from interp.passes.base import Pass
from interp.passes.blocks import Block, Checkpoints, Reader
from interp.passes.cache import Cache, digest
from interp.passes.series import Series
from interp.usercode import blamed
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


class Outcome(NamedTuple):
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
    stream = _Stream(jobs, reader, size, cache)
    for start in range(0, len(steps), length):
        progress(start, len(steps))
        stream.measure(steps[start : start + length], steps[start - 1] if start else None)
    del stream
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
        with _blamed(job.analysis):
            job.analysis.finish(nodes[job.analysis.name], job.checkpoints)
    return Outcome(nodes, sorted(diverged))


def tensors_read(analysis: Pass, history: History, anatomy: Anatomy) -> list[str]:
    """The names of the tensors that a pass reads."""
    with _blamed(analysis):
        wanted = analysis.tensors(anatomy)
    return history.names if wanted is None else list(dict.fromkeys(wanted))


def _prepared(analysis: Pass, reader: Reader, steps: list[int]) -> _Job:
    analysis, anatomy = analysis.model_copy(), reader.anatomy
    names = tensors_read(analysis, reader.history, anatomy)
    checkpoints = Checkpoints(reader, steps, names)
    checkpoints.last_step  # noqa: B018 - refuses a history without one finite checkpoint
    with _blamed(analysis):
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


@dataclass
class _Stream:
    """Measures one chunk after another, or takes them from the cache."""

    jobs: Sequence[_Job]
    reader: Reader
    block_size: int
    cache: Cache | None
    _latest: Block | None = None

    def measure(self, steps: list[int], before: int | None) -> None:
        fingerprints = self.reader.history.fingerprints(steps) if self.cache else []
        earlier = [before] if self.cache and before is not None else []
        back = [earlier, earlier and self.reader.history.fingerprints(earlier)]

        def key(job: _Job, count: int) -> str | None:
            own = [steps[:count], fingerprints[:count], job.analysis.looks_back and back]
            return job.key and digest([job.key, own])

        # The end of a growing history is a part of a chunk, and only its rest is measured.
        waiting: dict[int, list[tuple[_Job, list[Series]]]] = {}
        for job in self.jobs:
            count, stored = self._longest_stored(job, len(steps), partial(key, job))
            waiting.setdefault(count, []).append((job, stored))
        for count, group in waiting.items():
            if count < len(steps):
                self._measure(group, steps[count:], steps[count - 1] if count else before)
            for job, parts in group:
                job.chunks.append(Series.joined(parts))
                if self.cache and (whole := key(job, len(steps))):
                    new = job.chunks[-1] if count < len(steps) else None
                    self.cache.keep(job.analysis.name, len(steps), whole, new)

    def _longest_stored(
        self, job: _Job, most: int, key: Callable[[int], str | None]
    ) -> tuple[int, list[Series]]:
        name = job.analysis.name
        for count in self.cache.lengths(name) if self.cache and job.key else ():
            if (
                self.cache
                and count <= most
                and (stored := self.cache.load(name, count, key(count)))
            ):
                return count, [stored]
        return 0, []

    def _measure(
        self, group: list[tuple[_Job, list[Series]]], steps: list[int], before: int | None
    ) -> None:
        names = _names([job for job, _ in group])
        looks_back = any(job.analysis.looks_back for job, _ in group)
        previous = self._previous(before, names) if looks_back else None
        for block in self.reader.blocks(steps, names, self.block_size):
            block.previous = previous
            for job, parts in group:
                if (sound := block.finite_part(job.checkpoints.names)).steps:
                    with _blamed(job.analysis):
                        parts.append(
                            Series.of(job.analysis.name, sound.steps, job.analysis.measure(sound))
                        )
            self._latest = previous = block.last_row() if looks_back else None
            del block, sound  # freed before the next is read

    def _previous(self, step: int | None, names: list[str]) -> Block | None:
        latest, self._latest = self._latest, None
        if step is None or (latest and latest.steps == [step] and latest.keys() >= set(names)):
            return latest
        return next(self.reader.blocks([step], names, 1))


def _blamed(analysis: Pass) -> AbstractContextManager[None]:
    """A user's pass fails with one line. One of ours fails as the bug that it is."""
    ours = type(analysis).__module__.startswith("interp.")
    return nullcontext() if ours else blamed(f"the {analysis.name} pass")
