"""Libraries that come with an extra, imported on first use."""

from importlib import import_module
from typing import Any

from interp.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error of one line that says how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs {how_to_install(extra)}.") from None


def how_to_install(extra: str) -> str:
    # By path, since the name on PyPI is not ours.
    return f"the {extra} extra: run `pip install '.[{extra}]'` in interp's folder"
