"""Finite groups, their character tables and the Fourier transform on them."""

from interp.groups.group import Group, Irrep
from interp.groups.parsing import get_group

__all__ = ["Group", "Irrep", "get_group"]
