"""The named families: how each numbers its elements and names its irreps."""

from collections.abc import Iterator

import numpy as np

from interp.groups.characters import Characters, Indices
from interp.groups.group import Group
from interp.groups.partitions import partition_character, partition_name, partitions
from interp.groups.permutations import composition_table, cycle_type, lexicographic


def symmetric(degree: int) -> Group:
    """S_n in lexicographic order, with irreps named by partition."""
    elements = lexicographic(degree)

    def namer(group: Group, characters: Characters) -> list[tuple[int, str]]:
        return [(rows[0], name) for name, rows in _restrictions(elements, characters)]

    return Group(f"S{degree}", len(elements), lambda: composition_table(elements), namer)


def _restrictions(elements: Indices, characters: Characters) -> Iterator[tuple[str, list[int]]]:
    """Each irrep of S_n by name, with the rows of `characters` that it contains."""
    types = [cycle_type(element) for element in elements]
    for partition in partitions(elements.shape[1]):
        known = np.array([partition_character(partition, cycles) for cycles in types])
        multiplicity = (characters @ known).real / len(elements)
        yield partition_name(partition), np.flatnonzero(multiplicity > 0.5).tolist()
