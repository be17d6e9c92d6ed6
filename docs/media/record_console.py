"""Film the G1's console in Chromium: `.venv/bin/python docs/media/record_console.py`.

The page is worked as a person would work it. The simulation runs in real time, and is paused for
each screenshot, so the film is the same on a machine that draws slowly.
"""

import io
import shutil
from contextlib import closing
from pathlib import Path

import tyro
from PIL import Image
from playwright.sync_api import Locator, Page, sync_playwright

from segue import ticks
from segue.core.files import staged_file
from segue.g1 import Controller, robot
from segue.g1.console.app import Console

GIF = Path(__file__).with_name("g1-console.gif")
WIDTH, HEIGHT = 860, 620
FRAME_TICKS = 4
COLOURS = 64
DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Film:
    def __init__(self, console: Console, page: Page) -> None:
        self.console, self.page = console, page
        self.frames: list[Image.Image] = []

    def row(self, label: str) -> Locator:
        return self.page.locator(f"div:has(> div > p > label:text-is('{label}'))")

    def roll(self, seconds: float) -> None:
        session = self.console.session
        self.page.wait_for_timeout(500)  # for the last action to reach the server
        for _ in range(round(seconds * robot.HZ / FRAME_TICKS)):
            for _ in ticks(robot.HZ, FRAME_TICKS):
                self.console.advance()
            session.paused = True
            session.tick()
            self.page.wait_for_timeout(60)
            self.page.evaluate(DRAWN)
            self.frames.append(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"))
            session.paused = False

    def enter(self, label: str, text: str) -> None:
        box = self.row(label).get_by_role("textbox")
        box.fill(text)
        box.press("Enter")
        box.blur()

    def save(self, path: Path) -> None:
        sample = Image.new("RGB", (WIDTH, HEIGHT * 8))
        for place in range(8):
            sample.paste(self.frames[place * len(self.frames) // 8], (0, place * HEIGHT))
        palette = sample.quantize(COLOURS, Image.Quantize.FASTOCTREE)
        first, *rest = (
            frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in self.frames
        )
        with staged_file(path) as scratch:
            frame_ms = 1000 * FRAME_TICKS // robot.HZ
            first.save(scratch, save_all=True, append_images=rest, duration=frame_ms, loop=0)


def perform(film: Film) -> None:
    page = film.page
    film.roll(0.3)
    film.enter("Command", "jog")
    film.roll(2.0)
    film.enter("Command", "raise both hands")
    page.keyboard.down("e")
    film.roll(2.2)
    page.keyboard.up("e")
    film.enter("Command", "walk")
    page.mouse.click(110, 500)
    film.roll(3.0)
    page.get_by_role("button", name="Left").dispatch_event("click")
    film.roll(2.0)
    film.enter("Command", "stand")
    film.enter("Blend with", "squat")
    for share in ("0.25", "0.5", "0.75", "1"):
        film.enter("Blend", share)
        film.roll(0.55)


def main(policy: str = "g1", out: Path = GIF) -> None:
    with (
        closing(Console(Controller.load(policy), port=0)) as console,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.set_default_timeout(120_000)
        console.advance(50)
        page.goto(f"{console.url}?fixedDpr=1")
        page.add_style_tag(content=".mantine-Notification-root { display: none }")
        film = Film(console, page)
        film.row("Stick").wait_for(state="attached")
        film.row("Stick").wait_for(state="hidden")
        perform(film)
        browser.close()
    film.save(out)
    print(f"{out}: {len(film.frames)} frames, {out.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    tyro.cli(main)
