"""A finite group whose elements are numbered 0 to order − 1."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from interp.groups.characters import Characters, Indices, character_table, conjugacy_classes

# Given the group and its characters as [irrep, element]: (row, name) pairs, the trivial one first.
Namer = Callable[["Group", Characters], Sequence[tuple[int, str]]]


@dataclass(frozen=True, eq=False)
class Irrep:
    """One real block of the spectrum: an irrep, merged with its conjugate if it is complex."""

    name: str
    dimension: int
    indicator: int
    """Frobenius-Schur: 1 real, 0 complex, −1 quaternionic."""
    character: NDArray[np.float64] = field(repr=False)
    """χ on each element; χ + conj χ for a merged pair."""

    @property
    def size(self) -> int:
        """The dimension of the block: d², or 2d² for a merged pair."""
        return self.dimension**2 * (1 if self.indicator else 2)


class Group:
    """A finite group. Make one with `get_group`.

    >>> from interp.groups import get_group
    >>> [(irrep.name, irrep.dimension) for irrep in get_group("S3").irreps]
    [('(3)', 1), ('(2,1)', 2), ('(1,1,1)', 1)]
    """

    is_cyclic = False
    """Whether element a is the residue a, so that the blocks are the DFT's frequencies."""

    def __init__(self, name: str, order: int, table: Callable[[], Indices], namer: Namer) -> None:
        self.name = name
        self.order = order
        self._make_table = table
        self._namer = namer

    def __repr__(self) -> str:
        return f"<Group {self.name} of order {self.order}>"

    @cached_property
    def table(self) -> Indices:
        """The Cayley table: `table[a, b]` is the product ab."""
        table = np.ascontiguousarray(self._make_table(), dtype=np.int32)
        table.flags.writeable = False
        return table

    @cached_property
    def identity(self) -> int:
        """The identity element, which need not be element 0."""
        return int(np.argmax(self.table[0] == 0))

    @cached_property
    def inverse(self) -> Indices:
        """Each element's inverse."""
        return np.asarray(np.argmax(self.table == self.identity, axis=1))

    @cached_property
    def classes(self) -> Indices:
        """The number of each element's conjugacy class."""
        return conjugacy_classes(self.table, self.inverse)

    @cached_property
    def characters(self) -> dict[str, Characters]:
        """Every complex irreducible character, by name, as its value on each element."""
        by_class = character_table(self.table, self.inverse, self.classes, self.identity)
        values = by_class[:, self.classes]
        return {name: values[row] for row, name in self._namer(self, values)}

    @cached_property
    def irreps(self) -> tuple[Irrep, ...]:
        """The real blocks, the trivial one first. They index the last axis of a spectrum."""
        squares = np.diagonal(self.table)
        # One random combination of its values tells a character from all others.
        mixture = np.random.default_rng(0).normal(size=self.order)
        marks = np.array([character @ mixture for character in self.characters.values()])
        blocks: dict[int, list[str]] = {}
        for row, name in enumerate(self.characters):
            conjugate = int(np.abs(marks - marks[row].conjugate()).argmin())
            blocks.setdefault(min(row, conjugate), []).append(name)
        irreps = []
        for names in blocks.values():
            character = self.characters[names[0]]
            irreps.append(
                Irrep(
                    name="+".join(names),
                    dimension=round(character[self.identity].real),
                    indicator=round(character[squares].mean().real),
                    character=character.real * len(names),
                )
            )
        return tuple(irreps)

    @cached_property
    def block_sizes(self) -> Indices:
        """The size of each of `irreps`."""
        return np.array([irrep.size for irrep in self.irreps])

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two groups only if they multiply and name their elements alike."""
        return f"{self.name}:{hashlib.sha256(self.table.tobytes()).hexdigest()}"
