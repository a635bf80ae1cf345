"""Σᵢ (uᵢ[a] + vᵢ[b])² wᵢ on all pairs at once, with its gradient written out.

Only the cross term 2 uᵢ[a] vᵢ[b] needs the grid. It is made a few rows of a at a time, which stay in
the CPU's cache, and made again for the gradient in place of being stored.
"""

from typing import Any

import torch
from torch import Tensor

_TILE_ENTRIES = 1 << 19


def quadratic_logits(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    """`[a·|G| + b, label]`, from weights `[neuron, element]`."""
    u, v = left.T.contiguous(), right.T.contiguous()
    cross: Tensor = _Cross.apply(2 * u, v, out)  # type: ignore[no-untyped-call]
    return (cross + (u.square() @ out)[:, None] + v.square() @ out).flatten(0, 1)


class _Cross(torch.autograd.Function):
    """Σᵢ u[a,i] v[b,i] w[i,c]."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(u, v, w)
        return torch.cat([(rows[:, None] * v) @ w for rows in u.split(_rows(v))])

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        u, v, w = ctx.saved_tensors
        by_u, by_v, by_w = [], torch.zeros_like(v), w.new_zeros(w.T.shape)
        for rows, upstream in zip(u.split(_rows(v)), given[0].split(_rows(v)), strict=True):
            by_w.addmm_(upstream.flatten(0, 1).T, (rows[:, None] * v).flatten(0, 1))
            by_product = upstream @ w.T
            by_u.append((by_product * v).sum(1))
            by_v += by_product.mul_(rows[:, None]).sum(0)
        return torch.cat(by_u), by_v, by_w.T


def _rows(v: Tensor) -> int:
    return max(1, _TILE_ENTRIES // v.numel()) if v.is_cpu else len(v)
