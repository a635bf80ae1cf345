"""Activation functions, among them four with which one neuron can compute a parity of k bits.

Those four pass through (k, 1), (k − 2, −1), ... (−k, ±1), so they turn the sum of the k bits into
their product.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor

Activation = Literal["relu", "tanh", "polynomial", "zigzag", "oscillating", "triangle", "sinusoid"]


def activation(name: Activation, degree: int) -> Callable[[Tensor], Tensor]:
    """The function of that name, for a parity of `degree` bits where it depends on one.

    >>> activation("zigzag", 3)(torch.tensor([3.0, 1.0, -1.0, -3.0]))
    tensor([ 1., -1.,  1., -1.])
    """
    if name in ("relu", "tanh"):
        return torch.relu if name == "relu" else torch.tanh
    return partial(_BY_DEGREE[name], k=degree)


def _polynomial(z: Tensor, k: int) -> Tensor:
    return z.pow(k)


def _triangle(z: Tensor, k: int) -> Tensor:
    return ((z - k) % 4 - 2).abs() - 1


def _zigzag(z: Tensor, k: int) -> Tensor:
    """The triangle wave between ±k, and flat beyond."""
    return _triangle(z.clamp(-k, k), k)


def _sinusoid(z: Tensor, k: int) -> Tensor:
    return torch.cos(math.pi / 2 * (z - k))


def _oscillating(z: Tensor, k: int) -> Tensor:
    """The polynomial of degree k through the points: Σⱼ (−2)ʲ C(t, j), with t = (k − z) / 2."""
    t, value = (k - z) / 2, torch.ones_like(z)
    for j in range(k, 0, -1):
        value = 1 - 2 * (t - j + 1) / j * value
    return value


_BY_DEGREE = {
    "polynomial": _polynomial,
    "zigzag": _zigzag,
    "oscillating": _oscillating,
    "triangle": _triangle,
    "sinusoid": _sinusoid,
}
