"""Conjugacy classes and the character table, computed from a Cayley table alone."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.integer]
Characters = NDArray[np.complex128]


def conjugacy_classes(table: Indices, inverse: Indices) -> Indices:
    """Each element's class. Classes are numbered by their first element."""
    classes = np.full(len(table), -1)
    count = 0
    for element in range(len(table)):
        if classes[element] < 0:
            classes[table[table[:, element], inverse]] = count
            count += 1
    return classes


def character_table(
    table: Indices, inverse: Indices, classes: Indices, identity: int
) -> Characters:
    """The irreducible characters as `[irrep, class]`, in no particular order.

    Convolution with a class function c multiplies each character by a scalar, so the characters
    are its eigenvectors (Burnside). A random c separates the eigenvalues, and c(g⁻¹) = conj c(g)
    makes the operator Hermitian, so that they come out orthogonal to rounding error.
    """
    _, leaders, sizes = np.unique(classes, return_index=True, return_counts=True)
    count = len(sizes)
    draw = np.random.default_rng(0).normal(size=(count, 2)) @ np.array([1, 1j])
    kernel = draw + draw[classes[inverse[leaders]]].conj()

    operator = np.zeros((count, count), complex)
    for row, leader in enumerate(leaders):
        np.add.at(operator[row], classes, kernel[classes[table[leader, inverse]]])
    root = np.sqrt(sizes)
    _, vectors = np.linalg.eigh(root[:, None] * operator / root)

    characters = vectors.T / root * np.sqrt(len(table))
    at_identity = characters[:, classes[identity], None]
    characters *= np.abs(at_identity) / at_identity
    return np.asarray(_snapped(characters.real) + 1j * _snapped(characters.imag))


def _snapped(values: NDArray[np.float64]) -> NDArray[np.float64]:
    whole = np.round(values)
    return np.where(np.abs(values - whole) < 1e-9, whole, values) + 0.0
