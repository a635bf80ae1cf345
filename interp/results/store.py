"""`results.h5`: an xarray DataTree in netCDF-4."""

import json
from os import PathLike
from pathlib import Path

import h5py
import xarray as xr

from interp.atomic import atomic_file, write_bytes
from interp.errors import InputError, InterpError, reason
from interp.results.display import displayable
from interp.results.lazy import HeldFile
from interp.results.netcdf import backed_by, read_tree, write_tree
from interp.results.provenance import Provenance
from interp.results.summary import summarize

RESULTS = "results.h5"
SUMMARY = "summary.json"
REPORT = "report.html"


def open_results(path: str | PathLike[str]) -> xr.DataTree:
    """The results in a folder that `analyze` wrote, or in a `results.h5`.

    If they are large, their large variables are read only as they are indexed.
    """
    file = results_file(path)
    _stored_provenance(file)
    try:
        return displayable(read_tree(HeldFile(file)))
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise _unreadable(file, error) from error


def results_file(path: str | PathLike[str]) -> Path:
    """The file that `path` stands for."""
    given = Path(path).expanduser()
    file = given / RESULTS if given.is_dir() else given
    if not file.is_file():
        raise InputError(f"{file} does not exist. `interp analyze` writes it.")
    return file


def save_results(results: xr.DataTree, folder: Path) -> xr.DataTree:
    """Write `results.h5` and `summary.json`. What is returned depends on no other file."""
    with atomic_file(folder / RESULTS) as file:
        write_tree(results, file)
    results = backed_by(results, HeldFile(folder / RESULTS))
    write_bytes(folder / SUMMARY, summary_json(results).encode())
    return results


def summary_json(results: xr.DataTree) -> str:
    """The text of `summary.json`."""
    return json.dumps(summarize(results), indent=2, allow_nan=False) + "\n"


def check_destination(
    folder: Path, kind: str, root: Path, source: str, run_id: str | None = None
) -> None:
    """Refuse a folder inside the source, or one that holds another source's results."""
    if folder.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"{folder} is inside the source, which is never written to. Give --out elsewhere."
        )
    if folder.is_file():
        raise InputError(f"{folder} is a file, and results need a folder.")
    if (folder / RESULTS).exists():
        try:
            stored = _stored_provenance(folder / RESULTS)
        except InterpError as error:
            raise InputError(
                f"{error} It is not overwritten: move it, or give another --out."
            ) from None
        if stored.kind != kind:
            raise InputError(
                f"{folder} holds the {stored.kind} of {stored.source}. Give another --out."
            )
        if stored.source != source and not (run_id and stored.run_id == run_id):
            raise InputError(f"{folder} holds the results of {stored.source}. Give another --out.")


def _stored_provenance(path: Path) -> Provenance:
    try:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            attrs = {key: _plain(value) for key, value in file.attrs.items()}
        return Provenance.from_attrs(attrs, path)
    except InterpError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise _unreadable(path, error) from error


def _plain(value: object) -> object:
    item = value.item() if getattr(value, "size", 0) == 1 and hasattr(value, "item") else value
    return item.decode() if isinstance(item, bytes) else item


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not a readable results file: {reason(error)}.")
