"""Where an analysis's chunks are measured: in this process, or on a Dask cluster."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace

from interp import extras
from interp.errors import InputError, RunError, reason
from interp.history.foreign.folder import FolderHistory
from interp.history.opening import open_history
from interp.passes.measuring import Measurer, Work
from interp.passes.series import Series
from interp.usercode import IMPORTED
from interp.workers import Failure, on_cluster


def measurements(
    measurer: Measurer, works: Sequence[Work], scheduler: str | None
) -> Generator[tuple[Work, list[Series]], None, None]:
    """Each work with its series, in any order."""
    if not (scheduler and works):
        yield from ((work, measurer.measure(work)) for work in works)
        return
    with closing(on_cluster(_measure_copy, works, scheduler, _packed(measurer))) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, Failure):
                raise RunError(
                    f"a worker could not measure step {works[index].steps[0]:,} onward: "
                    f"{outcome.error.rstrip('.')}. Each needs the checkpoints at the same path, "
                    f"and a {measurer.reader.device.type} device. What has finished is kept."
                )
            yield works[index], outcome


def _packed(measurer: Measurer) -> bytes:
    pickler, reader = extras.require("cloudpickle", "cluster", "--scheduler"), copy(measurer.reader)
    if isinstance(reader.history, FolderHistory) and not reader.history.path.is_absolute():
        reader.history = open_history(reader.history.path.absolute())
    for name, module in IMPORTED.items():
        if name in sys.modules:
            pickler.register_pickle_by_value(module)
    try:
        return bytes(pickler.dumps(replace(measurer, reader=reader)))
    except Exception as error:
        raise InputError(
            f"the model or a pass cannot be sent to the workers: {reason(error)}. "
            "Leave out --scheduler."
        ) from error


def _measure_copy(work: Work, packed: bytes) -> list[Series]:
    """A copy for each work, since a model holds one checkpoint and a worker may have threads."""
    measurer: Measurer = extras.require("cloudpickle", "cluster", "--scheduler").loads(packed)
    return measurer.measure(work)
