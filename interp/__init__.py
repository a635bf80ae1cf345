"""See when and how a network learned what it learned.

Names load on first use, so that `import interp` imports neither torch nor plotly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.version import VERSION

if TYPE_CHECKING:
    from interp import groups, plots, probes
    from interp.history.base import History
    from interp.history.huggingface import RecorderCallback
    from interp.history.opening import open_history
    from interp.history.recorder import Recorder
    from interp.models.anatomy import Anatomy
    from interp.passes.analysis import analyze
    from interp.passes.base import Pass
    from interp.passes.blocks import Block
    from interp.passes.hooked import hooked_model
    from interp.reports.page import write_report
    from interp.results.comparison import compare
    from interp.results.store import open_results
    from interp.training.rewinding import rewind
    from interp.training.runs import train
    from interp.training.sweeps.running import sweep

__version__ = VERSION
__all__ = [
    "Anatomy",
    "Block",
    "History",
    "InterpError",
    "Pass",
    "Recorder",
    "RecorderCallback",
    "analyze",
    "compare",
    "groups",
    "hooked_model",
    "open_history",
    "open_results",
    "plots",
    "probes",
    "rewind",
    "sweep",
    "train",
    "write_report",
]

_HOMES = {
    "Anatomy": "models.anatomy",
    "Block": "passes.blocks",
    "History": "history.base",
    "Pass": "passes.base",
    "Recorder": "history.recorder",
    "RecorderCallback": "history.huggingface",
    "analyze": "passes.analysis",
    "compare": "results.comparison",
    "hooked_model": "passes.hooked",
    "open_history": "history.opening",
    "open_results": "results.store",
    "rewind": "training.rewinding",
    "sweep": "training.sweeps.running",
    "train": "training.runs",
    "write_report": "reports.page",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"interp.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"interp.{name}")
    raise AttributeError(f"module 'interp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
