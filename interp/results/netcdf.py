"""A DataTree to and from netCDF-4, without holding its large variables in memory."""

from collections.abc import Iterator
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from interp.results.lazy import HeldFile, Piece, StoredRows, most_in_memory, slabs


def write_tree(tree: xr.DataTree, file: Any) -> None:
    """xarray writes the small variables. It would load a large one whole, so those follow in slabs."""
    large = list(_large(tree))
    rest = {
        node.path: node.to_dataset(inherit=False).drop_vars(
            name for own, name in large if own is node
        )
        for node in tree.subtree
    }
    xr.DataTree.from_dict(rest).to_netcdf(file, engine="h5netcdf")
    if not large:
        return
    with h5netcdf.File(file, "a") as root:
        for node, name in large:
            group, series = root[node.path], node.dataset[name]
            for axis, size in series.sizes.items():
                if not any(axis in rest[each.path].dims for each in (node, *node.parents)):
                    group.dimensions.setdefault(axis, size)
            flags = series.dtype == bool  # netCDF has no such type, and this is xarray's way
            stored = group.create_variable(name, series.dims, np.int8 if flags else series.dtype)
            stored.attrs.update(series.attrs | ({"dtype": "bool"} if flags else {}))
            done = 0
            for slab in slabs(series):
                stored[done : (done := done + len(slab))] = slab.view(stored.dtype)


def read_tree(held: HeldFile) -> xr.DataTree:
    """The tree in a file."""
    with xr.open_datatree(held.file, engine="h5netcdf") as tree:
        return backed_by(tree, held)


def backed_by(tree: xr.DataTree, held: HeldFile) -> xr.DataTree:
    """A tree that `held` holds, with its large variables left there and all others loaded."""
    nodes = {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    left: set[tuple[str, object]] = set()
    with h5py.File(held.file, "r") as file:
        for node, name in _large(tree):
            own, stored = node.dataset.variables[name], file[node.path][name]
            plain = stored.dtype == (np.int8 if own.dtype == bool else own.dtype)
            if plain and (offset := stored.id.get_offset()):  # another tool may have compressed it
                rows = StoredRows([Piece(held, offset, len(own))], own.shape[1:], own.dtype)
                nodes[node.path][name] = xr.Variable(own.dims, rows.for_xarray(), own.attrs)
                left.add((node.path, name))
    for path, own_node in nodes.items():
        for key, variable in own_node.variables.items():
            if (path, key) not in left:
                variable.load()
    return xr.DataTree.from_dict(nodes)


def _large(tree: xr.DataTree) -> Iterator[tuple[xr.DataTree, str]]:
    every = [(node, name, each) for node in tree.subtree for name, each in node.data_vars.items()]
    most = most_in_memory(each.nbytes for *_, each in every)
    for node, name, each in every:
        if each.nbytes > most and each.ndim > 1 and each.dtype.kind in "biuf":
            yield node, str(name)
