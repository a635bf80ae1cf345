"""Section 6.4.2 of the thesis: wide, sparsely initialised MLPs against random forests.

The thesis uses 16 tables from OpenML, and tunes the networks. This uses two that come with
scikit-learn, and tunes neither. Each figure is over 20 random splits, with a 95% interval.
"""

from collections.abc import Iterator

import xarray as xr
from reproduction import Claim, conclude, swept


def points(node: xr.Dataset, name: str, form: str) -> str:
    mean, low, high = (100 * float(node[name + end]) for end in ("", "_low", "_high"))
    return f"{mean:{form}} ± {(high - low) / 2:.1f}"


def rows(table: str) -> Iterator[Claim]:
    settings = {"task.file": f"sklearn:{table}", "sweep.grid.task.train_fraction": [0.03, 0.1, 1.0]}
    scores = swept("tabular", settings)["scores"].to_dataset()
    for fraction in scores["task.train_fraction"].to_numpy():
        forest = scores.sel({"task.train_fraction": fraction, "learner": "forest"})
        gains = (
            f"{name} {points(forest.sel(variant=name), 'difference', '+z.1f')}"
            for name in forest["variant"].to_numpy()
        )
        yield Claim(
            f"{table}, {fraction:.0%} of the training rows",
            "width helps; the forest is matched on some tables",
            f"forest {points(forest.isel(variant=0), 'mean', '.1f')}%; against it, {', '.join(gains)}",
            None,
        )


if __name__ == "__main__":
    conclude([*rows("breast_cancer"), *rows("digits")])
