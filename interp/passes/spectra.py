"""The `dft` and `irreps` passes: each neuron's spectrum over a group."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
import xarray as xr
from pydantic import Field
from torch import Tensor

from interp.groups import Group
from interp.history.mapping import to_numpy
from interp.models.anatomy import Anatomy
from interp.models.pairs import roles
from interp.passes.base import Measured, Pass
from interp.passes.blocks import Block, Checkpoints
from interp.passes.commitment import add_commitment, add_relation
from interp.passes.grid import block_axis, group_of
from interp.probes.spectra import Spectrum, chance_purity, gini, irrep_spectrum
from interp.results.thinning import frame_steps

_SHUFFLES = 50
_SHUFFLED_NEURONS = 512
_SAMPLE_NEURONS = 24
_SAMPLE_ENTRIES = 4096


class _Spectra(Pass):
    version = 1
    axis: ClassVar[str]

    pure: float = Field(0.9, gt=0, lt=1)
    """A block is in use where it has a live neuron of purity over this."""

    def tensors(self, anatomy: Anatomy) -> Iterable[str]:
        return [name for view in anatomy.group_weights.values() for name in view.tensors]

    def measure(self, block: Block) -> Measured:
        measured: dict[tuple[str, str], Any] = {}
        for label, view in block.anatomy.group_weights.items():
            spectrum = irrep_spectrum(block.weights(view), group_of(block.anatomy))
            measured |= {
                (label, name): value
                for name, value in spectrum_variables(spectrum, self.axis, self.pure).items()
            }
        return measured

    def finish(self, nodes: dict[str, xr.Dataset], checkpoints: Checkpoints) -> None:
        group = group_of(checkpoints.anatomy)
        for label, view in checkpoints.anatomy.group_weights.items():
            node = nodes[label]
            node.coords[self.axis] = block_axis(group)[1]
            add_commitment(node, self.axis, from_start=checkpoints.steps[0] == 0)
            node["chance"] = (self.axis, group.block_sizes / group.order)
            node["chance_purity"] = chance_purity(group)
            node["shuffled_purity"] = (
                "shuffle",
                _shuffled(checkpoints.last.weights(view)[0], group),
            )
            node.attrs.update(group=group.name, formula=view.formula, pure=self.pure)
        for left, right, out in roles(nodes):
            if len({nodes[label].sizes["neuron"] for label in (left, right, out)}) == 1:
                add_relation(nodes[left], nodes[right], nodes[out])
                nodes[out].attrs.update(left=left, right=right)
        _add_samples(nodes, checkpoints)


class Dft(_Spectra):
    name = "dft"
    axis = "frequency"

    def lacks(self, anatomy: Anatomy) -> str | None:
        applies = anatomy.group and anatomy.group.is_cyclic and anatomy.group_weights
        return None if applies else "a cyclic group (--group C113)"


class Irreps(_Spectra):
    name = "irreps"
    axis = "irrep"

    def lacks(self, anatomy: Anatomy) -> str | None:
        applies = anatomy.group and not anatomy.group.is_cyclic and anatomy.group_weights
        return None if applies else "a group that is not cyclic (--group S5)"


def spectrum_variables(spectrum: Spectrum, axis: str, pure: float = 0.9) -> dict[str, Any]:
    """What is stored of a block of spectra."""
    live, layer_share = spectrum.live, spectrum.layer_share
    none = torch.zeros_like(layer_share, dtype=torch.int32)
    variables = {
        "share": (f"neuron {axis}", spectrum.share),
        "layer_share": (axis, layer_share),
        "norm": ("neuron", spectrum.norm),
        "live": ("neuron", live),
        "dominant": ("neuron", spectrum.dominant.int()),
        "purity": ("neuron", spectrum.purity),
        "weighted_purity": spectrum.weighted_purity,
        "median_purity": spectrum.purity.masked_fill(~live, torch.nan).nanquantile(0.5, -1),
        "neurons": (axis, none.scatter_add(-1, spectrum.dominant, live.int())),
        "pure_neurons": (
            axis,
            none.scatter_add(-1, spectrum.dominant, (live & (spectrum.purity > pure)).int()),
        ),
        "gini": gini(layer_share[:, 1:].sqrt()),
    }
    return (
        variables if spectrum.phase is None else variables | {"phase": ("neuron", spectrum.phase)}
    )


def _shuffled(weights: Tensor, group: Group) -> list[float]:
    """The weighted purity with the elements in random orders: chance, for these very weights.

    Unlike Gaussian chance it allows for a large constant part, and for neurons that are alike.
    """
    largest = weights.norm(dim=-1).topk(min(_SHUFFLED_NEURONS, len(weights))).indices
    generator = torch.Generator().manual_seed(0)
    orders = (torch.randperm(group.order, generator=generator) for _ in range(_SHUFFLES))
    chosen = weights[largest]
    return [float(irrep_spectrum(chosen[:, order], group).weighted_purity) for order in orders]


def _add_samples(nodes: dict[str, xr.Dataset], checkpoints: Checkpoints) -> None:
    """Keep the weights of a few large neurons, spread over the blocks, for the report to draw."""
    views, steps = checkpoints.anatomy.group_weights, frame_steps(checkpoints.steps)
    count = min(_SAMPLE_NEURONS, max(1, _SAMPLE_ENTRIES // group_of(checkpoints.anatomy).order))
    chosen = {label: _spread(nodes[label], count) for label in views}
    pieces: dict[str, list[Any]] = {label: [] for label in views}
    for block in checkpoints.blocks(steps):
        for label, view in views.items():
            pieces[label].append(to_numpy(block.weights(view)[:, chosen[label]]))
    for label in views:
        nodes[label]["sample_weights"] = xr.DataArray(
            np.concatenate(pieces[label]).astype(np.float32),
            dims=("sample_step", "sample_neuron", "element"),
            coords={"sample_step": steps, "sample_neuron": chosen[label]},
        )


def _spread(node: xr.Dataset, count: int) -> list[int]:
    """The largest live neuron of each block, then the second largest of each, and so on."""
    norm, dominant, live = (node[name].to_numpy()[-1] for name in ("norm", "dominant", "live"))
    seen: dict[int, int] = {}
    turn = {}
    for neuron in np.argsort(-norm, kind="stable").tolist():
        seen[dominant[neuron]] = seen.get(dominant[neuron], 0) + 1
        turn[neuron] = (not live[neuron], seen[dominant[neuron]])
    return sorted(sorted(turn, key=turn.__getitem__)[:count], key=lambda neuron: dominant[neuron])
