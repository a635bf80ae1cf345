"""From `--pass` and `--set` to the passes that will run."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from interp.errors import InputError, suggestion
from interp.models.anatomy import Anatomy
from interp.options import validated
from interp.passes.base import Pass
from interp.passes.catalog import PASSES

PassSpec: TypeAlias = str | Pass | type[Pass]


class Selection(NamedTuple):
    """The passes that apply, and what each of the others lacks."""

    passes: list[Pass]
    skipped: dict[str, str]


def select_passes(
    anatomy: Anatomy, wanted: Iterable[PassSpec] | None, options: Mapping[str, Any]
) -> Selection:
    """The `wanted` passes, each of which must apply; or for None, all built-in ones that do."""
    specs = list(PASSES) if wanted is None else list(wanted)
    candidates = {each.name: each for each in (_configured(spec, options) for spec in specs)}
    lacking = {name: need for name, each in candidates.items() if (need := each.lacks(anatomy))}
    if wanted is not None and lacking:
        name, need = next(iter(lacking.items()))
        raise InputError(f"the {name} pass does not apply: it needs {need}.")
    running = [name for name in candidates if name not in lacking]
    for key in options:
        name, dot, _ = key.partition(".")
        if not dot or name not in running:
            raise InputError(
                f"--set {key} is not PASS.KEY for a pass that runs. {suggestion(name, running)}"
            )
    return Selection([candidates[name] for name in running], lacking)


def _configured(spec: PassSpec, options: Mapping[str, Any]) -> Pass:
    found = _builtin(spec) if isinstance(spec, str) else spec
    kind, given = (type(found), found.model_dump()) if isinstance(found, Pass) else (found, {})
    prefix = f"{kind.name}."
    changes = {key.removeprefix(prefix): v for key, v in options.items() if key.startswith(prefix)}
    return validated(kind, given | changes, prefix)


def _builtin(name: str) -> type[Pass]:
    if name not in PASSES:
        raise InputError(f"unknown pass {name!r}. {suggestion(name, PASSES)}")
    module, _, attribute = PASSES[name].target.partition(":")
    kind: type[Pass] = getattr(import_module(f"interp.passes.{module}"), attribute)
    return kind
