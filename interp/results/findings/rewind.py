"""Findings of the lottery-ticket experiment."""

from collections.abc import Iterator

import xarray as xr

from interp.names import counted
from interp.results.findings.base import Finding, p_value
from interp.results.nodes import labelled
from interp.results.statistics import LEVEL, sign_test


def findings(results: xr.DataTree) -> Iterator[Finding]:
    for label, table in labelled(results, "rewind").items():
        winners, *controls = success = table["success"].to_numpy()
        counts, trials = success.sum(1).astype(int).tolist(), table.sizes["seed"]
        p = [sign_test(winners - control) for control in controls]
        beaten = [each < LEVEL and counts[0] > n for each, n in zip(p, counts[1:], strict=True)]
        fewest, most = int(table["kept"].min()), int(table["kept"].max())
        size = counted(most, "neuron") if fewest == most else f"{fewest:,} to {most:,} neurons"
        if label == "run":
            lead = (
                f"Rewound to step 0, this run's top {size} succeed on {counts[0]:,} of "
                f"{counted(trials, 'stream')} of batches"
            )
        else:
            lead = (
                f"Of {counted(table.attrs['parents'], 'other seed')}, {trials:,} learn the task. "
                f"Rewound once each, their top {size} succeed in {counts[0]:,}"
            )
        verdict = ("neither control", "one control", "both controls")[sum(beaten)]
        text = (
            f"{lead}, against {counts[1]:,} for a random subset ({p_value(p[0])}) and {counts[2]:,} "
            f"for a fresh start of that size ({p_value(p[1])}). By a paired exact test, they beat {verdict}."
        )
        values = {
            "trials": trials,
            "successes": dict(zip(table["arm"].to_numpy().tolist(), counts, strict=True)),
            "p_values": p,
            "beats_both": all(beaten),
        }
        yield Finding(f"rewind/{label}", "rewind", text, values)
