"""`interp report`."""

from pathlib import Path
from typing import Annotated

import typer

from interp.cli import terminal


def report(
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A results.h5, or the folder that holds it.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The page [default: report.html beside it].")
    ] = None,
) -> None:
    """Draw the report again from stored results, without the checkpoints."""
    from interp.reports.page import write_report
    from interp.results.store import REPORT, results_file

    file = results_file(results)
    terminal.file_path("Report", write_report(file, out or file.with_name(REPORT)))
