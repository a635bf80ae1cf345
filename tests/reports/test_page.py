import numpy as np
import pytest

import interp
from interp.recipes.catalog import SHOWCASES

VIEWS = """() => Object.fromEntries([...document.querySelectorAll('figure.view:not([hidden])')].map(
    (f) => [f.dataset.key, f.querySelector('.plot').data.map((t) => [t.x, t.y, t.z].map(String)).join()]))"""
CURSORS = "() => [...document.querySelectorAll('.cursor:not([hidden])')].map((c) => c.offsetLeft)"


def settle(page):
    page.wait_for_selector("body[data-state=ready]")


def slide(page, frame):
    page.locator("#slider").fill(str(frame))
    settle(page)


def in_plot(page, key, expression):
    return page.locator(f'figure[data-key="{key}"] .plot').evaluate(f"(plot) => {expression}")


@pytest.mark.parametrize("name", SHOWCASES)
def test_the_slider_drives_every_view_and_every_cursor(showcase, open_page, name):
    page = open_page(showcase(name) / "out/report.html")
    views, cursors = page.evaluate(VIEWS), page.evaluate(CURSORS)
    slide(page, 0)
    assert page.inner_text("#step") == "step 0"
    assert views and all(views[key] != now for key, now in page.evaluate(VIEWS).items())
    assert set(page.locator("figure.view:not([hidden]) .at").all_inner_texts()) == {"at step 0"}
    moved = page.evaluate(CURSORS)
    curves = "() => [...document.querySelectorAll('.plot')].filter((p) => p.layout?.meta === 'steps').length"
    assert len(moved) == page.evaluate(curves) > 1
    assert len(set(moved)) == len(set(cursors)) == 1  # the axes line up
    assert moved[0] < cursors[0]


def test_a_view_shows_the_stored_numbers(showcase, open_page):
    page = open_page(showcase("cyclic") / "out/report.html", "#step=5")
    page.get_by_role("button", name="out", exact=True).click()
    settle(page)
    rows, shown = in_plot(
        page, "dft/out/spectra", "[plot.data[0].y, plot.data[0].z.map((r) => [...r])]"
    )
    stored = interp.open_results(showcase("cyclic") / "out")["dft/out/share"].sel(step=5)
    np.testing.assert_allclose(shown, stored[[int(row) for row in rows]], atol=0.002)


def test_play_keys_and_clicks_move_the_step(showcase, open_page):
    page = open_page(showcase("markov") / "out/report.html", "#step=100")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#step") == "step 120"
    box = page.locator('figure[data-key="loss"] .nsewdrag').bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.2, box["y"] + 20)
    page.wait_for_url("**#step=140&*")
    slide(page, 32)
    page.click("#play")
    page.wait_for_selector("#step:text-is('step 700')")  # it stays there, so polling cannot miss it
    assert page.inner_text("#play") == "Play"


def test_the_axis_switch_and_zoom_reach_every_curve(showcase, open_page):
    page = open_page(showcase("markov") / "out/report.html")
    page.click("#log")
    settle(page)
    assert in_plot(page, "induction/induction", "plot.layout.xaxis.type") == "log"
    assert page.locator('figure[data-key="loss"] .xtick text').first.text_content() == "0"
    page.click("#linear")
    settle(page)
    box = page.locator('figure[data-key="loss"] .nsewdrag').bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.25, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 30, steps=5)
    page.mouse.up()
    page.wait_for_url("**zoom=*")
    settle(page)
    assert in_plot(page, "strategies/kl", "plot.layout.xaxis.range") == pytest.approx(
        [172, 350], abs=4
    )
    assert page.inner_text("#step") == "step 700"


def test_figures_show_the_step_that_is_asked_for(showcase):
    results = interp.open_results(showcase("markov") / "out")
    figure = interp.plots.figures(results, step=45)["positions/0.0/profile"]
    assert figure.layout.title.text == "Profile of head 0.0 at step 40"
    np.testing.assert_array_equal(figure.data[0].y, results["positions/profile"].sel(step=40)[0, 0])
