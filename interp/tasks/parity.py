"""Sparse parity: the product of k of n random signs."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task, TaskConfig


class ParityConfig(TaskConfig):
    inputs: ClassVar[InputKind] = "bits"

    bits: int = Field(ge=2, le=100_000)
    degree: int = Field(ge=1)
    test_size: int = Field(4096, ge=1, le=10_000_000)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.degree > self.bits:
            raise ValueError(f"task.degree = {self.degree} is more than task.bits = {self.bits}")
        return self

    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        return Parity(self, generator, device)


class Parity(Task):
    """Fresh examples at every step. The support is drawn from the seed."""

    classes = 2

    def __init__(
        self, config: ParityConfig, generator: torch.Generator, device: torch.device
    ) -> None:
        self.features = config.bits
        support = torch.randperm(config.bits, generator=generator)[: config.degree].sort().values
        self.support = tuple(support.tolist())
        self._support = support.to(device)
        self.probe = _examples(config.test_size, config.bits, support, generator)
        self.test = self.probe.to(device)

    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        assert size is not None
        return _examples(size, self.features, self._support, generator)


def _examples(count: int, bits: int, support: Tensor, generator: torch.Generator) -> Batch:
    draws = torch.rand(count, bits, generator=generator, device=support.device)
    signs = torch.where(draws < 0.5, -1.0, 1.0)
    return Batch(signs, (signs[:, support].prod(-1) > 0).long())
