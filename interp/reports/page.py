"""`write_report`: results to a page that needs no network and no other file."""

import json
import re
from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from interp.atomic import write_bytes
from interp.errors import InputError
from interp.plots.catalog import sections
from interp.plots.style import TEMPLATE
from interp.plots.training import loss_panel
from interp.reports.payload import panel_payload
from interp.results.findings import findings, warnings
from interp.results.nodes import dataset
from interp.results.provenance import provenance
from interp.results.store import open_results
from interp.results.summary import extent
from interp.results.thinning import frame_steps
from interp.results.transitions import is_log_spaced

_ASSETS = Path(__file__).with_name("assets")


def write_report(results: xr.DataTree | str | PathLike[str], path: str | PathLike[str]) -> Path:
    """Draw results, or the results stored at a path, as one HTML file. Returns its path."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, so {file} must end in .html.")
    tree = results if isinstance(results, xr.DataTree) else open_results(results)
    made = provenance(tree)
    steps, logged = (
        dataset(tree, name)["step"].to_numpy() if made.kind == "analysis" else np.zeros(1, int)
        for name in ("checkpoints", "metrics")
    )
    loss, parts = loss_panel(tree), sections(tree)
    panels = [*([loss] if loss else []), *(panel for part in parts for panel in part.panels)]
    data = {
        "unit": made.unit,
        "dated": made.dated,
        "steps": frame_steps(steps.tolist()),
        "span": [int(min(steps[0], *logged[:1], steps[-1])), int(max(steps[-1], *logged[-1:], 0))],
        "logAxis": is_log_spaced(steps),
        "template": TEMPLATE.to_plotly_json(),
        "panels": [panel_payload(panel) for panel in panels],
    }
    _render(
        "report.html",
        file,
        made=made,
        extent=extent(tree),
        steps=steps.tolist(),
        frames=data["steps"],
        findings=findings(tree),
        warnings=warnings(tree),
        loss=loss,
        sections=parts,
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
    )
    return file


def write_index(reports: Mapping[str, xr.DataTree], path: Path) -> Path:
    """A page that links to reports, each given by its address from the page."""
    entries = [(link, provenance(tree), findings(tree)) for link, tree in reports.items()]
    _render("index.html", path, entries=entries)
    return path


def _render(template: str, path: Path, **values: Any) -> None:
    page = _environment().get_template(template).render(**values)
    write_bytes(path, page.encode(errors="replace"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset"] = lambda name: (_ASSETS / name).read_text("utf-8")
    environment.filters["number"] = "{:,}".format
    environment.filters["sentence"] = _sentence
    return environment


def _sentence(text: str) -> Markup:
    """A finding, with real arrows and its `names` as code."""
    escaped = str(escape(text.replace(" -> ", "\u00a0→\u00a0")))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escaped))
