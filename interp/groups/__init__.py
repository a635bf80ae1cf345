"""Finite groups, their character tables and the Fourier transform on them."""

from interp.groups.custom import from_permutations, from_table
from interp.groups.group import Group, Irrep
from interp.groups.parsing import get_group

__all__ = ["Group", "Irrep", "from_permutations", "from_table", "get_group"]
