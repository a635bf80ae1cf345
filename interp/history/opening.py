"""`open_history`: from a path to the reader that fits it."""

from os import PathLike
from pathlib import Path

from interp.errors import InputError
from interp.history.base import History
from interp.history.manifest import is_run
from interp.history.run import RunHistory


def open_history(source: str | PathLike[str]) -> History:
    """Open a run for reading. It may still be being written."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not is_run(path):
        raise InputError(f"{path} is not a run: it has no manifest.json.")
    return RunHistory(path)
