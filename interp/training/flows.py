"""The gradient flows of feature-learning theory, in discrete steps."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class ProjectedDescent(torch.optim.Optimizer):
    """Descent that keeps each row w of one matrix at wᵀMw = 1. Without a `metric`, M = I.

    That is spherical gradient descent. With M the inputs' covariance it is the normalised flow
    dw = −⟨w, Mw⟩ M⁻¹∇R of σ(⟨x, w⟩ / ‖M^½ w‖), which does not depend on the length of w.
    """

    def __init__(self, weights: Tensor, metric: Tensor | None = None) -> None:
        super().__init__([weights], {"lr": 0.0})
        self._weights, self._metric = weights, metric
        self._inverse = None if metric is None else torch.linalg.pinv(metric, hermitian=True)
        self._normalise()

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        weights, gradient = self._weights, self._weights.grad
        assert gradient is not None
        natural = gradient if self._inverse is None else gradient @ self._inverse
        tangent = natural - weights * (weights * gradient).sum(-1, keepdim=True)
        weights.sub_(tangent, alpha=self.param_groups[0]["lr"] * len(weights))
        self._normalise()

    @torch.no_grad()
    def _normalise(self) -> None:
        image = self._weights if self._metric is None else self._weights @ self._metric
        self._weights /= (self._weights * image).sum(-1, keepdim=True).sqrt()


class Langevin(torch.optim.Optimizer):
    """Mean-field Langevin descent: dω = −(N∇R + decay · ω) dt + √(2 · temperature) dW.

    `noise` gives each step's generator, so that a resumed run needs no random state.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        width: int,
        decay: float,
        temperature: float,
        noise: Callable[[int], torch.Generator],
    ) -> None:
        super().__init__(list(parameters), {"lr": 0.0})
        self._width, self._decay, self._temperature, self._noise = width, decay, temperature, noise

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, parameters = self.param_groups[0]["lr"], self.param_groups[0]["params"]
        count = self.state[parameters[0]].setdefault("step", torch.zeros((), dtype=torch.int64))
        generator = self._noise(int(count))
        count += 1
        for each in parameters:
            kick = torch.randn(each.shape, generator=generator, device=each.device)
            each.mul_(1 - rate * self._decay).sub_(each.grad, alpha=rate * self._width)
            each.add_(kick, alpha=(2 * rate * self._temperature) ** 0.5)
