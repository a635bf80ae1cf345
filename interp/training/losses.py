"""Losses on `[..., label]` logits and class labels. A single logit is the score of class 1."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from interp.probes.margin import accuracy


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.shape[-1] == 1:
        return functional.softplus(-_signed(logits, labels)).mean()
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


def hinge(logits: Tensor, labels: Tensor) -> Tensor:
    """max(0, 1 − yf), or for several logits the margin loss (1/k) Σ_wrong max(0, 1 + fᵢ − f_y)."""
    if logits.shape[-1] == 1:
        return (1 - _signed(logits, labels)).relu().mean()
    at = labels[..., None]
    return torch.scatter((1 + logits - logits.gather(-1, at)).relu(), -1, at, 0.0).mean()


def square(logits: Tensor, labels: Tensor) -> Tensor:
    """(y − f)² with y real or ±1, or for several logits the squared distance from the one-hot label."""
    if labels.is_floating_point():
        return (logits[..., 0] - labels).square().mean()
    if logits.shape[-1] == 1:
        return (1 - _signed(logits, labels)).square().mean()
    classes = torch.arange(logits.shape[-1], device=logits.device)
    return (logits - (labels[..., None] == classes).to(logits)).square().sum(-1).mean()


def scores(loss: str, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The loss, and for classes the accuracy."""
    found = {"loss": LOSSES[loss](logits, labels)}
    if not labels.is_floating_point():
        found["accuracy"] = accuracy(logits.detach(), labels).mean()
    return found


def _signed(logits: Tensor, labels: Tensor) -> Tensor:
    return logits[..., 0] * (2 * labels - 1)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": cross_entropy,
    "hinge": hinge,
    "square": square,
}

# For a single logit: minus each loss's derivative by the margin yf.
SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "cross_entropy": lambda margin: torch.sigmoid(-margin),
    "hinge": lambda margin: margin < 1,
    "square": lambda margin: 2 * (1 - margin),
}
