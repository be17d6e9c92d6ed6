"""Examples from a recorded run. The policy is asked again about what the robot saw."""

import io
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from segue.control.trace import Trace, read_trace
from segue.core.errors import ConfigError
from segue.core.observation import non_finite_key, stack
from segue.core.spec import Rows, Spec
from segue.learn.reflex.teacher import Lesson, Moment, Teacher, join
from segue.reflex import View

BATCH = 64


class Chunk(NamedTuple):
    """`rows` begins at the step `start`, and was planned from the observation of step `asked`."""

    asked: int
    start: int
    rows: Rows


def find_traces(given: str | Path | Sequence[str | Path]) -> list[Path]:
    """The files that are named, and those in the folders that are."""
    found = []
    for path in map(Path, [given] if isinstance(given, str | Path) else given):
        if not (files := sorted(path.rglob("*.mcap")) if path.is_dir() else [path]):
            raise ConfigError(f"The folder {path} holds no .mcap trace.")
        found += files
    return found


def read_lesson(path: Path, teacher: Teacher, view: View, stride: int, seed: int) -> Lesson:
    trace, spec = read_trace(path), teacher.policy.spec
    _check(trace, spec, path)
    generator, lessons = np.random.default_rng(seed), []
    moments = _moments(trace, spec, view, stride, generator)
    while some := list(islice(moments, BATCH)):
        lessons.append(teacher.lesson(some, generator))
    return join(lessons)


def _check(trace: Trace, spec: Spec, path: Path) -> None:
    recorded = trace.header.spec
    ours, theirs = ((each.hz, each.horizon, each.actions.dim) for each in (spec, recorded))
    if ours != theirs:
        raise ConfigError(
            f"{path} was recorded with (hz, horizon, dim) = {theirs}, but the policy has {ours}."
        )
    for key, size in View.of(spec).sizes.items():
        if len(trace.step) and np.shape(trace.observations.get(key, ()))[1:] != (size,):
            raise ConfigError(f"{path} lacks the observation {key!r} of {size} numbers.")
    if _cameras(spec) and (spec.history > 1 or not trace.pictures):
        raise ConfigError(
            f"{path} lacks the camera frames that the policy reads. "
            + (
                "A trace never has a history of them: distil with --task."
                if spec.history > 1
                else "Record it with --record-images."
            )
        )


def _moments(
    trace: Trace, spec: Spec, view: View, stride: int, generator: np.random.Generator
) -> Iterator[Moment]:
    """Each tick is paired with any chunk that covers it, so one delay teaches all ages."""
    covering, pictures, cameras = _covering(trace, spec), _pictures(trace), _cameras(spec)
    prompts = trace.texts.get("prompt", [])
    prompt_times = [time_s for time_s, _ in prompts]
    for index, (step, tick) in enumerate(
        zip(trace.step.tolist(), trace.tick.tolist(), strict=True)
    ):
        chunks = [chunk for chunk in covering[step] if 0 < step - chunk.asked <= tick]
        if not chunks or generator.integers(stride) or not cameras.keys() <= pictures[step].keys():
            continue
        back = np.minimum(np.arange(view.memory)[::-1], tick)
        if back[0] > index or trace.step[index - back[0]] != step - back[0]:
            continue  # the disk could not keep up here
        ticks = [_numbers(trace, spec, row) for row in index - back]
        if any(non_finite_key(each) for each in ticks):
            continue
        observation = stack(ticks[-spec.history :]) if spec.history > 1 else ticks[-1]
        for key, channels in cameras.items():
            with Image.open(io.BytesIO(trace.pictures[pictures[step][key]][1].data)) as image:
                observation[key] = np.array(image)[..., :channels]
        if said := bisect_right(prompt_times, trace.time_s[index]):
            observation["prompt"] = prompts[said - 1][1]
        chunk = chunks[generator.integers(len(chunks))]
        plan = chunk.rows[step - chunk.start :]
        inputs = view.inputs([view.sense(each, ()) for each in ticks], plan, step - chunk.asked)
        yield Moment(observation, tick, plan, inputs)


def _covering(trace: Trace, spec: Spec) -> dict[int, list[Chunk]]:
    """For each step, the chunks that have a row for it, whether or not that row was run."""
    requests = {request.id: request for _, request in trace.requests}
    covering = defaultdict(list)
    for _, answer in trace.answers:
        request = requests.get(answer.id)
        if request and request.stretch == 1 and answer.fate == "merged":
            rows = np.clip(np.array(answer.actions, float), spec.actions.lower, spec.actions.upper)
            chunk = Chunk(request.step, answer.step - answer.trimmed, rows)
            for step in range(chunk.start, chunk.start + len(rows)):
                covering[step].append(chunk)
    return covering


def _pictures(trace: Trace) -> dict[int, dict[str, int]]:
    """For each step, where its frames are. They were written just before its request."""
    places: dict[int, dict[str, int]] = defaultdict(dict)
    requests = np.searchsorted(trace.requests.time_s, trace.pictures.time_s).tolist()
    for place, (request, (_, picture)) in enumerate(zip(requests, trace.pictures, strict=True)):
        if request < len(trace.requests):
            places[trace.requests[request][1].step][picture.frame_id] = place
    return places


def _numbers(trace: Trace, spec: Spec, row: int) -> dict[str, Any]:
    return {
        key: trace.observations[key][row].reshape(feature.shape)
        for key, feature in (spec.observations or {}).items()
        if not feature.image
    }


def _cameras(spec: Spec) -> dict[str, int]:
    """The channels of each."""
    return {key: each.shape[2] for key, each in (spec.observations or {}).items() if each.image}
