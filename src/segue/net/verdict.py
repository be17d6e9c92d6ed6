"""Preflight's findings in words: what holds, what is slow, and what to change."""

import math
from collections.abc import Iterator

import numpy as np

from segue.core.policy import Policy, name_of
from segue.net.preflight import Findings


def explain(found: Findings, policy: Policy) -> Iterator[tuple[str, str]]:
    """Each line of the report, with its heading."""
    spec, (p50, p95) = found.spec, np.percentile(found.latencies_ms, (50, 95))
    yield "Policy", f"{name_of(policy)}, {spec.hz:g} Hz, horizon H = {spec.horizon}"
    yield (
        "Latency",
        (
            f"P50 {p50:.1f} ms, P95 {p95:.1f} ms, worst {max(found.latencies_ms):.1f} ms over "
            f"{len(found.latencies_ms)} requests; the first took {found.first_ms:.1f} ms"
        ),
    )
    if found.lost:
        yield "Lost", f"{found.lost} request(s) got no answer"
    if not found.overlaps:
        yield "Pauses", "This strategy asks only once its plan has run out, so every chunk is late."
    elif found.late:
        yield "Late", f"{found.late} answer(s) came after the plan would have run out"
    yield "Time", ", ".join(f"{name} {ms:.1f} ms" for name, ms in found.phases_ms.items())
    yield "Bottleneck", f"{found.bottleneck}. {_remedy(found, policy)}"
    yield (
        "Timing",
        (
            f"d ≤ s ≤ H − d {'holds' if found.fits else 'does not hold'}: d = {found.delay}, "
            f"s = {found.every}, H − d = {spec.horizon - found.delay}"
        ),
    )
    yield "Inpainting", _inpainting(found)
    yield "Settings", _settings(found, float(p95))
    yield "Verdict", f"This set-up {'holds' if found.holds else 'cannot hold'} {spec.hz:g} Hz."


def _remedy(found: Findings, policy: Policy) -> str:
    if found.bottleneck == "inference":
        exact = ", or rtc:exact=false" if found.spec.inpaints else ""
        return f"To cut it, use a faster device, more --threads or fewer denoising steps{exact}."
    if found.bottleneck == "queue":
        return "Other robots keep the server busy. Add a server, or give the policy predict_batch."
    if found.bottleneck == "encode":
        return "Resizing and compressing take the time. Set the cameras to the policy's size."
    size, transport = getattr(policy, "sent_bytes", 0), getattr(policy, "transport", None)
    if size < 20_000:
        return "The requests are small, so only a shorter link or less busy machines would cut it."
    cures = ["a faster link"]
    if found.spec.observations is None:
        cures.insert(0, "--image-size 224 224 (or the size that the model takes)")
    if getattr(policy, "is_segue", False) and transport != "jpeg":
        cures.insert(0, "--jpeg 90")
        if transport == "raw":
            cures.insert(0, "--compress True")
    rate = size * 8 / found.phases_ms["network"] / 1e3
    return (
        f"Transport is the delay: each request is {size / 1e3:.0f} kB"
        f"{f' ({transport})' if transport else ''}, at {rate:.0f} Mbit/s. "
        f"To cut it, use {', or '.join(cures)}."
    )


def _inpainting(found: Findings) -> str:
    if not found.spec.inpaints:
        return "This policy or server cannot inpaint, so RTC is not available."
    if found.pull_left is None:
        return "A prefix makes the policy answer with a NaN or an infinity. Do not use RTC."
    closed = f"it closes {1 - found.pull_left:.0%} of the gap to the plan"
    if found.pulls:
        return f"A prefix pulls the chunk: {closed}."
    return f"The policy says that it inpaints, but a prefix does not pull enough: {closed}."


def _settings(found: Findings, p95_ms: float) -> str:
    spec, every = found.spec, found.best_every
    if every is not None and found.pulls:
        return f"--strategy rtc:every={every},initial_delay={found.delay}"
    if every is not None:
        return f"--strategy blend:every={every}"
    if 2 * found.delay <= spec.horizon:
        return f"None fits the slowest request. Find what took {max(found.latencies_ms):.0f} ms."
    stretch = "" if spec.actions.is_delta.any() else " --degrade trades speed for smoothness."
    budget_ms = math.floor(spec.horizon // 2 * 1e3 / spec.hz)
    return (
        f"None fits. Latency must fall from {p95_ms:.0f} ms to {budget_ms} ms, or the horizon "
        f"rise to {2 * found.delay}. Until then, --strategy sync pauses between chunks.{stretch}"
    )
