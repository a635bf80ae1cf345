"""What a whole series of spectra says: when neurons commit, and how the roles' phases relate."""

import numpy as np
import xarray as xr

from interp.history.mapping import to_numpy
from interp.probes.grid import key_blocks
from interp.probes.spectra import phase_error

_LEAST_RISE = 0.1


def add_commitment(node: xr.Dataset, axis: str, *, from_start: bool) -> None:
    """Per neuron, when it took its final block; per block, when its neurons were half way there."""
    dominant, steps = node["dominant"].to_numpy(), node["step"].to_numpy()
    final, live = dominant[-1], node["live"].to_numpy()[-1] & (dominant[-1] > 0)
    node["commit_step"] = ("neuron", np.where(live, steps[_from_when(dominant == final)], np.nan))
    node["switches"] = ("neuron", (dominant[1:] != dominant[:-1]).sum(0))
    node["key"] = (
        axis,
        np.isin(np.arange(node.sizes[axis]), key_blocks(node["layer_share"].to_numpy()[-1])),
    )
    if from_start and len(steps) > 1 and live.any():
        node["ahead_at_start"] = ("neuron", live & (dominant[0] == final))
        # What is expected if a neuron's end owes nothing to its start; large irreps lead more often.
        first, last = (
            np.bincount(row[live], minlength=node.sizes[axis]) / live.sum()
            for row in (dominant[0], final)
        )
        node["ahead_chance"] = float(first @ last)

    learned, power = (
        np.full(node.sizes[axis], np.nan),
        node["norm"].to_numpy()[-1].astype(float) ** 2,
    )
    for block in np.unique(final[live]):
        own = live & (final == block)
        share = np.average(node["share"].to_numpy()[:, own, block], 1, power[own])
        if share[-1] - share[0] > _LEAST_RISE:
            learned[block] = steps[_from_when(share >= (share[0] + share[-1]) / 2)]
    node["learned_step"] = (axis, learned)


def add_relation(left: xr.Dataset, right: xr.Dataset, out: xr.Dataset) -> None:
    """To `out`: which neurons read and write the same block, and for the DFT their phase error."""
    blocks = [node["dominant"].to_numpy() for node in (left, right, out)]
    same = (blocks[0] == blocks[2]) & (blocks[1] == blocks[2]) & (blocks[2] > 0)
    live = left["live"].to_numpy() & right["live"].to_numpy() & out["live"].to_numpy()
    out["matched_share"] = ("step", (same & live).sum(1) / np.maximum(live.sum(1), 1))
    if "phase" in out:
        error = to_numpy(phase_error(*(node["phase"].to_numpy() for node in (left, right, out))))
        out["phase_error"] = (("step", "neuron"), np.where(same & live, error, np.nan))
        weight = np.prod([node["norm"].to_numpy().astype(float) for node in (left, right, out)], 0)
        total = weight.sum(1)
        out["phase_alignment"] = (
            "step",
            (weight * same * np.cos(error)).sum(1) / np.where(total > 0, total, 1),
        )


def _from_when(holds: np.typing.NDArray[np.bool_]) -> np.typing.NDArray[np.int64]:
    """The first row from which a condition, true in the last row, stays true."""
    return np.asarray(len(holds) - np.logical_and.accumulate(holds[::-1]).sum(0))
