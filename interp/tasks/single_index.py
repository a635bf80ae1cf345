"""A real target that depends on one direction of Gaussian inputs with a spiked covariance."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor

from interp.tasks.base import Batch, InputKind, Task
from interp.tasks.sampled import SampledConfig, SampledTask

# Each has mean 0 on a standard Gaussian.
_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda z: z.relu() - (2 * math.pi) ** -0.5,
    "abs": lambda z: z.abs() - (2 / math.pi) ** 0.5,
    "tanh": torch.tanh,
}


class SingleIndexConfig(SampledConfig):
    inputs: ClassVar[InputKind] = "vectors"

    dimension: int = Field(ge=2, le=100_000)
    link: Literal["relu", "abs", "tanh"] | list[float] = "relu"
    """A name, or the coefficients of the Hermite polynomials Heₖ/√k! from degree 1 up."""
    spike: float = Field(0.0, ge=0, le=1e12)
    """θ in the covariance I + θμμᵀ."""
    alignment: float = Field(1.0, ge=0, le=1)
    """⟨μ, β⟩, where β is the target's direction."""
    noise: float = Field(0.0, ge=0, le=1e12)
    """The standard deviation of the noise on the training labels."""

    @field_validator("link", mode="before")
    @classmethod
    def _is_a_link(cls, link: Any) -> Any:
        listed = isinstance(link, list) and len(link) <= 16 and any(link)
        if not (listed or (isinstance(link, str) and link in _LINKS)):
            raise ValueError(
                "give relu, abs, tanh, or up to 16 Hermite coefficients such as [1, 0, 1]"
            )
        return link

    def build(self, generator: torch.Generator, device: torch.device) -> Task:
        return SingleIndex(self, generator, device)


class SingleIndex(SampledTask):
    """y = σ*(⟨x, β⟩ / √(1 + θ⟨μ, β⟩²)), so that the link always sees a standard Gaussian."""

    classes = 1

    def __init__(
        self, config: SingleIndexConfig, generator: torch.Generator, device: torch.device
    ) -> None:
        self.features, self._config = config.dimension, config
        link = config.link
        self._link = _LINKS[link] if isinstance(link, str) else partial(_hermite_sum, link)
        target, aside = torch.linalg.qr(torch.randn(self.features, 2, generator=generator)).Q.T
        spike = config.alignment * target + (1 - config.alignment**2) ** 0.5 * aside
        self._target, axes = target, torch.stack([target, spike])
        self._axes = {"cpu": axes, device.type: axes.to(device)}
        super().__init__(config, generator, device)
        self.probe = Batch(self.probe.inputs, self._clean(self.probe.inputs))
        self.test = self.probe.to(device)

    def draw(self, count: int, generator: torch.Generator, device: torch.device) -> Batch:
        drawn = torch.randn(count, self.features + 1, generator=generator, device=device)
        white, spike = drawn[:, 1:], self._axes[device.type][1]
        inputs = white + ((1 + self._config.spike) ** 0.5 - 1) * (white @ spike)[:, None] * spike
        return Batch(inputs, self._clean(inputs) + self._config.noise * drawn[:, 0])

    def anatomy(self) -> dict[str, Any]:
        return {"direction": self._target, "link": self._link}

    def _clean(self, inputs: Tensor) -> Tensor:
        variance = 1 + self._config.spike * self._config.alignment**2
        return self._link(inputs @ self._axes[inputs.device.type][0] / variance**0.5)


def _hermite_sum(coefficients: Sequence[float], z: Tensor) -> Tensor:
    terms = [
        each / math.factorial(degree) ** 0.5 * torch.special.hermite_polynomial_he(z, degree)
        for degree, each in enumerate(coefficients, 1)
    ]
    return torch.stack(terms).sum(0)
