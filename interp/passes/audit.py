"""The pass behind `analyze`'s warnings. It sketches the tensors that the other passes read anyway."""

from collections.abc import Iterable

import xarray as xr

from interp.history.audit import Sketches, find_faults, sketch
from interp.history.base import Fault, History
from interp.models.anatomy import Anatomy
from interp.passes.base import Measured, Pass
from interp.passes.blocks import Block


class Audit(Pass):
    name = "audit"
    version = 1

    names: list[str]

    def tensors(self, anatomy: Anatomy) -> Iterable[str]:
        return self.names

    def measure(self, block: Block) -> Measured:
        if not self.names:
            return {}
        samples, checksums = sketch([block[name] for name in self.names])
        return {"samples": ("entry", samples), "checksums": ("tensor", checksums)}

    def faults(self, history: History, node: xr.Dataset | None) -> list[Fault]:
        """Every fault that the measured `node` and the history's listing show."""
        sketches = Sketches()
        if node is not None:
            sketches = Sketches(
                node["step"].to_numpy().tolist(),
                node["samples"].to_numpy(),
                node["checksums"].to_numpy(),
            )
        return [*history.faults(), *find_faults(history, self.names, sketches)]
