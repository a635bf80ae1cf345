"""`interp analyze`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from interp.cli import terminal
from interp.cli.flags import Device, Json, Log, Source
from interp.errors import listing
from interp.names import counted

if TYPE_CHECKING:
    import xarray as xr

    from interp.history.base import History


def analyze(
    source: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where results go [default: reports/NAME].")
    ] = None,
    passes: Annotated[
        list[str] | None,
        typer.Option(
            "--pass",
            metavar="NAME",
            help="Run this pass, or your own as MODULE:NAME. May be repeated [default: all that apply].",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PASS.KEY=VALUE", help="Set an option of a pass."),
    ] = None,
    steps: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="0,100,500 or 1000:5000 or log:50 or even:50."),
    ] = None,
    device: Device = "auto",
    group: Annotated[
        str | None,
        typer.Option(metavar="G", help="The task's group, such as C113 or S5, or a file."),
    ] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]EXPR", help="A tensor, or a product such as 'in=W_E @ W_in'."
        ),
    ] = None,
    support: Annotated[
        str | None, typer.Option(metavar="0,4,7", help="The bits of a sparse parity, from 0.")
    ] = None,
    log: Log = None,
    model: Annotated[
        str | None, typer.Option(metavar="MODULE:FACTORY", help="Your code that builds the model.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Arrays `inputs`, `labels` and `train_mask`.")
    ] = None,
    anatomy: Annotated[
        str | None, typer.Option(metavar="FILE", help="TOML with what a state dict cannot tell.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure every checkpoint, print the findings and write the report."""
    from interp.history.opening import open_history
    from interp.options import parse_assignments
    from interp.results.store import REPORT, summary_json

    options = parse_assignments(settings or [])
    history = open_history(source, log=log)
    folder = out or Path("reports", history.name)
    results = analyze_and_report(
        history,
        folder,
        passes=passes or None,
        options=options,
        steps=steps,
        device=device,
        group=group,
        weights=weights or None,
        support=support,
        model=model,
        data=data,
        anatomy=anatomy,
    )
    if as_json:
        sys.stdout.write(summary_json(results))
        return
    show_findings(results)
    show_passes(results)
    terminal.file_path("Report", folder / REPORT)


def analyze_and_report(history: History, folder: Path, **keywords: Any) -> xr.DataTree:
    """Fill `folder` with results and their report, showing progress."""
    from interp.passes import analysis
    from interp.reports.page import write_report
    from interp.results.store import REPORT

    with terminal.progress_bar(f"analysing {history.name}") as advance:
        results = analysis.analyze(history, out=folder, progress=advance, **keywords)
        write_report(results, folder / REPORT)
    return results


def show_findings(results: xr.DataTree) -> None:
    """The heading, the warnings and the findings."""
    from interp.results.findings import findings, warnings
    from interp.results.provenance import provenance

    made, steps = provenance(results), results["checkpoints/step"].to_numpy()
    span = f", {made.unit}s {steps[0]:,} to {steps[-1]:,}" if len(steps) > 1 else ""
    terminal.say(f"{made.name}: {counted(len(steps), 'checkpoint')}{span}", "bold")
    terminal.bullets((f"Warning: {warning}" for warning in warnings(results)), "!", "yellow")
    terminal.bullets(finding.text for finding in findings(results))
    terminal.bullets((f"Note: {note}" for note in made.notes), "*", "dim")


def show_passes(results: xr.DataTree) -> None:
    """What ran, and what the others lacked."""
    from interp.results.provenance import provenance

    made = provenance(results)
    if views := made.anatomy.get("weights"):
        named = (
            label if label == formula else f"{label} = {formula}"
            for label, formula in views.items()
        )
        terminal.say(f"Weights: {listing(named, most=12)}")
    terminal.say(f"Passes: {', '.join(made.passes) or 'none'}")
    show_skipped(made.skipped)


def show_skipped(skipped: dict[str, str]) -> None:
    """The passes that do not apply, by what they need."""
    by_need: dict[str, list[str]] = {}
    for name, need in skipped.items():
        by_need.setdefault(need, []).append(name)
    if by_need:
        terminal.say("Passes that do not apply, and what they need:", "dim")
        terminal.table([(", ".join(names), need) for need, names in by_need.items()], "dim")
