"""The console in a real Chromium. The test advances the simulation, so no rate has to be held."""

import shutil
import time
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from segue.g1 import Command, Controller
from segue.g1.command import RANGES
from segue.g1.console.app import Console
from segue.g1.console.panel import read_stick

PATIENCE_S = 120
GAMEPAD = "navigator.getGamepads = () => [null, { mapping: 'standard', axes: %s }]"


@pytest.fixture(scope="module")
def served():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH.")
    with closing(Console(Controller.load(), port=0)) as console, sync_playwright() as playwright:
        console.advance(10)
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-swiftshader"]
        )
        page, problems = browser.new_page(viewport={"width": 800, "height": 640}), []
        page.set_default_timeout(PATIENCE_S * 1e3)
        page.on("pageerror", problems.append)
        page.route(
            lambda url: url.startswith("http") and not url.startswith(console.url),
            lambda route: (problems.append(route.request.url), route.abort()),
        )
        page.goto(f"{console.url}?fixedDpr=0.1")  # few pixels, since they are drawn in software
        row(page, "Stick").wait_for(state="attached")
        row(page, "Stick").wait_for(state="hidden")
        yield console, page
        browser.close()
    assert problems == []


@pytest.fixture
def console(served):
    console, page = served
    settle(page)
    page.get_by_role("button", name="Reset").dispatch_event("click")
    until(page, lambda: console.session.resetting)
    console.session.tick()
    marker = console.server.gui.add_html("<i>caught up</i>")  # it follows the reset's own messages
    page.get_by_text("caught up").wait_for(state="attached")
    marker.remove()
    page.get_by_text("caught up").wait_for(state="detached")
    settle(page)
    assert console.session.controller.command == Command("stand")
    return console


@pytest.fixture
def page(served):
    return served[1]


def row(page, label):
    return page.locator(f"div:has(> div > p > label:text-is('{label}'))")


def settle(page):
    """Of the messages within 50 ms, viser's page sends only the first and the last.

    The page's timers fire in order however slow the machine is, so after these nothing is pending.
    """
    for _ in range(3):
        page.evaluate("new Promise(resolve => setTimeout(resolve, 60))")


def enter(page, label, text):
    box = row(page, label).get_by_role("textbox")
    for act in (lambda: box.fill(text), lambda: box.press("Enter"), box.blur):
        act()
        settle(page)


def until(page, condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        page.wait_for_timeout(50)


def obeys(console, page, *args, **fields):
    until(page, lambda: console.session.controller.command == Command(*args, **fields))


def run(console, ticks):
    """Gives the root's mean over the last half. Only the end is drawn."""
    roots = [console.session.tick() or console.session.plant.root()[0] for _ in range(ticks)]
    console.advance(10)
    return np.mean(roots[ticks // 2 :], axis=0)


def shows(page, text):
    expect(page.get_by_role("status")).to_contain_text(text, timeout=PATIENCE_S * 1e3)


def test_typed_command_walks_the_robot_with_its_future_and_timing_shown(console, page):
    enter(page, "Command", "walk")
    obeys(console, page, "walk")
    assert run(console, 150)[6] > 0.3
    shows(page, "Doingwalk")
    shows(page, "ms, p99")
    trails = console.server.scene.get_handle_by_name("/world/future/trails").points
    assert trails[-6, 1, 0] > 0.05  # the pelvis is predicted to move ahead


def test_slider_blends_two_commands(console, page):
    enter(page, "Blend with", "squat")
    enter(page, "Blend", "0.5")
    obeys(console, page, "stand", blend_text="squat", blend=0.5)


def test_refused_command_is_shown_as_text_and_changes_nothing(console, page):
    enter(page, "Command", "<b>walk</b> " * 30)
    expect(page.get_by_text("at most 300 characters")).to_be_visible(timeout=PATIENCE_S * 1e3)
    assert console.session.controller.command == Command("stand")
    enter(page, "Height (m)", "0.7")
    obeys(console, page, height=0.7)
    assert "at most 300 characters" in console.panel._complaint.content


def test_keys_steer_while_held_but_not_while_typing(console, page):
    row(page, "Command").get_by_role("textbox").press("w")
    settle(page)
    assert page.frames[1].evaluate("sent") == "0.00 0.00 0.00 0.00"
    row(page, "Blend").get_by_role("slider").focus()
    page.keyboard.down("w")
    page.keyboard.down("e")
    obeys(console, page, velocity=(0.6 * RANGES["vx"][1], 0, 0.6 * RANGES["wz"][0]))
    page.keyboard.up("w")
    page.keyboard.up("e")
    obeys(console, page)


def test_stick_steers_and_springs_back(console, page):
    pad = page.frames[1].locator("#move").bounding_box()
    page.mouse.move(pad["x"] + 38, pad["y"] + 38)
    page.mouse.down()
    page.mouse.move(pad["x"] - 20, pad["y"] + 38)
    obeys(console, page, velocity=(0, RANGES["vy"][1], 0))
    page.mouse.up()
    obeys(console, page)


def test_gamepad_steers(console, page):
    page.evaluate(GAMEPAD % [0, 1, 0.05, 0])
    obeys(console, page, velocity=(RANGES["vx"][0], 0, 0))
    page.evaluate(GAMEPAD % [0, 0, 0, 0])
    obeys(console, page)


def test_height_follows_the_slider_and_the_keys(console, page):
    enter(page, "Height (m)", "0.6")
    obeys(console, page, height=0.6)
    page.keyboard.down("r")
    until(
        page, lambda: console.panel.refresh(0.1) or console.session.controller.command.height > 0.6
    )
    page.keyboard.up("r")
    until(page, lambda: not read_stick(console.panel._stick.value).any())


def test_click_on_the_floor_walks_there(console, page):
    page.mouse.click(330, 520)
    until(page, lambda: console.session.controller.command.destination)
    destination = np.array(console.session.controller.command.destination)
    assert np.hypot(*destination) > 0.8
    assert np.hypot(*run(console, 600)[:2] - destination) < 0.5


def test_push_moves_the_robot_and_pause_freezes_it(console, page):
    session = console.session
    page.get_by_role("button", name="Left").dispatch_event("click")
    until(page, lambda: session.tick() or session.force.any())
    assert session.force[1] > 140 and run(console, 30)[1] > 0.03
    row(page, "Pause").get_by_role("checkbox").dispatch_event("click")
    until(page, lambda: session.paused)
    before = session.plant.qpos.copy()
    console.advance(10)
    shows(page, "paused")
    assert np.array_equal(session.plant.qpos, before)
    row(page, "Pause").get_by_role("checkbox").dispatch_event("click")
    until(page, lambda: not session.paused)
