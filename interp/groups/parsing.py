"""From the text of `--group` to a group."""

import math
import re
from functools import lru_cache

from interp import limits
from interp.errors import InputError
from interp.groups.cyclic import CyclicGroup
from interp.groups.families import symmetric
from interp.groups.group import Group

FORMS = {
    "C113": "cyclic: addition modulo 113",
    "S5": "symmetric, in lexicographic order (up to S7)",
}


def get_group(spec: str | Group) -> Group:
    """The group that a name stands for.

    >>> get_group("S4").order
    24
    """
    return spec if isinstance(spec, Group) else _named(spec.strip())


@lru_cache(maxsize=16)
def _named(name: str) -> Group:
    match = re.fullmatch(r"([CS])([1-9]\d{0,8})", name.upper())
    if not match or (size := int(match[2])) < 2:
        raise InputError(f"{name!r} is not a group that we know. Write it like {', '.join(FORMS)}.")
    if match[1] == "C":
        limits.require_at_most(name, size, limits.CYCLIC_ORDER, "elements")
        return CyclicGroup(size)
    limits.require_at_most(name, math.factorial(min(size, 20)), limits.GROUP_ORDER, "elements")
    return symmetric(size)
