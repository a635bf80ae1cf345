"""The `positions` pass: each head's preference over offsets, and the even/odd zigzag in it."""

import xarray as xr

from interp.models.anatomy import Anatomy
from interp.passes.base import Measured, Pass, lacks_model
from interp.passes.blocks import Block, Checkpoints
from interp.passes.induction import attention_of, tokens_of
from interp.probes.positions import OFFSETS_NEEDED, attention_profile, even_odd

_SHOWN_OFFSETS = 24


class Positions(Pass):
    name = "positions"
    version = 1
    outputs = ("offset_scores", "attention")

    def lacks(self, anatomy: Anatomy) -> str | None:
        source = "offset_scores" if _has_table(anatomy) else "attention"
        if need := lacks_model(anatomy, source, "a model with attention"):
            return need
        shortest = OFFSETS_NEEDED + (not _has_table(anatomy))
        return (
            f"sequences of {shortest} tokens" if tokens_of(anatomy).shape[-1] < shortest else None
        )

    def measure(self, block: Block) -> Measured:
        if (scores := block.activations.offset_scores) is not None:
            profile = scores[..., :_SHOWN_OFFSETS]
        else:
            attention = attention_of(block)
            profile = attention_profile(attention.flatten(2, 3)).unflatten(1, attention.shape[2:4])
        zigzag = even_odd(profile)
        return {
            "profile": ("layer head offset", profile),
            "even_odd": ("layer head", zigzag.score),
            "agreement": ("layer head", zigzag.agreement),
        }

    def finish(self, nodes: dict[str, xr.Dataset], checkpoints: Checkpoints) -> None:
        kind = "scores" if _has_table(checkpoints.anatomy) else "log attention"
        nodes[""]["profile"].attrs["kind"] = kind
        nodes[""].attrs["kind"] = kind


def _has_table(anatomy: Anatomy) -> bool:
    return "offset_scores" in anatomy.outputs
