"""What is known of a tensor without reading it."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor


class TensorSpec(NamedTuple):
    """A tensor's shape and type in one checkpoint."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> TensorSpec:
        return cls(tuple(tensor.shape), tensor.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def shape_name(self) -> str:
        return " x ".join(map(str, self.shape)) or "scalar"

    def __str__(self) -> str:
        return f"{self.shape_name}, {self.dtype_name}"
