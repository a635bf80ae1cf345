"""A run's stream of batches, which is the same alone, in an ensemble and after a resume."""

import torch
from torch import Tensor

from interp.recipes.building import seeded
from interp.recipes.schema import Recipe
from interp.tasks.base import Batch, Task

# Changing either changes every run of a task that draws ahead.
_MOST_STEPS = 64
_MOST_NUMBERS = 1 << 17


class Batches:
    """Draws the batches of `span` steps at once. Steps must be asked for in order."""

    def __init__(self, recipe: Recipe, task: Task, device: torch.device) -> None:
        self._task, self._size = task, recipe.train.batch_size or None
        self._generator = seeded(recipe.seed, "batches", device, recipe.train.batch_seed)
        self.span = 1
        if self._size and task.draws_ahead:
            self.span = max(1, min(_MOST_STEPS, _MOST_NUMBERS // (self._size * task.features)))
        self._first: int | None = None

    def block(self, step: int) -> Batch:
        """The batches drawn together with that of `step`, as `[span, example, ...]`."""
        first = step - step % self.span
        if first != self._first and (self._size or self._first is None):
            self._first, self._state = first, self._generator.get_state() if self.span > 1 else None
            drawn = self._task.batch(self._size and self._size * self.span, self._generator)
            self._block = Batch(*(part.unflatten(0, (self.span, -1)) for part in drawn))
        return self._block

    def at(self, step: int) -> Batch:
        return self.block(step).rows(step % self.span)

    def state(self, step: int) -> Tensor:
        """The random state from which `restore` goes on at `step`, the one after the latest."""
        if step % self.span:
            assert self._state is not None
            return self._state
        return self._generator.get_state()

    def restore(self, state: Tensor) -> None:
        self._generator.set_state(state.clone())
        self._first = None
