"""One recipe's model, optimiser and data stream. Nothing in a step waits for the device."""

import math

import torch
from torch import Tensor

from interp import limits
from interp.errors import InputError
from interp.probes.margin import accuracy
from interp.recipes.building import build, seeded
from interp.recipes.schema import Recipe
from interp.tasks.base import Batch
from interp.training.losses import LOSSES


class Trainer:
    """Call `evaluate` and then `update` for each step."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.task, self.model = build(recipe, device)
        self._refuse_huge_batches()
        self.generator = seeded(recipe.seed, "batches", device)
        self.optimizer = self._optimizer()
        self._loss = LOSSES[recipe.train.loss]
        self._homogeneous = self.model.anatomy().homogeneous
        if recipe.train.penalty and not self._homogeneous:
            raise InputError(
                f"train.penalty needs a homogeneous network, which this {recipe.model.kind} is not."
                " Use train.weight_decay."
            )

    def evaluate(self, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on the next batch, and the metrics of the weights as they are now."""
        batch = self.task.batch(self.recipe.train.batch_size or None, self.generator)
        metrics = self._scores("train", batch)
        due = step % self.recipe.record.test_every == 0 or step == self.recipe.train.steps
        if due and self.task.test is not None:
            with torch.no_grad():
                metrics |= self._scores("test", self.task.test)
        return metrics["train_loss"], metrics

    def update(self, step: int, loss: Tensor) -> None:
        """Take the weights from step `step` to the next."""
        for group in self.optimizer.param_groups:
            group["lr"] = self._learning_rate(step)
        self.optimizer.zero_grad()
        (loss + self._penalty() if self.recipe.train.penalty else loss).backward()
        self.optimizer.step()

    def _refuse_huge_batches(self) -> None:
        task, size = self.task, self.recipe.train.batch_size
        whole = 0 if task.train_mask is None else int(task.train_mask.sum())
        rows = max(size or whole, len(task.test.labels) if task.test else 0)
        widest = max(task.length, *(max(each.shape) for each in self.model.parameters()))
        what = "one layer's output for the training batch or the test set"
        limits.require_at_most(what, rows * task.length * widest, limits.ACTIVATIONS, "numbers")

    def _scores(self, split: str, batch: Batch) -> dict[str, Tensor]:
        logits = self.model(batch.inputs)
        return {
            f"{split}_loss": self._loss(logits, batch.labels),
            f"{split}_accuracy": accuracy(logits.detach(), batch.labels).mean(),
        }

    def _penalty(self) -> Tensor:
        assert self._homogeneous is not None
        state = dict(self.model.named_parameters())
        squares = torch.stack(
            [part.compute(state).square().sum(-1) for part in self._homogeneous.parts]
        )
        return self.recipe.train.penalty * squares.sum(0).pow(self._homogeneous.degree / 2).sum()

    def _learning_rate(self, step: int) -> float:
        config = self.recipe.train
        rate = config.lr * 2.0 ** sum(step >= at for at in config.double_lr_at)
        if config.lr_schedule == "cosine":
            return rate * (1 + math.cos(math.pi * step / config.steps)) / 2
        return rate

    def _optimizer(self) -> torch.optim.Optimizer:
        config, parameters = self.recipe.train, self.model.parameters()
        if config.optimizer == "sgd":
            return torch.optim.SGD(parameters, config.lr, weight_decay=config.weight_decay)
        kind = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
        return kind(
            parameters,
            config.lr,
            betas=(0.9, config.beta2),
            weight_decay=config.weight_decay,
            fused=self.device.type in ("cpu", "cuda"),
        )
