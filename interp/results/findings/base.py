"""A finding, and the phrases that findings share."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import xarray as xr

from interp.results.transitions import Change, Interval

PLURAL = {"frequency": "frequencies", "irrep": "irreps"}


class Event(NamedTuple):
    """Something that happens in training, for the timeline."""

    name: str
    """What it is called in any run."""
    role: Literal["loss", "behaviour", "phase", "mechanism", "metric"]
    span: Change | Interval
    subject: str = ""
    """The head or tensor that it happens in."""
    stated: bool = False
    """Whether its lead on the loss gets a sentence."""
    drop: int | None = None
    """Which drop in the loss it is timed against, if not the nearest."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.subject})" if self.subject else self.name

    @property
    def times(self) -> tuple[float, float | None, float]:
        """The onset, the midpoint and the end. A phase has no midpoint."""
        if isinstance(self.span, Change):
            return self.span.onset, self.span.midpoint, self.span.end
        return self.span[0], None, self.span[1]


class Finding(NamedTuple):
    """A sentence, with the node that it is about, the numbers that it quotes and what it dates."""

    node: str
    kind: str
    text: str
    values: dict[str, Any]
    events: Sequence[Event] = ()


def mechanism(name: str, change: Change | None, subject: str = "", **how: Any) -> list[Event]:
    """The event of an internal measure's change, if there is one."""
    return [Event(name, "mechanism", change, subject, **how)] if change else []


def block_axis(node: xr.Dataset) -> str:
    """`frequency` or `irrep`."""
    return "frequency" if "frequency" in node.dims else "irrep"


def at_step(results: xr.DataTree, step: float) -> str:
    """`step 1,200`, in the history's unit."""
    return f"{results.attrs['unit']} {round(step):,}"


def between(results: xr.DataTree, change: Change | None) -> str:
    """` between steps 230 and 480`, or nothing where the series is too short or noisy to say."""
    if change is None:
        return ""
    if round(change.onset) == round(change.end):
        return f" at {at_step(results, change.onset)}"
    return f" between {results.attrs['unit']}s {round(change.onset):,} and {round(change.end):,}"


def timing(change: Change | None) -> dict[str, float]:
    """A change's steps, for a finding's values."""
    if change is None:
        return {}
    return {"onset": change.onset, "midpoint": change.midpoint, "end": change.end}


def joined(items: Iterable[object]) -> str:
    """`a, b and c`."""
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def percent(share: float) -> str:
    """A percentage that says 100% or 0% only when it is."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.0005 else f"{100 * share:.1f}%".replace(".0%", "%")


def p_value(p: float, floor: float = 1e-12) -> str:
    """`p = 0.03`, with a floor below which the digits mean nothing."""
    return f"p ≤ {floor:g}" if p <= floor else f"p = {p:.2g}"


def about(value: float) -> str:
    """Two significant digits, written out.

    >>> about(1234.5), about(0.04321)
    ('1,200', '0.043')
    """
    return f"{float(f'{value:.2g}'):,.12g}"


def goal_of(table: xr.Dataset) -> str:
    """What a table of runs counts as success: `90% test accuracy`."""
    name, target = table.attrs["metric"].replace("_", " "), table.attrs["target"]
    return f"a {name} of {target:g}" if name.endswith("loss") else f"{percent(target)} {name}"


def number(value: float) -> str:
    """Three significant digits, without an exponent for thousands.

    >>> number(1234.5), number(0.012345)
    ('1,230', '0.0123')
    """
    return f"{float(f'{value:.3g}'):,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"
