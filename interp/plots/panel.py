"""A figure with its words, and the arrays that the step slider feeds to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from interp.plots.style import text


class Track(NamedTuple):
    """What one attribute of one trace is at each of a panel's steps."""

    trace: int
    attribute: str
    values: NDArray[Any]


@dataclass
class Panel:
    """A figure over the steps, or a view of one checkpoint if it has `tracks`."""

    key: str
    title: str
    caption: str
    figure: go.Figure
    steps: Sequence[int] = ()
    tracks: Sequence[Track] = ()
    variant: str | None = None
    """The label that it is about, where a section shows one label at a time."""

    def __post_init__(self) -> None:
        if self.tracks:
            self._show(self.figure, len(self.steps) - 1)

    @property
    def over_steps(self) -> bool:
        return bool(self.figure.layout.meta == "steps")

    def standalone(self, unit: str, step: int | None = None) -> go.Figure:
        """A titled copy. A view shows the last of its steps that is not after `step`."""
        figure, title = go.Figure(self.figure), self.title
        if self.tracks:
            reached = (
                len(self.steps) if step is None else np.searchsorted(self.steps, step, "right")
            )
            frame = max(int(reached) - 1, 0)
            self._show(figure, frame)
            title += f" at {unit} {self.steps[frame]:,}"
        heading = {"text": text(title), "y": 0.97, "yref": "container", "x": 0.01}
        return figure.update_layout(title=heading, margin={"t": 80}, height=420)

    def _show(self, figure: go.Figure, frame: int) -> None:
        for trace, attribute, values in self.tracks:
            figure.data[trace][attribute] = values[frame]


@dataclass
class Section:
    """The panels of one node of the results."""

    key: str
    title: str
    panels: list[Panel] = field(default_factory=list)
