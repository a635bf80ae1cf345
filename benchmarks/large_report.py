"""The report of 10,000 checkpoints of 2,000 neurons: its size, and how quickly it opens and follows.

The history is three matrices on C13 whose neurons drift from noise to waves, with one spike in the
loss. It takes 9 GB of disk. The baseline is a page of plotly.js alone, which
no report can open faster than.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from plotly.offline import get_plotlyjs
from timing import drifting

import interp

CHECKPOINTS, NEURONS, ORDER, SPIKE = 10_000, 2_000, 13, 7_777
# From a slider's event until every panel on screen has been redrawn and painted.
FOLLOW = """async (frame) => {
  const slider = document.getElementById("slider"), began = performance.now();
  slider.value = frame;
  slider.dispatchEvent(new Event("input"));
  while (document.body.dataset.state === "drawing") await new Promise((go) => setTimeout(go));
  await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
  return performance.now() - began;
}"""


def record(folder: Path) -> None:
    with interp.Recorder(folder) as recorder:
        for step, (done, weights) in enumerate(drifting(CHECKPOINTS, NEURONS, ORDER)):
            recorder.record(
                step, weights, {"train_loss": 9.0 if step == SPIKE else 2.6 - 2.5 * done}
            )


def seconds_until(page: Page, path: Path, condition: str) -> float:
    began = time.perf_counter()
    page.goto(path.as_uri(), wait_until="commit")
    page.wait_for_function(condition, polling=10)
    return time.perf_counter() - began


def main(folder: Path) -> None:
    record(folder / "run")
    results = interp.analyze(folder / "run", group=f"C{ORDER}", out=folder / "out")
    began = time.perf_counter()
    report = interp.write_report(results, folder / "report.html")
    print(f"written in {time.perf_counter() - began:.1f} s; {report.stat().st_size / 1e6:.1f} MB")
    os.sync()  # or the disk would still be busy
    browse(report)


def browse(report: Path) -> None:
    (bare := report.with_name("bare.html")).write_text(
        f"<script>{get_plotlyjs()}</script>", "utf-8"
    )

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        usable, floor = [], []
        for _ in range(3):
            for times, path, condition in (
                (floor, bare, "() => window.Plotly"),
                (usable, report, "() => /usable|ready/.test(document.body?.dataset.state)"),
            ):
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                times.append(seconds_until(page, path, condition))
                page.close()
        ours, alone = statistics.median(usable), statistics.median(floor)
        print(f"usable in {ours:.2f} s, {ours / alone:.1f} times plotly.js alone ({alone:.2f} s)")

        page = browser.new_page(viewport={"width": 1440, "height": 900})
        seconds_until(page, report, "() => document.body?.dataset.state === 'ready'")
        drawn = page.locator('[data-key="loss"] .plot').evaluate("(plot) => plot.data[0].x")
        assert SPIKE in drawn, "the spike was lost"
        medians = {}
        for view in page.locator("main figure.view:not([hidden])").all():
            view.evaluate("(figure) => figure.scrollIntoView({block: 'center'})")
            page.wait_for_selector("body[data-state=ready]")
            delays = [page.evaluate(FOLLOW, frame) for frame in range(5, 250, 16)]
            medians[view.get_attribute("data-key")] = statistics.median(delays), max(delays)
        for key, (median, most) in medians.items():
            print(
                f"the slider, with {key} on screen: median {median:.0f} ms, at most {most:.0f} ms"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
