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

    def load(self, pass_name: str, key: str) -> Series | None:
        try:
            with (
                self._path(pass_name, key).open("rb") as raw,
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

    def store(self, pass_name: str, key: str, series: Series) -> None:
        with atomic_file(self._path(pass_name, key), durable=False) as file:
            variables = json.dumps(list(series.arrays))
            np.savez(file, *series.arrays.values(), steps=series.steps, variables=variables)

    def prune(self) -> None:
        """Delete the outdated chunks of the passes that ran."""
        for folder in {path.parent for path in self._used}:
            for path in set(folder.glob("*.npz")) - self._used:
                path.unlink(missing_ok=True)

    def _path(self, pass_name: str, key: str) -> Path:
        path = self._folder / pass_name / f"{key}.npz"
        self._used.add(path)
        return path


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
