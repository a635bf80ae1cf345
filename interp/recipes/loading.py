"""From a recipe's name or file, and `--set`, to a validated recipe."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from interp.errors import InputError, suggestion
from interp.recipes.catalog import builtin_recipes
from interp.recipes.schema import Recipe, parse_recipe
from interp.textfiles import read_toml


def load_recipe(source: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe or a TOML file, with dotted keys such as `train.lr` replaced."""
    builtin = builtin_recipes()
    path = builtin.get(str(source)) or Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"{source} is neither a recipe file nor a built-in recipe. "
            f"{suggestion(str(source), builtin)}"
        )
    values = {"name": path.stem, **read_toml(path)}
    try:
        for key, value in (overrides or {}).items():
            _assign(values, key, value)
        return parse_recipe(values)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    section, dot, name = key.partition(".")
    if not dot:
        values[key] = value
    elif isinstance(table := values.setdefault(section, {}), dict):
        table[name] = value
    else:
        raise InputError(f"cannot set {key}: {section} is not a section.")
