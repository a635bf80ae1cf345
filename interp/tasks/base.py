"""What the trainer and the analysis ask of a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from interp.groups import Group
from interp.options import Options

InputKind = Literal["pairs", "bits", "tokens"]


class Batch(NamedTuple):
    """Inputs with their class labels. A parity of +1 is class 1."""

    inputs: Tensor
    labels: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.inputs.to(device), self.labels.to(device))

    def rows(self, chosen: Tensor | slice) -> "Batch":
        return Batch(self.inputs[chosen], self.labels[chosen])


class Task(ABC):
    """A task whose fixed parts were drawn on the CPU, so that they are alike on every device."""

    features: int
    """The number of group elements, bits or symbols."""
    classes: int
    length: int = 1
    """The number of positions in a sequence."""

    test: Batch | None = None
    """Held-out data for the `test_` metrics."""
    probe: Batch
    """What the analysis runs each checkpoint on."""
    train_mask: Tensor | None = None
    """Which rows of `probe` are training data."""

    group: Group | None = None
    support: tuple[int, ...] | None = None
    ngram: int | None = None
    """The order of the counting strategy that is optimal."""
    truth: Tensor | None = None
    """For each sequence of `probe`, the true distribution of the token after its last."""

    @abstractmethod
    def batch(self, size: int | None, generator: torch.Generator) -> Batch:
        """Training data, made on the task's device without waiting for it. None is all of it."""


class TaskConfig(Options, ABC):
    """The `[task]` section of a recipe."""

    kind: str
    inputs: ClassVar[InputKind]

    @property
    def is_finite(self) -> bool:
        """Whether there is a fixed training set, so that a full batch has a meaning."""
        return False

    @abstractmethod
    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        """Draw the task's fixed parts from a CPU `generator`."""


def minibatch(data: Batch, size: int | None, generator: torch.Generator) -> Batch:
    """`size` rows of a finite training set, drawn with replacement; all of it for None."""
    if size is None:
        return data
    count, device = len(data.labels), data.labels.device
    return data.rows(torch.randint(count, (size,), generator=generator, device=device))
