"""Results to stdout, progress and errors to stderr. Users' text is never markup or an escape code."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, style: str = "") -> Text:
    """Text to print as it is, with control characters spelled out."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)), style=style)


def say(text: object = "", style: str = "") -> None:
    """One line of output, never folded, so that a path or a command can be copied."""
    _console().print(plain(text, style), soft_wrap=True)


def bullets(sentences: Iterable[str], mark: str = "-", style: str = "") -> None:
    """Sentences with a hanging indent on a terminal, and one a line in a pipe."""
    table([(mark, sentence) for sentence in sentences], style=style, gap=1)


def table(rows: Sequence[Sequence[object]], style: str = "", gap: int = 2) -> None:
    """Indented columns, of which the last is folded on a terminal."""
    console = _console()
    cells = [[plain(cell, style) for cell in row] for row in rows]
    if not cells:
        return
    if not console.is_terminal:
        widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (c.plain + " " * (w - c.cell_len) for c, w in zip(row, widths, strict=True))
            say("  " + (" " * gap).join(padded).rstrip())
        return
    grid = Table.grid(padding=(0, gap, 0, 0))
    grid.add_column(width=max(2 - gap, 0))
    for _ in cells[0]:
        grid.add_column(overflow="fold")
    for row in cells:
        grid.add_row("", *row)
    console.print(grid)


def note(text: object) -> None:
    """A line about progress."""
    _console(stderr=True).print(plain(text), soft_wrap=True)


def error(message: str) -> None:
    """The last words of a command that failed."""
    line = Text.assemble(("error: ", "bold red"), plain(message))
    _console(stderr=True).print(line, soft_wrap=True)


def command(*words: object) -> str:
    """An `interp` command that can be pasted into a shell."""
    return shlex.join(["interp", *map(str, words)])


def file_path(label: str, path: Path) -> None:
    """Where a result went."""
    say(f"{label}: {path.absolute()}", "bold")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yields `advance(done, total, loss=None)`. Away from a terminal it prints only the label."""
    from rich import progress

    console = _console(stderr=True)
    if not console.is_terminal:
        console.print(plain(f"{label} ..."), soft_wrap=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task(plain(label).plain, total=None, note="")

    def advance(done: int, total: int, loss: float | None = None) -> None:
        bar.update(
            task, completed=done, total=total, note="" if loss is None else f"loss {loss:.4g}"
        )

    with bar:
        yield advance


def _console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if getattr(stream, "errors", None) == "strict" and hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, highlight=False)
