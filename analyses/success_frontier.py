"""Chapter 6 of the thesis: width and a sparse start buy samples.

The thesis sweeps 12 problems up to width 100,000 for 100,000 steps, as `models/parity-frontier.toml`
does. This is its smallest problem, up to width 1,000 for 12,000 steps. Give a folder to keep the
results and their report.
"""

import sys
import tempfile
import time
from pathlib import Path

from reproduction import Claim, conclude, findings

import interp


def main(folder: Path) -> None:
    started = time.monotonic()
    results = interp.sweep("frontier", out=folder)
    interp.write_report(results, folder / "report.html")
    minutes, runs = (time.monotonic() - started) / 60, results["sweep/success"].size
    needed = results["sweep/samples_needed"]
    dense, sparse = (needed.sel({"model.sparsity": each}).to_numpy() for each in (0, 2))
    widths = needed["model.width"].to_numpy()
    effects = {(each["axis"], bool(each["where"])): each for each in findings(folder, "effect")}
    width, start = effects["model.width", False], effects["model.sparsity", True]
    [grokking], [more] = findings(folder, "grokking"), findings(folder, "more_data")
    edge, inside = (
        [grokking[f"{place}_{count}"] for count in ("grokked", "successes")]
        for place in ("edge", "inside")
    )

    def listed(samples: list[float]) -> str:
        return ", ".join(f"{each:,.0f}" for each in samples)

    conclude(
        [
            Claim(
                "size (claim: under 15 minutes)",
                "about 200,000 runs",
                f"{runs:,} runs in {minutes:.1f} minutes",
                minutes < 15,
            ),
            Claim(
                f"samples for half to succeed, at widths {listed(widths)}",
                "fewer with width",
                f"dense {listed(dense)}; 2-sparse {listed(sparse)} (p = {width['p_value']:.1g})",
                dense[-1] < dense[0] and sparse[-1] < sparse[0] and width["p_value"] < 0.05,
            ),
            Claim(
                f"a sparse start at width {widths[-1]:,}",
                "fewer samples",
                f"{sparse[-1]:,.0f} against {dense[-1]:,.0f} (p = {start['p_value']:.1g})",
                sparse[-1] < dense[-1] and start["p_value"] < 0.05,
            ),
            Claim(
                "successes that grok",
                "near the frontier",
                "{} of {} at its edge; {} of {} with more data".format(*edge, *inside),
                edge[0] / edge[1] > 2 * inside[0] / inside[1],
            ),
            Claim("more data", "sometimes hurts, at larger n", more["text"], None),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
