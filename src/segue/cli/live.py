"""An executor's figures in the terminal, while it runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from segue.control.executor import Executor


def describe(stats: Mapping[str, Any], horizon: int) -> str:
    latency, age, intervals = (
        stats["latency"],
        stats["action_age_ticks"],
        stats["control_intervals"],
    )
    phases = ", ".join(f"{phase} {spent:.1f}" for phase, spent in stats["request_time_ms"].items())
    lines = {
        "steps": f"{stats['steps']} in {stats['rollout_wall_time_s']:.1f} s, "
        f"{stats['hold_steps']} of them holds",
        "chunks": f"{stats['chunks']} merged, {stats['expired_chunks']} expired, "
        f"{stats['rejected_chunks']} rejected, {stats['lost_requests']} lost",
        "latency": f"p50 {latency['p50_ms']:.1f} ms, p99 {latency['p99_ms']:.1f} ms, ratio "
        f"{latency['p99_over_p50']:.2f}; estimate {stats['delay_estimate_ticks']} ticks",
        "request ms": phases,
        "action age": f"mean {age['mean']:.1f}, max {age['max']:.0f} of {horizon} ticks; "
        f"frozen share {stats['frozen_share']:.0%}",
        "intervals": f"p95 {intervals['p95_ms']:.1f} ms, max {intervals['max_ms']:.1f} ms; "
        f"lateness p99 {stats['control_lateness']['p99_ms']:.1f} ms",
        "change": f"mean {stats['arm_action_changes']['mean']:.3g}, "
        f"max {stats['arm_action_changes']['max']:.3g} between commands",
    }
    return "\n".join(f"{label:<12}{text}" for label, text in lines.items())


@contextmanager
def live_view(executor: Executor) -> Iterator[None]:
    """Redraws from its own thread. Where output is not a terminal, it prints once, at the end."""
    console = Console(highlight=False)

    def draw() -> Text:
        return Text(describe(executor.stats(), executor.spec.horizon))

    try:
        with Live(console=console, get_renderable=draw, refresh_per_second=2, transient=True):
            yield
    finally:
        console.print(draw(), soft_wrap=True)
