"""Section 4.6 of the thesis: attention finds a few bits in a long context, from few samples.

The thesis has 16 heads with dropout, and takes the best of five tries. This has one head, no dropout,
one try and ten times the learning rate. `models/sparse-and.toml` is nearer to the thesis.
"""

import numpy as np
from reproduction import Claim, conclude, in_parallel, span, swept, trained

import interp

SEEDS = range(10)


def attention_over_chance(seed: int) -> float:
    with trained("sparse-and", {"seed": seed, "record.schedule": 300}) as history:
        node = interp.analyze(history, passes=["relevance"])["relevance"]
    return float(node["share"][-1].mean() / node["chance"])


def main() -> None:
    ratios = np.array(in_parallel(attention_over_chance, [(seed,) for seed in SEEDS]))
    sweep = swept("sparse-and")["sweep"]
    needed, lengths = sweep["samples_needed"].to_numpy(), sweep["task.bits"].to_numpy()
    bounds = zip(
        needed, *(sweep[f"samples_needed_{end}"].values for end in ("low", "high")), strict=True
    )
    exponent = np.polyfit(np.log(lengths), np.log(needed), 1)[0]
    conclude(
        [
            Claim(
                "attention on the 3 relevant bits of 50 (claim: 5 times chance)",
                "collapses onto them",
                f"{span(ratios, '.1f')} times chance; over 5 on {(ratios >= 5).sum()} of {len(ratios)} seeds",
                (ratios >= 5).mean() > 0.5,
            ),
            Claim(
                f"samples for half to pass 99%, at T = {', '.join(map(str, lengths))}",
                "about 70 at T = 300",
                ", ".join("{:.0f} ({:.0f}–{:.0f})".format(*each) for each in bounds),
                None,
            ),
            Claim(
                "their growth (claim: slower than √T)",
                "as log T",
                f"as T^{exponent:.2f}",
                0 < exponent < 0.5,
            ),
        ]
    )


if __name__ == "__main__":
    main()
