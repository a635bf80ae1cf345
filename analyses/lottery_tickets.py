"""Chapters 5 and 6 of the thesis: hidden progress, no random search, and lottery tickets.

The seeds were fixed before the runs; the recipes were tuned on other seeds, from 100 up.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from reproduction import Claim, conclude, findings, in_parallel, trained

import interp

SEEDS = range(10)
PARENTS = 90  # seeds 1 to 90


def hidden_progress(seed: int) -> dict[str, Any]:
    with trained("hidden-progress", {"seed": seed}) as run, tempfile.TemporaryDirectory() as out:
        movement = interp.analyze(run, passes=["lottery"], out=out)["lottery/in/movement"]
        [found] = findings(Path(out), "hidden_progress")
    end = found["step"]
    quarters = movement.sel(step=np.linspace(0, end, 5), method="nearest").to_numpy()
    return found | {"rises": bool((np.diff(quarters) > 0).all())}


def rewound(keep: int | None) -> dict[str, Any]:
    with trained("lottery", {}) as run, tempfile.TemporaryDirectory() as out:
        interp.rewind(run, seeds=0, parents=PARENTS, keep=keep, out=out)
        return findings(Path(out), "rewind")[0]


def main() -> None:
    runs = in_parallel(hidden_progress, [(seed,) for seed in SEEDS])
    ratios = [run["ratio"] for run in runs]
    good = sum(run["rises"] and run["ratio"] > 3 for run in runs)
    with tempfile.TemporaryDirectory() as out:
        interp.sweep("hidden-progress", out=out)
        [early], [start] = findings(Path(out), "earliest"), findings(Path(out), "initialisation")
    claims = [
        Claim(
            "movement at the plateau's end, over that on random labels (claim: 3)",
            "rises on the plateau",
            f"{min(ratios):.1f} to {max(ratios):.1f}; "
            f"rises in every quarter and passes 3 on {good} of {len(runs)} seeds",
            good > len(runs) / 2,
        ),
        Claim(
            "the earliest of 100 runs, against the median",
            "none is early",
            f"step {early['first']:,.0f} against {early['median']:,.0f} "
            f"(p = {early['p_value']:.0e} for a memoryless search)",
            early["p_value"] < 0.05 and early["first"] > early["median"] / 3,
        ),
        Claim(
            "variance of the time to converge that the seed explains, 20 seeds by 5 batch streams",
            "most",
            f"{start['share']:.0%} (p = {start['p_value']:.0e})",
            start["share"] > 0.5 and start["p_value"] < 0.05,
        ),
    ]
    keeps = {"the winners": None, "the top 10": 10}
    for name, found in zip(
        keeps, in_parallel(rewound, [(k,) for k in keeps.values()]), strict=True
    ):
        winners, subset, fresh = found["successes"].values()
        claims.append(
            Claim(
                f"(50,5)-parity, {name} rewound: successes of {found['trials']} parents",
                "far more than a fresh start",
                "{}; a random subset {} (p = {:.0e}); a fresh start {} (p = {:.0e})".format(
                    winners, subset, found["p_values"][0], fresh, found["p_values"][1]
                ),
                found["beats_both"] and found["trials"] >= 30,
            )
        )
    conclude(claims)


if __name__ == "__main__":
    main()
