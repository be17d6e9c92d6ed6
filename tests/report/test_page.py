"""The page, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import segue
from segue.report import write_page
from tests.report.recorded import blocked, commands, record, result, written
from tests.scripted import eventually

MARKUP = '</script><a href="https://example.invalid/">%{x}</a><img src=x onerror=alert(1)>&amp;'
PIXELS = "canvas => canvas.toDataURL()"
expect.set_options(timeout=200_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Write a page and open it. Any error or request fails the test."""
    page, faults = browser.new_page(reduced_motion="reduce"), []
    path = tmp_path / "report.html"
    page.set_default_timeout(400_000)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda to: to.url.startswith(("data:", path.as_uri())) or faults.append(to))

    def show(**contents):
        write_page(path, **contents)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def test_the_demos_page_plays_and_every_section_answers(show, tmp_path):
    traces = {
        "sync": record(tmp_path / "a.mcap", segue.Sync(block=False), outcome="timeout"),
        "blend": record(tmp_path / "b.mcap", segue.Blend()),
    }
    more = {"collision_rate": 0.07, "timeout_rate": 0.03, "throughput": 9, "pause_free_steps": 123}
    results = [result("blend", 0.9, **more), result("sync", 0.5), result("sync", 0.77, delay=0)]
    page = show(traces=traces, results=results, wall_clock={"sync": traces["sync"]})
    expect(page.locator("h1")).to_contain_text("Blend succeeds in 90%")

    player = page.locator("#episode")
    phases, scene = player.locator(".phase"), player.locator(".scene").first
    expect(phases).to_have_text(["Timeout at 2.00 s", "Success at 2.00 s"])
    player.locator(".scrub").fill("0.62")
    expect(phases).to_have_text(["Holding", "Running chunk C"])
    paused = scene.evaluate(PIXELS)
    player.get_by_text("Play").click()
    expect(phases.first).not_to_have_text("Holding")
    eventually(lambda: scene.evaluate(PIXELS) != paused)
    player.get_by_text("Pause").click()

    rows = page.locator(".outcomes tbody:visible tr")
    expect(rows.first.locator("td")).to_contain_text(["90%", "86% – 94%", "7%", "3%", "123"])
    page.locator(".choices").get_by_text("0 ms", exact=True).click()
    expect(rows).to_contain_text(["77%"])
    assert page.locator(".chart").first.evaluate("plot => plot.data[3].y") == [0.77, 0.5]
    seams = page.locator(".curves").evaluate("plot => plot.data[1].x")
    assert seams == [0.7, 1.4]

    lanes = page.locator(".pipeline").first
    lanes.locator(".zoom").fill("0")
    width = lanes.locator("canvas").bounding_box()["width"]
    lanes.locator("canvas").hover(position={"x": 50 + (width - 50) * 12.5 / 40, "y": 145})
    expect(lanes.locator(".tip")).to_contain_text("Tick 12: a hold")
    whole = lanes.locator("canvas").evaluate(PIXELS)
    lanes.locator(".zoom").fill("1")
    eventually(lambda: lanes.locator("canvas").evaluate(PIXELS) != whole)

    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator(".quantity")).to_be_visible()
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)


def test_names_and_prompts_stay_text(show, tmp_path):
    trace = record(tmp_path / "a.mcap", segue.Blend(), prompt=MARKUP)
    results = [result(MARKUP, 0.9, task=MARKUP, settings={MARKUP: MARKUP})]
    page = show(traces={MARKUP: trace}, results=results, title=MARKUP, note=MARKUP)
    assert page.title() == MARKUP
    for place in ("h1", "#note", ".figures tbody", ".legendtext", ".curves"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("body a, body img")).to_have_count(0)


def test_odd_traces_show_only_the_sections_that_they_can_fill(show, tmp_path):
    record(cut := tmp_path / "cut.mcap", segue.RTC(), outcome=None)
    cut.write_bytes(cut.read_bytes()[:6000])
    humanoid = np.sin(np.arange(2000)[:, None] / 9 + np.arange(29))
    humanoid[1000, 3] += 1
    traces = {
        "empty": written(tmp_path / "empty.mcap", []),
        "humanoid": commands(tmp_path / "g1.mcap", humanoid.tolist(), kind="position"),
    }
    cameras = {"top": np.full((8, 8, 3), 200, np.uint8), "wrist": np.zeros((6, 9, 1), np.uint8)}
    wall = {"cut": segue.read_trace(cut), "arm": blocked(tmp_path / "arm.mcap", lambda _: cameras)}
    page = show(traces=traces, wall_clock=wall)
    expect(page.locator("h2")).to_have_text(
        [
            "The whole run",
            "Motion at the seams",
            "Key figures",
            "In real time",
            "The pipeline, as measured",
            "Key figures, as measured",
        ]
    )
    expect(page.locator(".figures").last).to_contain_text("cut short")
    page.locator(".moment").first.select_option(index=1)
    expect(page.locator(".dimension")).to_have_value("action 3")
    peak = page.locator(".curves").evaluate("plot => Math.min(...plot.data[4].y)")
    assert peak == pytest.approx(-2 * 20**2, rel=0.02)
    page.locator(".scrub").fill("1.5")
    expect(page.locator(".phase")).to_have_text("Waiting for the policy")
    grey = "c => c.getContext('2d').getImageData(c.width / 2 - 150, c.height / 2, 1, 1).data[0]"
    eventually(lambda: page.locator(".scene").evaluate(grey) == pytest.approx(200, abs=4))
