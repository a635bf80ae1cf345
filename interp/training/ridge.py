"""Ridge regression with an intercept, in float64. Leave-one-out error chooses the penalty."""

from typing import NamedTuple

import torch
from torch import Tensor

from interp.probes.tensors import in_float64

_PENALTIES = torch.logspace(-9, 1, 21).tolist()  # times the largest eigenvalue
_BANDWIDTHS = (0.25, 1.0, 4.0)  # times the mean squared distance between examples


class _Fit(NamedTuple):
    error: float
    dual: Tensor
    """`[example, output]`: each training example's weight in a prediction."""


def ridge(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The weights `[feature, output]` and the intercept."""
    features, targets = in_float64(features), in_float64(targets)
    centred = features - features.mean(0)
    basis, sizes, _ = torch.linalg.svd(centred, full_matrices=False)
    weights = centred.T @ _fit(basis, sizes.square(), targets).dual
    return weights, targets.mean(0) - features.mean(0) @ weights


def kernel_ridge(inputs: Tensor, targets: Tensor, queries: Tensor) -> Tensor:
    """Predictions at `queries`, by the Gaussian kernel of the best of three bandwidths."""
    inputs, targets, queries = in_float64(inputs), in_float64(targets), in_float64(queries)
    within, across = (torch.cdist(each, inputs).square() for each in (inputs, queries))
    fits = []
    for factor in _BANDWIDTHS:
        gram, cross = (torch.exp(-each / (factor * within.mean())) for each in (within, across))
        gram, cross = (_centred(each - gram.mean(0)) for each in (gram, cross))
        powers, basis = torch.linalg.eigh(gram)
        error, dual = _fit(basis, powers.clamp(min=0), targets)
        fits.append((error, cross @ dual + targets.mean(0)))
    return min(fits, key=lambda fit: fit[0])[1]


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(1, keepdim=True)


def _fit(basis: Tensor, powers: Tensor, targets: Tensor) -> _Fit:
    """From the eigenvectors and eigenvalues of the centred Gram matrix."""
    centred, squares, fits = targets - targets.mean(0), basis.square(), []
    parts, largest = basis.T @ centred, float(powers.max()) or 1.0
    for penalty in _PENALTIES:
        kept = powers / (powers + penalty * largest)
        leverage = squares @ kept + 1 / len(basis)
        left_out = (centred - basis @ (kept[:, None] * parts)) / (1 - leverage[:, None])
        dual = basis @ (parts / (powers + penalty * largest)[:, None])
        fits.append(_Fit(float(left_out.square().mean().nan_to_num(torch.inf)), dual))
    return min(fits, key=lambda fit: fit.error)


def as_targets(labels: Tensor, classes: int) -> Tensor:
    """`[example, output]`: what the square loss wants the logits to be."""
    if classes > 2:
        return torch.nn.functional.one_hot(labels, classes).float()
    return labels[:, None] if labels.is_floating_point() else 2.0 * labels[:, None] - 1
