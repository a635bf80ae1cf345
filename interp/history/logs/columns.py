"""The many names of the step, the loss and the accuracy."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

# In order of trust: wandb's own `_step` counts calls to log, which need not be updates.
_COUNTERS = {
    "step": (
        *(
            "global_step",
            "global_steps",
            "globalstep",
            "current_steps",
            "current_step",
            "step",
            "steps",
        ),
        *(
            "iter",
            "iters",
            "iteration",
            "iterations",
            "iter_num",
            "it",
            "update",
            "updates",
            "num_updates",
        ),
    ),
    "epoch": ("epoch", "epochs", "current_epoch", "ep"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("test", "testing", "val", "valid", "validation", "eval", "dev"), "test"),
}
_KINDS = {
    **dict.fromkeys(("loss", "losses"), "loss"),
    **dict.fromkeys(("acc", "accs", "accuracy", "accuracies"), "accuracy"),
}
_FILLERS = {
    "step",
    "epoch",
    "history",
    "hist",
    "list",
    "metrics",
    "log",
    "logs",
    "curve",
    "mean",
    "avg",
}
STANDARD = ("train_loss", "test_loss", "train_accuracy", "test_accuracy")


def words(name: str) -> list[str]:
    """`Loss/train`, `trainLoss` and ` TRAIN_LOSS ` have the same words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


@lru_cache(maxsize=4096)
def counter_rank(name: str) -> tuple[str, float] | None:
    """The unit that a column counts, and how far down the order of trust it is.

    >>> counter_rank("train/global_step"), counter_rank("Epoch"), counter_rank("total_steps")
    (('step', 0.0), ('epoch', 0.0), None)
    """
    parts = words(name)
    if len(parts) > 1 and parts[0] in ("train", "training", "trainer"):
        parts = parts[1:]
    for unit, spellings in _COUNTERS.items():
        if (joined := "_".join(parts)) in spellings:
            return unit, 99.0 if name.strip() == "_step" else float(spellings.index(joined))
    return None


def counters(names: Iterable[str]) -> dict[str, str]:
    """For `step` and `epoch`, the name that is most to be trusted, if there is one."""
    ranked = sorted((rank[1], rank[0], name) for name in names if (rank := counter_rank(name)))
    return {unit: name for _, unit, name in reversed(ranked)}


def split_of(word: str) -> str | None:
    """`train` or `test`, for any of their spellings."""
    return _SPLITS.get(word.strip().lower())


@lru_cache(maxsize=4096)
def standard_name(name: str) -> str | None:
    """Which of the four standard metrics a name means.

    >>> [standard_name(name) for name in ("loss", "Loss/val", "test_accs", "aux_loss")]
    ['train_loss', 'test_loss', 'test_accuracy', None]
    """
    parts = [word for word in words(name) if word not in _FILLERS]
    kinds, splits = (
        [_KINDS[w] for w in parts if w in _KINDS],
        [_SPLITS[w] for w in parts if w in _SPLITS],
    )
    if len(kinds) != 1 or len(splits) > 1 or len(parts) != 1 + len(splits):
        return None
    return f"{splits[0] if splits else 'train'}_{kinds[0]}"


def renaming(counts: Mapping[str, int]) -> dict[str, str]:
    """A final name for each column, given how many values each has.

    Of the columns that mean the same, the longest gets the standard name: a lone `train_loss`
    beside a long `loss` is a summary of the run. A column that names its split wins a tie.
    """
    names = {name: f"{name} (other)" if name in STANDARD else name for name in counts}
    for standard in STANDARD:
        if rivals := [name for name in counts if standard_name(name) == standard]:
            split = standard.partition("_")[0]
            names[max(rivals, key=lambda name: (counts[name], split in words(name)))] = standard
    return names
