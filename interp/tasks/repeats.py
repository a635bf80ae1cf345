"""Repeated random tokens, which only copying from earlier in the sequence can predict."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task, TaskConfig

_PROBE_SEQUENCES = 64


class RepeatsConfig(TaskConfig):
    inputs: ClassVar[InputKind] = "tokens"

    symbols: int = Field(32, ge=3, le=100_000)
    length: int = Field(32, ge=8, le=4096)
    shortest: int = Field(4, ge=1)
    longest: int = Field(16, ge=1)
    """The period varies from `shortest` to this, so that no fixed offset solves the task."""
    test_size: int = Field(256, ge=1, le=100_000)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.shortest <= self.longest < min(self.symbols, self.length - 1):
            raise ValueError(
                "task.longest must be from task.shortest up, and below task.symbols and task.length − 1"
            )
        return self

    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        return Repeats(self, generator, device)


class Repeats(Task):
    """Token 0 begins each sequence, and a row of distinct tokens then repeats to its end."""

    def __init__(
        self, config: RepeatsConfig, generator: torch.Generator, device: torch.device
    ) -> None:
        self.features = self.classes = config.symbols
        self.length, self._config, self._device = config.length, config, device
        test = self._sequences(config.test_size, generator, torch.device("cpu"))
        self.test, self.probe = test.to(device), test.rows(slice(_PROBE_SEQUENCES))

    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        assert size is not None
        return self._sequences(size, generator, self._device)

    def _sequences(self, count: int, generator: torch.Generator, device: torch.device) -> Batch:
        config = self._config
        rows = (
            torch.rand(count, config.symbols - 1, generator=generator, device=device)
            .topk(config.longest)
            .indices
            + 1
        )
        periods = torch.randint(
            config.shortest, config.longest + 1, (count, 1), generator=generator, device=device
        )
        labels = rows.gather(1, torch.arange(self.length, device=device) % periods)
        return Batch(torch.nn.functional.pad(labels[:, :-1], (1, 0)), labels)


def repeated_tokens(vocabulary: int, bos: int = 0, period: int = 50, sequences: int = 8) -> Tensor:
    """What language models are scored on: BOS, then `period` distinct random tokens twice. Seeded."""
    generator = torch.Generator().manual_seed(0)
    rows = torch.stack(
        [torch.randperm(vocabulary - 1, generator=generator)[:period] for _ in range(sequences)]
    )
    rows += rows >= bos
    return torch.cat([torch.full((sequences, 1), bos), rows, rows], 1)
