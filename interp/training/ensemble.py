"""Many runs of one shape trained together, each with its own data and its own stopping step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from interp.training.optimizers import learning_rate
from interp.training.stacks import MappedStack, ReluStack, Stack
from interp.training.trainer import Trainer

_MOST_MEMBERS = 50
_MOST_NUMBERS = {"cpu": 1 << 21}  # past the processor's cache, a larger stack is no faster
_MOST_NUMBERS_ELSEWHERE = 1 << 26


class Goal(NamedTuple):
    """What counts as success: a loss at or below `target`, or any other metric at or above it."""

    metric: str = "test_accuracy"
    target: float = 0.9

    def is_met(self, value: float) -> bool:
        slack = 1e-6 * abs(self.target)  # float32 holds 9/10 as a little less
        if self.metric.endswith("loss"):
            return value <= self.target + slack
        return value >= self.target - slack


@dataclass
class Record:
    """One member's metrics, at each step at which it was tested."""

    steps: list[int] = field(default_factory=list)
    metrics: dict[str, list[float]] = field(default_factory=dict)

    @property
    def diverged(self) -> bool:
        return not all(math.isfinite(values[-1]) for values in self.metrics.values())

    def reached(self, goal: Goal) -> int | None:
        """The first step at which the goal was met, if there is one."""
        tested = zip(self.steps, self.metrics.get(goal.metric, ()), strict=False)
        sound = list(tested)[: len(self.steps) - self.diverged]
        return next((step for step, value in sound if goal.is_met(value)), None)


def ensemble_size(trainer: Trainer, device: torch.device) -> int:
    """How many runs like this one are best trained together."""
    model, task = trainer.model, trainer.task
    if not (model.stackable and trainer.recipe.train.is_plain):
        return 1
    widest = max(max(each.shape) for each in model.parameters())
    rows = trainer.recipe.train.batch_size or task.train_size
    numbers = sum(each.numel() for each in model.parameters()) + rows * widest
    room = _MOST_NUMBERS.get(device.type, _MOST_NUMBERS_ELSEWHERE)
    return max(1, min(_MOST_MEMBERS, room // numbers))


def train_together(
    trainers: Sequence[Trainer],
    stop_at: Goal | None = None,
    progress: Callable[[int], None] = lambda step: None,
) -> list[Record]:
    """Train members that differ only in their data and weights, and leave those in their models.

    A member stops at the first test at which it has diverged or meets `stop_at`.
    """
    records = [Record() for _ in trainers]
    running = list(zip(trainers, records, strict=True))
    first, span = trainers[0], trainers[0].batches.span
    config, stack, loaded = first.recipe.train, _stack(trainers), False
    with torch.enable_grad():
        for step in range(config.steps + 1):
            if first.is_tested(step):
                progress(step)
                going = [i for i, member in enumerate(running) if _goes_on(*member, step, stop_at)]
                if not going or step == config.steps:
                    break
                if len(going) < len(running):
                    running = [running[index] for index in going]
                    stack, loaded = stack and stack.only(going), False
            if stack is None:
                for trainer, _ in running:
                    trainer.update(step)
                continue
            if not loaded or (step % span == 0 and config.batch_size):
                stack.load([trainer.batches.block(step) for trainer, _ in running])
                loaded = True
            stack.update(step % span, learning_rate(config, step))
    return records


def _stack(trainers: Sequence[Trainer]) -> Stack | None:
    models, config = [trainer.model for trainer in trainers], trainers[0].recipe.train
    if trainers[0].has_written_gradient:
        return ReluStack(models, config)
    stackable = models[0].stackable and config.is_plain
    return MappedStack(models, config) if stackable and models[1:] else None


def _goes_on(trainer: Trainer, record: Record, step: int, goal: Goal | None) -> bool:
    scores = trainer.fixed_scores()
    record.steps.append(step)
    for name, value in zip(scores, torch.stack(list(scores.values())).tolist(), strict=True):
        record.metrics.setdefault(name, []).append(value)
    return not (record.diverged or (goal and goal.is_met(record.metrics[goal.metric][-1])))
