"""Chapter 8 of the thesis: how transformers come to learn Markov chains in context.

The thesis's own settings are in `models/`. These use a larger learning rate and shorter sequences,
so that every experiment runs on three seeds in minutes. A claim holds if it does on two or more.
"""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr
from reproduction import Claim, conclude, in_parallel, trained

import interp

SEEDS = (0, 1, 2)
# Without a unigram signal, the showcase's tiny initial weights do not start to learn in this time.
FOUR = {
    "task.symbols": 4,
    "task.test_prior": "dirichlet",
    "train.steps": 600,
    "train.lr": 3e-3,
    "model.init_std": 0.02,
}
EXPERIMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    # Twice the batch, so that both arms see as many doubly stochastic chains a step.
    "mixed": ("markov", FOUR | {"task.prior": "mixed", "train.batch_size": 64}),
    "three heads": ("trigram", {"train.steps": 800}),
    "one head": ("trigram", {"model.heads": 1, "train.steps": 800}),
    "3 symbols": ("markov", {"task.symbols": 3, "train.steps": 1000}),
    "2 symbols": ("markov", {"train.steps": 1000}),
    "stochastic": ("markov", FOUR | {"task.prior": "doubly-stochastic", "train.batch_size": 32}),
    "one layer": ("markov", {"model.layers": 1, "train.steps": 1000}),
    "minimal": ("minimal", {"train.steps": 100}),
}
Run = dict[str, Any]


def halfway(series: xr.DataArray) -> float:
    """The first step at which a series has made half of its change."""
    gone = (series - series[0]) / (series[-1] - series[0])
    return float(series["step"][int(np.argmax(gone.to_numpy() >= 0.5))])


def measure(name: str, seed: int) -> Run:
    recipe, overrides = EXPERIMENTS[name]
    thinned = {"seed": seed, "record.schedule": 20, "record.test_every": 10**6}
    with trained(recipe, overrides | thinned) as history:
        passes = ["strategies", "positions" if recipe == "minimal" else "induction"]
        results, state = (
            interp.analyze(history, passes=passes),
            history.state_dict(history.steps[-1]),
        )
    kl = results["strategies/kl"]
    run: Run = {
        "phases": [phase for phase, _ in groupby(kl.idxmin("strategy").to_numpy().tolist())]
    }
    bigram = (kl.idxmin("strategy") == "bigram").to_numpy()
    run["bigram_from"] = (
        float(kl["step"][np.flatnonzero(~bigram)[-1] + 1]) if bigram[-1] else math.inf
    )
    run["kl"] = dict(
        zip(kl["strategy"].to_numpy().tolist(), kl[-1].to_numpy().tolist(), strict=True)
    )
    if recipe == "minimal":
        agreement = results["positions/agreement"][-1].item() * np.sign(
            results["positions/even_odd"][-1].item()
        )
        return run | {"W": state["W"].numpy(), "v": state["v"][:6].numpy(), "agreement": agreement}
    scores = results["induction"]
    looks_back = (scores["previous_token"][:, 0, 0] > 0.5).to_numpy()
    run["formed"] = float(kl["step"][int(looks_back.argmax())]) if looks_back.any() else math.inf
    return run | {
        "first": halfway(scores["previous_token"][:, 0, 0]),
        "second": halfway(scores["induction"][:, -1, 0]),
    }


def in_order(run: Run, *phases: str) -> bool:
    """Whether the nearest strategy first takes `phases` in order, and ends on the last."""
    return list(dict.fromkeys(run["phases"])) == list(phases) and run["phases"][-1] == phases[-1]


def main() -> None:
    jobs = [(name, seed) for name in EXPERIMENTS for seed in SEEDS]
    runs = dict(zip(jobs, in_parallel(measure, jobs), strict=True))
    for seed in SEEDS:
        runs["stochastic", seed]["mixed_from"] = runs["mixed", seed]["formed"]

    def claim(
        name: str,
        what: str,
        published: str,
        shown: Callable[[Run], str],
        test: Callable[[Run], bool],
    ) -> Claim:
        count = sum(bool(test(runs[name, seed])) for seed in SEEDS)
        measured = "; ".join(shown(runs[name, seed]) for seed in SEEDS)
        return Claim(what, published, f"{count} of {len(SEEDS)} seeds: {measured}", count >= 2)

    def ending(run: Run) -> str:
        return f"{run['phases'][-1]} (KL {run['kl'][run['phases'][-1]]:.3f})"

    three = ("uniform", "unigram", "bigram")
    conclude(
        [
            *(
                claim(
                    name,
                    f"phases on {name}",
                    ", ".join(three),
                    lambda run: f"bigram from step {run['bigram_from']:.0f}",
                    lambda run: in_order(run, *three),
                )
                for name in ("2 symbols", "3 symbols")
            ),
            claim(
                "three heads",
                "trigrams, three heads",
                "ends at trigrams",
                ending,
                lambda run: run["phases"][-1] == "trigram",
            ),
            claim(
                "one head",
                "trigrams, one head",
                "no better than bigrams",
                ending,
                lambda run: run["phases"][-1] != "trigram",
            ),
            claim(
                "one layer",
                "one layer",
                "stays at unigrams",
                ending,
                lambda run: run["phases"][-1] == "unigram",
            ),
            claim(
                "2 symbols",
                "the layer that is half learned first",
                "the second, though not clearly",
                lambda run: f"second at {run['second']:.0f}, first at {run['first']:.0f}",
                lambda run: run["second"] < run["first"],
            ),
            claim(
                "stochastic",
                "when the previous-token head forms on 4 symbols, without and with unigram chains",
                "later with them",
                lambda run: f"{run['formed']:.0f} and {run['mixed_from']:.0f}".replace(
                    "inf", "never"
                ),
                lambda run: run["formed"] < run["mixed_from"],
            ),
            claim(
                "minimal",
                "the minimal model's W at step 100",
                "near diagonal",
                lambda run: (
                    f"{np.diag(run['W']).mean():.2f} on it, {np.diag(run['W'][::-1]).mean():.2f} off"
                ),
                lambda run: np.diag(run["W"]).min() > max(0, np.diag(run["W"][::-1]).max()),
            ),
            claim(
                "minimal",
                "the minimal model's v at offsets 0 to 5",
                "a zigzag that peaks one back",
                lambda run: " ".join(f"{value:.2f}" for value in run["v"]),
                lambda run: run["v"].argmax() == 1 and run["agreement"] > 0.8,
            ),
        ]
    )


if __name__ == "__main__":
    main()
