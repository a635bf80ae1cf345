"""The read-only interface that every source of checkpoints has."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr
from numpy.typing import NDArray
from torch import Tensor

from interp.errors import InputError, suggestion
from interp.names import counted, source_name

Steps = NDArray[np.int64]
BLOCK_BYTES = 32 << 20


class TensorSpec(NamedTuple):
    """A tensor's shape and type in one checkpoint."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> TensorSpec:
        return cls(tuple(tensor.shape), tensor.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def shape_name(self) -> str:
        return " x ".join(map(str, self.shape)) or "scalar"

    def __str__(self) -> str:
        return f"{self.shape_name}, {self.dtype_name}"


class History(ABC):
    """The checkpoints of one training run, read lazily. Get one from `open_history`.

    Everything is addressed by step, never by index. Step t holds the weights after t updates.
    """

    path: Path
    unit: str = "step"
    """What the steps count: `step` or `epoch`."""
    finished: bool | None = None
    """Whether the writer closed the run cleanly; None where the source does not say."""
    run_id: str | None = None
    recipe: Mapping[str, Any] | None = None
    """The recipe, if `interp train` made the run."""

    @property
    def name(self) -> str:
        """The nearest name in the path that is not generic."""
        return source_name(self.path)

    @cached_property
    def steps(self) -> list[int]:
        """The steps that have a checkpoint, in order."""
        return [int(step) for step in self._steps]

    @property
    def names(self) -> list[str]:
        """The tensors' names."""
        return list(self.tensors)

    @property
    @abstractmethod
    def tensors(self) -> Mapping[str, TensorSpec]:
        """Each tensor's `shape` and `dtype`."""

    @property
    @abstractmethod
    def metrics(self) -> xr.Dataset:
        """Every logged scalar over `step`, with NaN at the steps where it was not logged."""

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed in reading the source."""
        return []

    def state_dict(self, step: int) -> dict[str, Tensor]:
        """The checkpoint at `step`, on the CPU, in the types that it was saved in."""
        block = self._read(self._positions([step]), self.names)
        return {name: tensor[0] for name, tensor in block.items()}

    def read(self, name: str, steps: Iterable[int] | None = None) -> Tensor:
        """One tensor over time, as `[step, ...]`."""
        positions = self._positions(steps)
        spec = self.tensors[self._known([name])[0]]
        if not len(positions):
            return torch.empty(0, *spec.shape, dtype=spec.dtype)
        return self._read(positions, [name])[name]

    def blocks(
        self,
        names: Iterable[str] | None = None,
        steps: Iterable[int] | None = None,
        size: int | None = None,
    ) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        """Consecutive checkpoints as `(steps, {name: [step, ...]})`, `size` or about 32 MB a time."""
        wanted = self.names if names is None else self._known(names)
        positions = self._positions(steps)
        each = sum(self.tensors[name].size * self.tensors[name].dtype.itemsize for name in wanted)
        size = size or max(1, BLOCK_BYTES // max(each, 1))
        for start in range(0, len(positions), size):
            block = positions[start : start + size]
            yield self._steps[block].tolist(), self._read(block, wanted)

    def fingerprints(self, steps: Iterable[int]) -> list[str]:
        """For each step, a string that changes whenever its checkpoint is replaced."""
        return self._fingerprints(self._positions(steps))

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        span = f", {self.unit}s {self._steps[0]:,} to {self._steps[-1]:,}" if len(self) else ""
        return f"<History {self.name!r}: {counted(len(self), 'checkpoint')}{span}>"

    @property
    @abstractmethod
    def _steps(self) -> Steps: ...

    @abstractmethod
    def _read(self, positions: Steps, names: Sequence[str]) -> dict[str, Tensor]:
        """Fresh `[position, ...]` tensors, which the caller may change."""

    @abstractmethod
    def _fingerprints(self, positions: Steps) -> list[str]: ...

    def _known(self, names: Iterable[str]) -> list[str]:
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in self.tensors:
                raise InputError(
                    f"{self.path} has no tensor {name}. {suggestion(name, self.names)}"
                )
        return wanted

    def _positions(self, steps: Iterable[int] | None) -> Steps:
        if steps is None:
            return np.arange(len(self))
        if not len(self):
            raise InputError(f"{self.path} has no sealed checkpoint yet.")
        wanted = np.asarray(list(steps))
        if wanted.size and wanted.dtype.kind not in "iuf":
            raise InputError(f"steps must be whole numbers, got {wanted.tolist()[0]!r}.")
        positions = np.searchsorted(self._steps, wanted).clip(max=len(self) - 1)
        if (absent := wanted[self._steps[positions] != wanted]).size:
            nearest = self._steps[np.abs(self._steps - absent[0]).argmin()]
            raise InputError(
                f"{self.path} has no checkpoint at {self.unit} {absent[0]}. The nearest is "
                f"{nearest}; checkpoints are chosen by {self.unit}, never by index."
            )
        return positions


def file_fingerprint(path: Path) -> str:
    """Changes whenever the file is written or replaced, without reading it."""
    status = path.stat()
    return f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
