"""The `[train]` section as a torch optimiser, a learning rate and a penalty."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from interp.models.anatomy import Homogeneous, State
from interp.recipes.schema import TrainConfig


def make_optimizer(config: TrainConfig, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    """All of these treat each weight alone, so they serve a stack of models as they serve one."""
    parameters = list(parameters)
    if config.optimizer == "sgd":
        return torch.optim.SGD(parameters, config.lr, weight_decay=config.weight_decay)
    kind = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
    return kind(
        parameters,
        config.lr,
        betas=(0.9, config.beta2),
        weight_decay=config.weight_decay,
        fused=parameters[0].device.type in ("cpu", "cuda"),
    )


def learning_rate(config: TrainConfig, step: int) -> float:
    rate = config.lr * 2.0 ** sum(step >= at for at in config.double_lr_at)
    if config.lr_schedule == "cosine":
        return rate * (1 + math.cos(math.pi * step / config.steps)) / 2
    return rate


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    """One update."""
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def penalty(homogeneous: Homogeneous, state: State) -> Tensor:
    """Σᵢ‖ωᵢ‖^ν, summed over any leading axes too."""
    squares = torch.stack([part.compute(state).square().sum(-1) for part in homogeneous.parts])
    return squares.sum(0).pow(homogeneous.degree / 2).sum()
