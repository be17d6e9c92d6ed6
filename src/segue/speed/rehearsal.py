"""The G1 in real time over DDS. `segue g1 rehearse` runs the same for ten minutes."""

from collections.abc import Iterator

from segue.g1.onboard.rehearsal import rehearse
from segue.speed.measure import Measurement

DURATION_S = 30


def run() -> Iterator[Measurement]:
    result = rehearse(duration_s=DURATION_S)
    ticks, samples = result.running_ticks, len(result.memory_mb)
    yield Measurement("falls", result.sim["falls_while_driven"], "", ticks, note=result.fault or "")
    note = "from when the tick was due; the paper has 98.8%"
    yield Measurement("ticks inside 20 ms", 100 * result.share_inside, "%", ticks, note=note)
    for name, key in (("state in to command out", "callback"), ("work after that", "deferred")):
        spent = result.deploy[key]
        yield Measurement(name, spent["p50_ms"], "ms", ticks, note=f"p99 {spent['p99_ms']:.3g} ms")
    controller_mb, watchdog_mb = map(max, zip(*result.memory_mb, strict=True))
    note = f"{watchdog_mb:.0f} MB of it is the watchdog; it grew by {result.growth_mb:.1f} MB"
    yield Measurement("resident memory", controller_mb + watchdog_mb, "MB", samples, note=note)
