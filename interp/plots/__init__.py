"""Results to plotly figures. Nothing here needs torch or the checkpoints."""

from interp.plots.catalog import figures

__all__ = ["figures"]
