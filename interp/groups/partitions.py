"""The partitions that name the irreps of S_n."""

from collections.abc import Iterator
from functools import cache

Partition = tuple[int, ...]


def partitions(total: int, largest: int | None = None) -> Iterator[Partition]:
    """Partitions in the textbook's order, from the trivial irrep to the sign.

    >>> list(partitions(4))
    [(4,), (3, 1), (2, 2), (2, 1, 1), (1, 1, 1, 1)]
    """
    if total == 0:
        yield ()
    for first in range(min(total, largest or total), 0, -1):
        for rest in partitions(total - first, first):
            yield (first, *rest)


def partition_name(partition: Partition) -> str:
    """A partition as it labels results, such as `(4,1)`."""
    return f"({','.join(map(str, partition))})"


def partition_character(partition: Partition, cycles: Partition) -> int:
    """The character of an irrep on a cycle type, by the Murnaghan-Nakayama rule.

    >>> partition_character((4, 1), (2, 1, 1, 1))
    2
    """
    beads = frozenset(part + row for row, part in enumerate(reversed(partition)))
    return _slide_beads(beads, cycles)


@cache
def _slide_beads(beads: frozenset[int], cycles: Partition) -> int:
    # On the abacus, removing a rim hook of length r slides one bead down r places.
    if not cycles:
        return 1
    total = 0
    for bead in beads:
        place = bead - cycles[0]
        if place >= 0 and place not in beads:
            passed = sum(place < other < bead for other in beads)
            total += (-1 if passed % 2 else 1) * _slide_beads(beads ^ {bead, place}, cycles[1:])
    return total
