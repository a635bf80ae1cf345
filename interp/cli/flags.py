"""Arguments that several commands share."""

from typing import Annotated

import typer

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A run, or a folder of checkpoints.")]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")]
