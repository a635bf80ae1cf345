"""Reading a run in our own format."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.history.base import History, Steps, file_fingerprint
from interp.history.chain import live_chain
from interp.history.logs.curves import Clock, Log
from interp.history.manifest import read_manifest
from interp.history.metrics import joined_curves
from interp.history.segments import missing_segment
from interp.history.specs import TensorSpec


class RunHistory(History):
    """The segments that were sealed when it was opened. A writer may go on adding more."""

    def __init__(self, path: Path, log: Path | None = None) -> None:
        self.path, self.log = path, log
        self.manifest = read_manifest(path)
        self.chain = live_chain(path.absolute(), self.manifest)
        self.dated = self.manifest.dated
        self.finished = self.manifest.finished
        self.run_id = self.manifest.run_id
        self.recipe = self.manifest.recipe
        self._held: tuple[int, dict[str, Tensor]] = (-1, {})
        self._checked: dict[str, frozenset[str]] = {}
        self._reached = (-1, 0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": (-1, {})}

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        return next(filter(None, (link.segment.specs() for link in self.chain)), {})

    @property
    def unit(self) -> str:
        return self.manifest.unit

    @property
    def config(self) -> Mapping[str, Any]:
        return self.manifest.config

    def _clock(self) -> Clock:
        return Clock(self.unit, self.steps)

    def _own_metrics(self) -> Log:
        pieces = [
            {
                name: (at[at < stop], values[at < stop])
                for name, (at, values) in segment.metrics().items()
            }
            for segment, stop in self.chain
        ]
        return Log({name: curve for name, curve in joined_curves(pieces).items() if len(curve[0])})

    def _own_notes(self) -> list[str]:
        unfinished = "The run is unfinished: it is still being written, or it stopped early."
        return [*self.manifest.notes, *([] if self.finished else [unfinished])]

    @cached_property
    def _steps_by_link(self) -> list[Steps]:
        return [(steps := segment.steps())[steps < stop] for segment, stop in self.chain]

    @cached_property
    def _steps(self) -> Steps:
        return np.concatenate([np.empty(0, np.int64), *self._steps_by_link])

    @cached_property
    def _starts(self) -> Steps:
        return np.cumsum([0, *map(len, self._steps_by_link)])

    def _links_of(self, positions: Steps) -> Steps:
        return np.searchsorted(self._starts, positions, side="right") - 1

    def _read(self, positions: Steps, names: Sequence[str]) -> dict[str, Tensor]:
        block = self._blank(len(positions), names)
        links, rows = self._links_of(positions), positions.copy()
        rows -= self._starts[links]
        # Rising rows of one segment are read together.
        breaks = np.flatnonzero((np.diff(links) != 0) | (np.diff(rows) < 1)) + 1
        for start, stop in zip([0, *breaks], [*breaks, len(rows)], strict=True):
            for name, stored in self._rows(
                int(links[start]), names, rows[start:stop].tolist()
            ).items():
                block[name][start:stop] = stored
        return block

    def _rows(self, link: int, names: Sequence[str], rows: list[int]) -> dict[str, Tensor]:
        """A segment is read whole to check it, and kept for the next block. After that, in part."""
        segment, count = self.chain[link].segment, len(self._steps_by_link[link])
        held = self._held[1] if self._held[0] == link else {}
        follows, self._reached = self._reached == (link, rows[0] - 1), (link, rows[-1])
        if lacking := [name for name in names if name not in held]:
            checked = self._checked.get(mark := self._fingerprint(link), frozenset())
            if checked.issuperset(names) and 4 * len(rows) < count and not follows:
                return segment.tensors(names, rows)
            self._held = (-1, {})  # freed before the next is read
            held = held | segment.tensors(lacking)
            self._checked[mark] = checked.union(lacking)
            self._held = (link, held) if count > 1 else (-1, {})
        if rows[-1] - rows[0] < len(rows):
            return {name: held[name][rows[0] : rows[-1] + 1] for name in names}
        return {name: torch.stack([held[name][row] for row in rows]) for name in names}

    def _fingerprint(self, link: int) -> str:
        try:
            return file_fingerprint(path := self.chain[link].segment.path)
        except FileNotFoundError:
            raise missing_segment(path) from None

    def _fingerprints(self, positions: Steps) -> list[str]:
        links = self._links_of(positions).tolist()
        files = {link: self._fingerprint(link) for link in set(links)}
        return [
            f"{files[link]}:{self._steps[at]}" for link, at in zip(links, positions, strict=True)
        ]
