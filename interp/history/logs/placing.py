"""Steps for a list of losses that was saved without them. The guess is always stated."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.history.metrics import Curve


def place(
    values: NDArray[np.float64], checkpoints: Sequence[int], known: Curve | None
) -> tuple[NDArray[np.int64], bool] | None:
    """Evenly spaced steps up to the last checkpoint, and whether `known` values confirm them.

    A list of 10 over 100 steps may start at step 0 or at step 10. Without values to compare
    with, it starts at 0, as it does in a loop that logs before it updates.
    """
    count, last = len(values), checkpoints[-1] if checkpoints else 0
    rows, layouts = np.arange(count), []
    if count > 1 and last and last % (count - 1) == 0:
        layouts.append(rows * (last // (count - 1)))
    for span in (last, last + 1):
        if span and span % count == 0:
            stride = span // count
            layouts += [rows * stride, rows * stride + stride - (span - last)]
    if count == len(checkpoints):
        layouts.append(np.array(checkpoints))
    for steps in layouts if known else ():
        assert known is not None
        _, mine, theirs = np.intersect1d(steps, known[0], return_indices=True)
        if len(mine) > 1 and np.allclose(values[mine], known[1][theirs], rtol=1e-5, atol=0):
            return steps, True
    return (layouts[0], False) if layouts else None
