"""The Fourier transform on a group, as one real orthogonal matrix."""

import numpy as np
from numpy.typing import NDArray

from interp.groups.group import Group


def fourier_basis(group: Group) -> NDArray[np.float64]:
    """Orthonormal columns over the elements, block after block in the order of `group.irreps`.

    The projectors P[g,h] = (d/|G|) χ(gh⁻¹) are orthogonal to each other, so Σ ρ·P_ρ has the
    eigenvalue ρ on block ρ, and one eigendecomposition sorts a basis into blocks.
    """
    kernel = np.zeros(group.order)
    for number, irrep in enumerate(group.irreps):
        kernel += number * irrep.dimension / group.order * irrep.character
    return np.asarray(np.linalg.eigh(kernel[group.table[:, group.inverse]])[1])
