"""`segue g1 rehearse`."""

from pathlib import Path

from segue.core.errors import StalledError
from segue.core.files import check_writable, write_json
from segue.g1.onboard.safety import Limits


def main(
    policy: str = "g1",
    duration: float = 600.0,
    domain: int = 17,
    seed: int = 0,
    record: Path | None = None,
    json: Path | None = None,
    limits: Limits = Limits(),
) -> None:
    """Walk the simulated G1 over DDS on loopback, and report falls, timing and memory.

    Args:
        policy: A bundle folder, or the shipped policy.
        duration: Seconds of walking and switching commands.
        domain: A DDS domain that nothing else on this machine uses.
        seed: Picks the commands and the sensors' noise.
        record: Keep the trace here.
        json: Write the figures here.
    """
    from segue.g1.onboard.rehearsal import rehearse

    if json:
        check_writable(json)
    print(f"Rehearsing for {duration:g} s.", flush=True)
    run = rehearse(policy, duration, domain, seed, limits, record)
    if json:
        write_json(json, run)
    controller_mb, watchdog_mb = map(max, zip(*run.memory_mb, strict=True))
    spread = "p50 {p50_ms:.3f} ms, p99 {p99_ms:.3f} ms, max {max_ms:.3f} ms"
    rows = {
        "running": f"{run.running_ticks} ticks, {run.switches} commands",
        "falls": run.sim["falls_while_driven"],
        "inside 20 ms": f"{run.deploy['running_ticks_inside_20_ms']} ({run.share_inside:.3%})",
        "state in to command out": spread.format(**run.deploy["callback"]),
        "tick due to command out": spread.format(**run.deploy["tick"]),
        "work after the command": spread.format(**run.deploy["deferred"]),
        "resident memory": f"{controller_mb:.0f} MB, and {watchdog_mb:.0f} MB for the watchdog",
        "its growth": f"{run.growth_mb:+.1f} MB",
    }
    for name, figure in rows.items():
        print(f"{name:<25}{figure}")
    if run.fault or run.sim["falls_while_driven"]:
        raise StalledError(f"The rehearsal failed. {run.fault or 'The robot fell.'}")
