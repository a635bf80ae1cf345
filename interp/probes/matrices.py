"""Measures of any weight matrix."""

from __future__ import annotations

import torch
from jaxtyping import Float
from torch import Tensor

from interp.probes.tensors import Array, as_real, in_float64, share_of

_SLAB_ENTRIES = 1 << 22


def singular_values(weights: Float[Array, "*batch row column"]) -> Float[Tensor, "*batch value"]:
    """All singular values, the largest first, to within 1e-7 of the largest.

    They come from the Gram matrix of the shorter side in float64, which is several times faster
    than an SVD and, summed in slabs, needs no float64 copy of a large matrix.

    >>> singular_values(torch.tensor([[0.0, 3.0], [2.0, 0.0], [0.0, 0.0]]))
    tensor([3., 2.], dtype=torch.float64)
    """
    matrix = as_real(weights, "weights", "row column")
    tall = matrix if matrix.shape[-2] >= matrix.shape[-1] else matrix.mT
    slabs = map(in_float64, tall.split(max(1, _SLAB_ENTRIES // tall.shape[-1]), -2))
    gram = (first := next(slabs)).mT @ first
    for slab in slabs:
        gram += slab.mT @ slab
    finite = gram.isfinite().all(-1, keepdim=True).all(-2, keepdim=True)
    values: Tensor = (
        torch.linalg.eigvalsh(torch.where(finite, gram, 0)).flip(-1).clamp(min=0).sqrt()
    )
    return torch.where(finite[..., 0], values, torch.nan)


def effective_rank(values: Float[Array, "*batch value"]) -> Float[Tensor, " *batch"]:
    """From singular values: exp of the entropy of σ / Σσ (Roy and Vetterli). 0 for a zero matrix.

    >>> effective_rank(torch.tensor([2.0, 2.0, 0.0]))
    tensor(2.)
    """
    sizes = as_real(values, "values", "value")
    total = sizes.sum(-1, keepdim=True)
    entropy: Tensor = torch.special.entr(share_of(sizes, total)).sum(-1)
    return entropy.exp() * (total[..., 0] != 0)
