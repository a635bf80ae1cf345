"""An attention-only transformer with Shaw's relative positions, under TransformerLens's names."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from interp.models.anatomy import Activations, Anatomy
from interp.models.base import Model, ModelConfig, Sizes, normal


class AttentionOnlyConfig(ModelConfig):
    inputs: ClassVar[str] = "tokens"

    layers: int = Field(2, ge=1, le=64)
    heads: int = Field(1, ge=1)
    d_model: int = Field(16, ge=1, le=16_384)
    init_std: float = Field(0.02, gt=0)
    """Of every weight but the token embeddings, which are N(0, 1)."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.d_model % self.heads:
            raise ValueError(
                f"model.heads = {self.heads} must divide model.d_model = {self.d_model}"
            )
        return self

    def build(self, sizes: Sizes, generator: torch.Generator) -> Model:
        return AttentionOnly(self, sizes, generator)


class Attention(nn.Module):
    """Causal attention with score[i,j] = qᵢ·(kⱼ + r[i−j]) / √d."""

    def __init__(
        self, config: AttentionOnlyConfig, length: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        heads, d_model, std = config.heads, config.d_model, config.init_std
        d_head = d_model // heads
        self.W_Q = normal(generator, heads, d_model, d_head, std=std)
        self.W_K = normal(generator, heads, d_model, d_head, std=std)
        self.W_V = normal(generator, heads, d_model, d_head, std=std)
        self.W_O = normal(generator, heads, d_head, d_model, std=std)
        self.W_rel = normal(generator, heads, length, d_head, std=std)

    def forward(self, stream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output, the pattern, and each query's score for each offset."""
        length, by_head = stream.shape[1], stream[:, None]
        queries = by_head @ self.W_Q * self.W_Q.shape[-1] ** -0.5
        by_offset = queries @ self.W_rel[:, :length].mT
        positions = torch.arange(length, device=stream.device)
        offsets = positions[:, None] - positions
        scores = queries @ (by_head @ self.W_K).mT
        scores = scores + by_offset.gather(-1, offsets.clamp(min=0).expand_as(scores))
        pattern = (scores + torch.where(offsets < 0, -torch.inf, 0.0)).softmax(-1)
        return (pattern @ (by_head @ self.W_V) @ self.W_O).sum(1), pattern, by_offset


class AttentionOnly(Model):
    """No LayerNorm, no MLP and no bias."""

    def __init__(
        self, config: AttentionOnlyConfig, sizes: Sizes, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.embed = nn.ParameterDict(
            {"W_E": normal(generator, sizes.features, config.d_model, std=1)}
        )
        self._layers = [Attention(config, sizes.length, generator) for _ in range(config.layers)]
        self.blocks = nn.ModuleList(nn.ModuleDict({"attn": layer}) for layer in self._layers)
        self.unembed = nn.ParameterDict(
            {"W_U": normal(generator, config.d_model, sizes.classes, std=config.init_std)}
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self._run(inputs)[0]

    def trace(self, inputs: Tensor) -> Activations:
        logits, patterns, by_offset = self._run(inputs)
        # Every symbol that occurs counts equally, so the first layer's profile is exactly the
        # mean over the vocabulary, whatever the sample.
        occurs = nn.functional.one_hot(inputs, len(self.embed["W_E"])).to(logits.dtype)
        weight = (occurs / occurs.sum((0, 1)).clamp(min=1)).sum(-1)
        weight = (weight / weight.sum())[:, None, None]
        offset_scores = torch.stack([(weight @ scores).sum(0)[:, 0] for scores in by_offset])
        return Activations(logits, attention=torch.stack(patterns, 1), offset_scores=offset_scores)

    def anatomy(self) -> Anatomy:
        return Anatomy(
            forward=self.run, outputs=frozenset({"logits", "attention", "offset_scores"})
        )

    def _run(self, tokens: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        stream = nn.functional.embedding(tokens, self.embed["W_E"])
        patterns, by_offset = [], []
        for layer in self._layers:
            output, pattern, scores = layer(stream)
            stream = stream + output
            patterns.append(pattern)
            by_offset.append(scores)
        return stream @ self.unembed["W_U"], patterns, by_offset
