"""Daniely and Malach: a network learns a parity on which linear models of fixed features fail.

Their result is a theorem, so the figures to compare with are what it implies here: fixed features
get the half of the inputs whose bits agree, and guess on the rest.
"""

import numpy as np
from reproduction import Claim, conclude, in_parallel, span, trained

SEEDS = range(10)
METRICS = ("test_accuracy", "frozen_baseline_accuracy", "tangent_baseline_accuracy")


def accuracies(seed: int) -> list[float]:
    with trained("beyond-kernels", {"seed": seed, "record.schedule": 4000}) as history:
        return [float(history.metrics[name].dropna("step")[-1]) for name in METRICS]


def main() -> None:
    network, frozen, tangent = np.array(in_parallel(accuracies, [(seed,) for seed in SEEDS])).T
    passed = int((network > 0.95).sum())
    conclude(
        [
            Claim(
                "the trained network (claim: over 95%)",
                "learns it",
                f"{span(network, '.1%')}; over 95% on {passed} of {len(network)} seeds",
                passed > len(network) / 2,
            ),
            Claim("a frozen first layer", "near 75%", span(frozen, ".1%"), frozen.max() < 0.8),
            Claim("the tangent features", "near 75%", span(tangent, ".1%"), tangent.max() < 0.8),
        ]
    )


if __name__ == "__main__":
    main()
