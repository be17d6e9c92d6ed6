"""The pipeline diagram as plain boxes, which the page and the GIF both draw."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from fractions import Fraction
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from segue.control.messages import Asked
from segue.report.runs import ROUTINE, Reply, Run, Window, chunk_name

Band = tuple[float, float]
"""A top and a bottom, in pixels from the top of one run's strip."""

SERVER: Band = (0, 18)
CHUNKS: tuple[Band, Band] = ((31, 48), (60, 77))
MASK_HEIGHT = 9
ROBOT: Band = (84, 108)
LANES = {"server": SERVER, "chunks": (CHUNKS[0][0], CHUNKS[1][1]), "robot": ROBOT}

LEGEND = {
    "server": "Inference",
    "trimmed": "Trimmed: came too late",
    "frozen": "Frozen row",
    "soft": "Soft mask, by weight",
    "sent0": "Command sent",
    "hold": "Hold",
    "wait": "Nothing sent",
    "fallback": "Fallback",
    "ended": "Event",
}


class Box(NamedTuple):
    """`fill` is a key of `COLOURS`, or "" for a label alone. Nobody knew of it before `born_s`."""

    start_s: float
    end_s: float
    top: float
    bottom: float
    fill: str
    label: str
    note: str
    born_s: float


def boxes(run: Run, window: Window) -> list[Box]:
    """Everything in a window, in drawing order."""
    if not len(run.time_s):
        return []
    asked_s = run.trace.requests.time_s - run.origin_s
    first, last = np.searchsorted(asked_s, window, "right").tolist()
    first = max(first - 2, 0)  # one still in flight, and the one whose chunk is running
    requests = [(t - run.origin_s, asked) for t, asked in run.trace.requests[first:last]]
    since = int(np.searchsorted(run.replies["time_s"], requests[0][0])) if requests else 0
    rows = range(len(run.replies))[since : since + len(requests) + 2]
    replies = {r.id: (t - run.origin_s, r) for t, r in run.trace.answers.read_as(Reply, rows)}
    found: list[Box] = []
    for index, (time_s, asked) in enumerate(requests):
        if index + 2 < len(requests):  # a mask is drawn only until its lane is needed again
            room = math.ceil((requests[index + 2][1].step - asked.step) / asked.stretch)
            del asked.weights[room:]
        found += _request(run, time_s, asked, *replies.get(asked.id, (run.end_s, None)))
    for row in run.steps(window):
        _, reply = replies.get(int(run.trace.chunk[row]), (0, None))
        found += _step(run, row, reply)
    if run.end_s < window.end_s - run.period_s / 2:
        found.append(Box(run.end_s, window.end_s, *ROBOT, "run", run.ending, run.ending, run.end_s))
    found += _events(run, window)
    return [box for box in found if box.end_s > window.start_s and box.start_s <= window.end_s]


def _request(
    run: Run, asked_s: float, asked: Asked, answered_s: float, reply: Reply | None
) -> Iterator[Box]:
    name, fate = chunk_name(asked.id), reply.fate if reply else "abandoned"
    steps = run.trace.step

    def row_of(step: float) -> int:
        return min(int(np.searchsorted(steps, int(step))), len(steps) - 1)

    def span(row: int) -> tuple[float, float]:
        """When the ticks of a chunk's row passed."""
        first, last = (asked.step + each * asked.stretch for each in (row, row + 1))
        if first > steps[-1]:
            return run.end_s, run.end_s
        return float(run.time_s[row_of(first)]), run.until_s(row_of(last - 1))

    if reply and fate != "abandoned":
        # The control loop learns of an answer only on its next tick.
        end_s = min(answered_s, asked_s + reply.latency_ms / 1e3)
        note = f"{reply.latency_ms:.1f} ms, {fate} after {reply.delay} ticks"
    else:
        end_s, note = answered_s, "never answered"
    bad = fate not in ("merged", "abandoned")
    yield Box(
        asked_s,
        max(end_s, asked_s + run.period_s / 8),
        *SERVER,
        "fallback" if bad else "server",
        f"{name} {fate}" if bad else name,
        f"Request {asked.id}, asked at tick {asked.tick}: {note}",
        asked_s,
    )
    if reply and fate == "merged":
        top, bottom = CHUNKS[int(run.turn[row_of(reply.step)])]
    else:
        top, bottom = CHUNKS[int(not run.turn[row_of(asked.step)])]
    for row, weight in enumerate(asked.weights):
        if weight > 0:
            frozen = weight >= 1
            note = f"Row {row} of chunk {asked.id} is {'frozen to' if frozen else 'pulled to'} the "
            note += f"old plan, with weight {weight:.2f}"
            band = top - 1 - max(MASK_HEIGHT * min(weight, 1), 1), top - 1
            yield Box(*span(row), *band, "frozen" if frozen else "soft", "", note, asked_s)
    for row in range(reply.trimmed if reply else 0):
        note = f"Row {row} of chunk {asked.id}: its tick had passed when the chunk arrived"
        yield Box(*span(row), top, bottom, "trimmed", f"{name}{row}", note, answered_s)


def _step(run: Run, row: int, reply: Reply | None) -> Iterator[Box]:
    trace, start_s, end_s = run.trace, float(run.time_s[row]), run.until_s(row)
    tick, chunk, turn = f"Tick {trace.tick[row]}", trace.chunk[row], int(run.turn[row])
    if chunk < 0:
        yield Box(start_s, end_s, *ROBOT, "hold", "H", f"{tick}: a hold, with no plan", start_s)
    elif reply is None:
        yield Box(start_s, end_s, *ROBOT, f"sent{turn}", "", tick, start_s)
    else:
        label = f"{chunk_name(chunk)}{trace.row[row]}"
        note = f"{tick}: row {trace.row[row]} of chunk {chunk}"
        age = int(trace.step[row]) - reply.step
        born_s = float(run.time_s[max(row - age, 0)])
        yield Box(start_s, end_s, *CHUNKS[turn], f"chunk{turn}", label, note, born_s)
        if 0 <= age < len(reply.fade):
            share = reply.fade[age]
            note += f", mixed into the old plan with weight {share:.2f}"
            split = ROBOT[1] - share * (ROBOT[1] - ROBOT[0])
            yield Box(start_s, end_s, *ROBOT, f"sent{1 - turn}", "", note, start_s)
            yield Box(start_s, end_s, split, ROBOT[1], f"sent{turn}", "", note, start_s)
            weight = str(Fraction(share).limit_denominator(64))
            yield Box(start_s, end_s, *ROBOT, "", weight, note, start_s)
        else:
            yield Box(start_s, end_s, *ROBOT, f"sent{turn}", label, note, start_s)
    if run.pauses[row]:
        next_s, why = float(run.time_s[row + 1]), run.pause_text(row)
        note = f"{why} for {(next_s - end_s) * 1e3:.0f} ms"
        yield Box(end_s, next_s, *ROBOT, "wait", why, note, end_s)


def _events(run: Run, window: Window) -> Iterator[Box]:
    first = bisect_left(run.events, window.start_s, key=itemgetter(0))
    last = bisect_right(run.events, window.end_s, key=itemgetter(0))
    for time_s, event in run.events[first:last]:
        if event.kind != "hold":
            fill = "ended" if event.kind in ROUTINE else "fallback"
            note = f"{event.kind}: {event.detail}" if event.detail else event.kind
            band = ROBOT[0] - 5, ROBOT[1] + 5
            yield Box(time_s, time_s + run.period_s / 5, *band, fill, "", note, time_s)
