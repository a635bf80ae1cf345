"""Results to plotly figures. Nothing here needs torch or the checkpoints."""

from interp.plots.catalog import figures
from interp.plots.generic import against_loss

__all__ = ["against_loss", "figures"]
