"""How quickly the report of an hour at 50 Hz opens and answers, in Chromium."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from segue.control.trace import read_trace
from segue.core.errors import ConfigError, needs_extra
from segue.report import write_page
from segue.speed.measure import Measurement, summary
from segue.speed.traces import HZ, write

with needs_extra("dev"):
    from playwright.sync_api import sync_playwright

# The milliseconds from a change of one control until the frame after it has been painted.
_CHANGE = """async (control, turn) => {
  const started = performance.now();
  if (control.options) control.selectedIndex = turn % control.length;
  else control.value = turn / 10;
  control.dispatchEvent(new Event(control.options ? "change" : "input"));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}"""


def run() -> Iterator[Measurement]:
    if not (chromium := shutil.which("chromium")):
        raise ConfigError("This needs the browser `chromium` on the PATH.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write(trace := Path(folder, "hour.mcap"), 3600 * HZ, horizon=50, dim=14)
        write_page(path := trace.with_suffix(".html"), traces={"hour": read_trace(trace)})
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        started = time.perf_counter()
        page.goto(path.as_uri())
        yield Measurement("open the page", time.perf_counter() - started, "s")
        for name in ("moment", "dimension", "zoom"):
            control = page.locator(f".{name}").first
            spent = [control.evaluate(_CHANGE, turn) for turn in range(1, 10)]
            yield summary(f"change the {name}", spent, "ms")
