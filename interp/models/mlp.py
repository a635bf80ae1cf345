"""One hidden layer on a vector of bits: f(x) = uᵀ relu(Wx + b) + β."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from interp.errors import InputError
from interp.models.anatomy import Activations, Anatomy, Weights
from interp.models.base import Model, ModelConfig, Sizes, uniform


class MLPConfig(ModelConfig):
    inputs: ClassVar[str] = "bits"

    width: int = Field(ge=1, le=1_000_000)
    sparsity: int = Field(0, ge=0)
    """Start each neuron with this many input weights at 1 and the rest at 0; 0 is dense."""

    def build(self, sizes: Sizes, generator: torch.Generator) -> Model:
        if self.sparsity > sizes.features:
            raise InputError(
                f"model.sparsity = {self.sparsity} is more than the {sizes.features} input bits."
            )
        return MLP(self, sizes, generator)


class MLP(Model):
    """Dense weights start as PyTorch's linear layers do. The one logit's sign is the answer."""

    def __init__(self, config: MLPConfig, sizes: Sizes, generator: torch.Generator) -> None:
        super().__init__()
        width, bits = config.width, sizes.features
        self.W_in = uniform(generator, width, bits, bound=bits**-0.5)
        if config.sparsity:
            chosen = self.W_in.topk(config.sparsity).indices
            self.W_in = nn.Parameter(torch.zeros_like(self.W_in).scatter(1, chosen, 1.0))
        self.b_in = uniform(generator, width, bound=bits**-0.5)
        self.W_out = uniform(generator, width, 1, bound=width**-0.5)
        self.b_out = uniform(generator, 1, bound=width**-0.5)

    def trace(self, inputs: Tensor) -> Activations:
        hidden = nn.functional.linear(inputs, self.W_in, self.b_in).relu()
        return Activations(hidden @ self.W_out + self.b_out, hidden)

    def anatomy(self) -> Anatomy:
        return Anatomy(
            bit_weights={"in": Weights.stored("W_in", ("W_out", 0))},
            forward=self.run,
            outputs=frozenset({"logits", "hidden"}),
        )
