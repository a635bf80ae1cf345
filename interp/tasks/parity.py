"""Sparse parity: the product of k of n random signs."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task, TaskConfig, minibatch

_MOST_ENUMERATED = 18


class ParityConfig(TaskConfig):
    inputs: ClassVar[InputKind] = "bits"

    bits: int = Field(ge=2, le=100_000)
    degree: int = Field(ge=1)
    test_size: int = Field(4096, ge=1, le=10_000_000)
    exhaustive: bool = False
    """Train on all 2^bits inputs, as the margin theorem has it, in place of fresh ones."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.degree > self.bits:
            raise ValueError(f"task.degree = {self.degree} is more than task.bits = {self.bits}")
        if self.exhaustive and self.bits > _MOST_ENUMERATED:
            raise ValueError(f"task.exhaustive needs task.bits of at most {_MOST_ENUMERATED}")
        return self

    @property
    def is_finite(self) -> bool:
        return self.exhaustive

    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        return Parity(self, generator, device)


class Parity(Task):
    """The support is drawn from the seed."""

    classes = 2

    def __init__(
        self, config: ParityConfig, generator: torch.Generator, device: torch.device
    ) -> None:
        self.features = config.bits
        support = torch.randperm(config.bits, generator=generator)[: config.degree].sort().values
        self.support = tuple(support.tolist())
        self._support = support.to(device)
        self._train: Batch | None = None
        if config.exhaustive:
            digits = torch.arange(2**config.bits)[:, None] >> torch.arange(config.bits) & 1
            self.probe = _labelled(2.0 * digits - 1, support)
            self.train_mask = torch.ones(len(digits), dtype=torch.bool)
            self._train = self.probe.to(device)
        else:
            self.probe = _examples(config.test_size, config.bits, support, generator)
            self.test = self.probe.to(device)

    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        if self._train:
            return minibatch(self._train, size, generator)
        assert size is not None
        return _examples(size, self.features, self._support, generator)


def _examples(count: int, bits: int, support: Tensor, generator: torch.Generator) -> Batch:
    draws = torch.rand(count, bits, generator=generator, device=support.device)
    return _labelled(torch.where(draws < 0.5, -1.0, 1.0), support)


def _labelled(signs: Tensor, support: Tensor) -> Batch:
    return Batch(signs, (signs[:, support].prod(-1) > 0).long())
