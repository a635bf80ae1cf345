"""Ba, Mousavi-Hosseini, Suzuki, Wu and others: feature learning on single-index targets.

Their results are limits in high dimension. The ranges for the spike are from an independent
simulation at these sizes, over 8 seeds of its own, and a median within 5% of one counts as agreeing.
"""

from collections.abc import Iterator

import numpy as np
from reproduction import Claim, conclude, in_parallel, span, swept, trained

import interp

SEEDS = range(8)
WIDTH = 1024
EXPECTED = {8: ((2.98, 3.21), (0.69, 0.77)), 16: ((5.09, 5.62), (0.82, 0.85))}
LEARNED = 0.25  # half of the variance that a linear model leaves


def after_one_step(seed: int, eta: float) -> list[float]:
    settings = {"train.lr": eta * WIDTH**0.5 / 2, "train.steps": 1, "train.refit": False}
    with trained("spike", settings | {"seed": seed, "record.baselines": []}) as history:
        node = interp.analyze(history, passes=["spikes"])["spikes"].sel(matrix="W_in")
    last = [float(node[key][-1]) for key in ("top", "overlap", "spikes", "edge")]
    return [*last, float(node["spikes"][0])]


def spikes() -> Iterator[Claim]:
    for eta in (2, *EXPECTED):
        rows = in_parallel(after_one_step, [(seed, eta) for seed in SEEDS])
        top, overlap, count, edge, at_start = np.array(rows).T
        if eta in EXPECTED:
            for what, values, ends in zip(
                ("top singular value", "squared overlap"),
                (top, overlap),
                EXPECTED[eta],
                strict=True,
            ):
                near = 0.95 * ends[0] <= np.median(values) <= 1.05 * ends[1]
                yield Claim(f"{what} at η = {eta}", span(ends), span(values), near)
        else:
            yield Claim("the bulk's edge", "2.41", span(edge), np.allclose(edge, 1 + 2**0.5, 0.02))
            for what, found in (("untrained", at_start), (f"at η = {eta}", count)):
                spiked = f"on {(found > 0).sum()} of {len(found)} seeds"
                yield Claim(f"a spike, {what}", "none", spiked, not found.any())


def against_the_kernel() -> Iterator[Claim]:
    mean = swept("spiked-inputs")["scores/mean"]
    least = {}
    for learner, theory in (("network", "above order 1"), ("kernel", "of order d^(2/3) = 25")):
        losses = mean.sel(learner=learner).to_series()
        least[learner] = losses.index[losses < LEARNED].min()
        listed = ", ".join(f"{losses[theta]:.2f}" for theta in (0, 2, 8, 32, 128))
        yield Claim(
            f"the least θ at which the {learner} has a test loss under {LEARNED}",
            theory,
            f"{least[learner]:g}; at θ = 0, 2, 8, 32, 128 the loss is {listed}",
            None if learner == "network" else least["network"] < least["kernel"],
        )


def final_overlap(seed: int, optimizer: str) -> float:
    with trained("flows", {"seed": seed, "train.optimizer": optimizer}) as history:
        node = interp.analyze(history, passes=["spikes"])["spikes"]
    return float(node["overlap"][-1, 0])


def flows() -> Iterator[Claim]:
    for optimizer, finds in (("spherical", False), ("normalized", True)):
        overlap = np.array(in_parallel(final_overlap, [(seed, optimizer) for seed in SEEDS]))
        yield Claim(
            f"squared overlap after the {optimizer} flow (chance 0.02)",
            "finds the target" if finds else "stays of the order of chance",
            f"{span(overlap)}; over 0.5 on {(overlap > 0.5).sum()} of {len(overlap)} seeds",
            (np.median(overlap) > 0.5) == finds,
        )


def langevin() -> Claim:
    needed = swept("langevin")["sweep/samples_needed"].to_series()
    return Claim(
        f"samples for a 3-parity of 32 bits, at α = {', '.join(f'{a:g}' for a in needed.index)}",
        "of order d^(1−α)",
        ", ".join(f"{each:,.0f}" for each in needed),
        needed.is_monotonic_decreasing and needed.iloc[-1] < needed.iloc[0],
    )


if __name__ == "__main__":
    conclude([*spikes(), *against_the_kernel(), *flows(), langevin()])
