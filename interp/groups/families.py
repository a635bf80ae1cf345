"""The named families: how each numbers its elements and names its irreps."""

import string
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from itertools import product

import numpy as np

from interp.groups.characters import Characters, Indices
from interp.groups.group import Group
from interp.groups.partitions import partition_character, partition_name, partitions
from interp.groups.permutations import composition_table, cycle_type, lexicographic


def symmetric(degree: int) -> Group:
    """S_n in lexicographic order."""
    return _by_partition(f"S{degree}", lexicographic(degree))


def symmetric_as_sympy(degree: int) -> Group:
    """S_n as SymPy generates it, which published models use. Element 0 is not the identity."""
    from sympy.combinatorics import SymmetricGroup

    elements = [permutation.array_form for permutation in SymmetricGroup(degree).generate()]
    return _by_partition(f"S{degree}:sympy", np.array(elements))


def alternating(degree: int) -> Group:
    """A_n: the even permutations, in lexicographic order."""
    even = [row for row in lexicographic(degree) if (degree - len(cycle_type(row))) % 2 == 0]
    return _by_partition(f"A{degree}", np.array(even))


def dihedral(sides: int) -> Group:
    """D_n, of order 2n: element r + n·s is (r, s), and (r,s)(r′,s′) = (r + (−1)^s r′, s + s′)."""
    return Group(f"D{sides}", 2 * sides, partial(_flipping_table, sides, 0), _mulliken_names)


def quaternion(order: int) -> Group:
    """Q_4m: element r + 2m·s is aʳxˢ, where x² = aᵐ. For Q8 that is 1, i, −1, −i, j, k, −j, −k."""
    return Group(
        f"Q{order}", order, partial(_flipping_table, order // 2, order // 4), _mulliken_names
    )


class ProductGroup(Group):
    """A direct product, whose first factor is the most significant digit of an element's number."""

    def __init__(self, factors: Sequence[Group]) -> None:
        self._factors = factors
        name, order = "x".join(f.name for f in factors), int(np.prod([f.order for f in factors]))
        super().__init__(
            name, order, lambda: reduce(_product_table, (f.table for f in factors)), atlas_names
        )

    @cached_property
    def characters(self) -> dict[str, Characters]:
        return {
            "⊗".join(name for name, _ in parts): reduce(
                lambda a, b: np.outer(a, b).ravel(), (v for _, v in parts)
            )
            for parts in product(*(factor.characters.items() for factor in self._factors))
        }


def atlas_names(group: Group, characters: Characters) -> list[tuple[int, str]]:
    """By dimension and a letter, as `1a` and `3b`, in an order that relabelling keeps where it can.

    Irreps that only an automorphism tells apart follow the order of the elements.
    """
    orders = np.zeros(group.order, int)
    power: Indices = np.arange(group.order)
    for exponent in range(1, group.order + 1):
        orders[(power == group.identity) & (orders == 0)] = exponent
        if orders.all():
            break
        power = group.table[power, np.arange(group.order)]
    _, leaders, sizes = np.unique(group.classes, return_index=True, return_counts=True)
    # How often an element is a square separates more classes than order and size do.
    roots = np.bincount(np.diagonal(group.table), minlength=group.order)[leaders]
    kinds = list(zip(orders[leaders].tolist(), sizes.tolist(), roots.tolist(), strict=True))

    def key(row: int) -> tuple[object, ...]:
        real, imaginary = (
            _rounded(-part[row, leaders]) for part in (characters.real, characters.imag)
        )
        invariant = sorted(zip(kinds, real, strict=True))
        return round(characters[row, group.identity].real), invariant, real, imaginary

    names, seen = [], dict[int, int]()
    for row in sorted(range(len(characters)), key=key):
        dimension = round(characters[row, group.identity].real)
        lap, letter = divmod(seen.get(dimension, 0), 26)
        seen[dimension] = seen.get(dimension, 0) + 1
        names.append((row, f"{dimension}{string.ascii_lowercase[letter]}{lap or ''}"))
    return names


def _by_partition(name: str, elements: Indices) -> Group:
    def namer(group: Group, characters: Characters) -> list[tuple[int, str]]:
        # In A_n, conjugate partitions give one irrep, and a self-conjugate one splits into a and b.
        types, names = [cycle_type(element) for element in elements], dict[int, str]()
        for partition in partitions(elements.shape[1]):
            known = np.array([partition_character(partition, cycles) for cycles in types])
            rows = np.flatnonzero((characters @ known).real / len(elements) > 0.5).tolist()
            rows.sort(
                key=lambda row: (_rounded(-characters[row].real), _rounded(-characters[row].imag))
            )
            for row, suffix in zip(rows, "ab" if rows[1:] else [""], strict=True):
                names.setdefault(row, partition_name(partition) + suffix)
        return list(names.items())

    return Group(name, len(elements), lambda: composition_table(elements), namer)


def _flipping_table(turns: int, twist: int) -> Indices:
    """A rotation of order `turns` and a flip that inverts it, whose square is `twist` rotations."""
    flip, turn = np.divmod(np.arange(2 * turns, dtype=np.int32), turns)
    turned = turn[:, None] + (1 - 2 * flip[:, None]) * turn + twist * (flip[:, None] & flip)
    return np.asarray(turned % turns + turns * (flip[:, None] ^ flip))


def _mulliken_names(group: Group, characters: Characters) -> list[tuple[int, str]]:
    """A or B by the sign of a rotation, 1 or 2 by that of the flip; E_k turns by k steps."""
    turns, named = group.order // 2, []
    for row, character in enumerate(characters):
        if character[0].real > 1.5:
            letter, number = "E", round(np.arccos(character[1].real / 2) * turns / (2 * np.pi))
        else:
            flip = character[turns].real + character[turns].imag
            letter, number = "A" if character[1].real > 0 else "B", 1 if flip > 0 else 2
        named.append((letter, number, row))
    return [(row, f"{letter}{number}") for letter, number, row in sorted(named)]


def _rounded(values: np.typing.NDArray[np.float64]) -> list[float]:
    """For sorting, so that rounding error decides no order."""
    return [float(value) for value in np.round(values, 6)]


def _product_table(first: Indices, second: Indices) -> Indices:
    order = len(first) * len(second)
    return (first[:, None, :, None] * len(second) + second[None, :, None, :]).reshape(order, order)
