"""In-context Markov chains: every sequence has its own transition probabilities."""

from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task, TaskConfig

Prior = Literal["dirichlet", "doubly-stochastic", "identical-rows", "mixed"]
_SINKHORN_ROUNDS = 40
_MOST_CONTEXTS = 256
_PROBE_SEQUENCES = 256


class MarkovConfig(TaskConfig):
    inputs: ClassVar[InputKind] = "tokens"

    symbols: int = Field(2, ge=2)
    length: int = Field(64, ge=8, le=4096)
    ngram: int = Field(2, ge=2, le=8)
    prior: Prior = "dirichlet"
    mix: float = Field(0.5, ge=0, le=1)
    """The share of identical-row chains in the mixed prior; the rest are doubly stochastic."""
    test_prior: Prior | Literal["same"] = "same"
    test_size: int = Field(512, ge=1, le=100_000)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.symbols ** (self.ngram - 1) > _MOST_CONTEXTS:
            raise ValueError(f"task.symbols^(task.ngram − 1) may be at most {_MOST_CONTEXTS}")
        if self.ngram > 2 and {self.prior, self.test_prior} & {"doubly-stochastic", "mixed"}:
            raise ValueError("a doubly stochastic or mixed prior needs task.ngram = 2")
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
        self._prior, self._mix = config.prior, config.mix
        test_prior = config.prior if config.test_prior == "same" else config.test_prior
        test, truth = self._sequences(test_prior, config.test_size, generator, torch.device("cpu"))
        self.test = test.to(device)
        self.probe, self.truth = test.rows(slice(_PROBE_SEQUENCES)), truth[:_PROBE_SEQUENCES]

    def anatomy(self) -> dict[str, Any]:
        return {"ngram": self.ngram}

    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        assert size is not None
        return self._sequences(self._prior, size, generator, self._device)[0]

    def _sequences(
        self, prior: Prior, count: int, generator: torch.Generator, device: torch.device
    ) -> tuple[Batch, Tensor]:
        # Normalised exponentials are Dirichlet(1).
        draws = torch.rand(count, self._contexts, self.features, generator=generator, device=device)
        rows = 1e-12 - torch.log1p(-draws)
        rows = rows / rows.sum(-1, keepdim=True)
        if prior != "dirichlet":
            alike = torch.rand(count, 1, 1, generator=generator, device=device) < self._mix
            identical = rows[:, :1].expand_as(rows)
            if prior == "identical-rows":
                rows = identical
            else:
                rows = torch.where(alike & (prior == "mixed"), identical, doubly_stochastic(rows))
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


def doubly_stochastic(rows: Tensor) -> Tensor:
    """Scale columns and rows in turn until both sum to 1 (Sinkhorn), so that unigrams say nothing.

    The result is not quite uniform on the doubly stochastic matrices, which has no quick sampler.
    """
    for _ in range(_SINKHORN_ROUNDS):
        rows = rows / rows.sum(-2, keepdim=True)
        rows = rows / rows.sum(-1, keepdim=True)
    return rows


def stationary(transition: Tensor) -> Tensor:
    """The stationary distribution, from 2¹⁶ lazy steps: a linear solve would wait for the device."""
    power = (transition + torch.eye(transition.shape[-1], device=transition.device)) / 2
    for _ in range(16):
        power = power @ power
        power = power / power.sum(-1, keepdim=True)
    return power.mean(-2)
