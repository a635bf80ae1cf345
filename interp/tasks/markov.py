"""In-context Markov chains: every sequence has its own transition probabilities."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task, TaskConfig

_MOST_CONTEXTS = 256
_PROBE_SEQUENCES = 256


class MarkovConfig(TaskConfig):
    inputs: ClassVar[InputKind] = "tokens"

    symbols: int = Field(2, ge=2)
    length: int = Field(64, ge=8, le=4096)
    ngram: int = Field(2, ge=2, le=8)
    test_size: int = Field(512, ge=1, le=100_000)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.symbols ** (self.ngram - 1) > _MOST_CONTEXTS:
            raise ValueError(f"task.symbols^(task.ngram − 1) may be at most {_MOST_CONTEXTS}")
        return self

    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        return Markov(self, generator, device)


class Markov(Task):
    """Each token depends on the n−1 before it. A chain starts from its stationary distribution."""

    def __init__(
        self, config: MarkovConfig, generator: torch.Generator, device: torch.device
    ) -> None:
        self.features = self.classes = config.symbols
        self.length, self.ngram = config.length, config.ngram
        self._contexts = config.symbols ** (config.ngram - 1)
        self._device = device
        test, truth = self._sequences(config.test_size, generator, torch.device("cpu"))
        self.test = test.to(device)
        self.probe, self.truth = test.rows(slice(_PROBE_SEQUENCES)), truth[:_PROBE_SEQUENCES]

    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        assert size is not None
        return self._sequences(size, generator, self._device)[0]

    def _sequences(
        self, count: int, generator: torch.Generator, device: torch.device
    ) -> tuple[Batch, Tensor]:
        # Normalised exponentials are Dirichlet(1).
        draws = torch.rand(count, self._contexts, self.features, generator=generator, device=device)
        rows = 1e-12 - torch.log1p(-draws)
        rows = rows / rows.sum(-1, keepdim=True)
        contexts = sample_contexts(rows, self.length + 1, generator)
        tokens = contexts % self.features
        truth = rows[torch.arange(count, device=device), contexts[:, -2]]
        return Batch(tokens[:, :-1], tokens[:, 1:]), truth


def sample_contexts(rows: Tensor, length: int, generator: torch.Generator) -> Tensor:
    """Run the chains `rows[chain, context, symbol]` from their stationary distributions.

    A context is the last n−1 tokens as a number in base `symbols`, the newest as its last digit.
    """
    count, contexts, symbols = rows.shape
    device = rows.device
    shifted = torch.arange(contexts, device=device) * symbols % contexts
    successors = shifted[:, None] + torch.arange(symbols, device=device)
    transition = rows.new_zeros(count, contexts, contexts)
    transition.scatter_(-1, successors.expand_as(rows), rows)

    draws = torch.rand(count, length, generator=generator, device=device)
    start = (draws[:, :1] >= stationary(transition).cumsum(-1)[:, :-1]).sum(-1)
    # moves[chain, t, context] is where that context would go at time t. Composing them by
    # doubling takes log(length) operations where a loop would take `length`.
    thresholds = rows.cumsum(-1)[:, None, :, :-1]
    moves = shifted + (draws[:, :, None, None] >= thresholds).sum(-1)
    moves[:, 0] = start[:, None]
    span = 1
    while span < length:
        moves = torch.cat([moves[:, :span], moves[:, span:].gather(-1, moves[:, :-span])], 1)
        span *= 2
    return moves[..., 0]


def stationary(transition: Tensor) -> Tensor:
    """The stationary distribution, from 2¹⁶ lazy steps: a linear solve would wait for the device."""
    power = (transition + torch.eye(transition.shape[-1], device=transition.device)) / 2
    for _ in range(16):
        power = power @ power
        power = power / power.sum(-1, keepdim=True)
    return power.mean(-2)
