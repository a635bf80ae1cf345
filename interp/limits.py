"""Bounds on input. They sit well above real use, so that a mistake is refused quickly."""

from interp.errors import InputError

GROUP_ORDER = 5_040
CYCLIC_ORDER = 100_000
RECIPE_BYTES = 1 << 20
PARAMETERS = 500_000_000
STEP = 2**53  # the largest range in which a report's JavaScript counts exactly


def require_at_most(what: str, amount: int, limit: int, unit: str) -> None:
    """Refuse `what` if it is over its limit."""
    if amount > limit:
        raise InputError(f"{what} has {amount:,} {unit}; the limit is {limit:,}.")
