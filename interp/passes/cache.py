"""Measured chunks in `OUT/.cache`. A file is named by everything that decided its contents."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from interp.atomic import atomic_file
from interp.passes.series import Series, Variable


class Cache:
    """Disposable: a file that is missing or damaged is just measured again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[Path] = set()
        self._lengths: dict[str, list[int]] = {}

    def lengths(self, pass_name: str) -> list[int]:
        """How many checkpoints the pass's stored chunks have, the longest first."""
        if pass_name not in self._lengths:
            counts = (
                path.stem.partition("-")[0] for path in (self._folder / pass_name).glob("*-*.npz")
            )
            self._lengths[pass_name] = sorted(
                {int(n) for n in counts if n.isdecimal()}, reverse=True
            )
        return self._lengths[pass_name]

    def load(self, pass_name: str, count: int, key: str | None) -> Series | None:
        try:
            with (
                self._path(pass_name, count, key).open("rb") as raw,
                np.load(raw, allow_pickle=False) as file,
            ):
                variables = json.loads(file["variables"].item())
                arrays = {
                    Variable(label, name, tuple(axes)): file[f"arr_{index}"]
                    for index, (label, name, axes) in enumerate(variables)
                }
                return Series(file["steps"].tolist(), arrays)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None

    def keep(self, pass_name: str, count: int, key: str, new: Series | None) -> None:
        """Spare a chunk from `prune`, and store it if it is `new`."""
        self._used.add(path := self._path(pass_name, count, key))
        if new is not None:
            with atomic_file(path, durable=False) as file:
                variables = json.dumps(list(new.arrays))
                np.savez(file, *new.arrays.values(), steps=new.steps, variables=variables)

    def prune(self) -> None:
        """Delete the outdated chunks of the passes that ran."""
        for folder in {path.parent for path in self._used}:
            for path in set(folder.glob("*.npz")) - self._used:
                path.unlink(missing_ok=True)

    def _path(self, pass_name: str, count: int, key: str | None) -> Path:
        return self._folder / pass_name / f"{count}-{key}.npz"


def digest(value: Any) -> str | None:
    """A hash of nested plain values and arrays; None if something in it has no stable form."""

    def plain(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            item = item.numpy(force=True)
        if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
            return [str(item.dtype), item.shape, hashlib.sha256(item.tobytes()).hexdigest()]
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError

    try:
        return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()[:32]
    except TypeError:
        return None
