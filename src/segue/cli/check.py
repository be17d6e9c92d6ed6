"""`segue check`: preflight."""

import time
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from segue.cli.options import Flat, PolicyOptions, Source
from segue.core.errors import ConfigError, LinkError

if TYPE_CHECKING:
    from segue.core.policy import Policy

_STARTING_S = 10.0


def main(
    policy: Source,
    /,
    strategy: str | None = None,
    observation: Path | None = None,
    prompt: str | None = None,
    requests: int = 30,
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
) -> None:
    """Measure whether a policy can hold its rate here. Nothing moves. Exits with 1 if it cannot.

    Args:
        policy: A bundle folder, a shipped policy, package.module:factory or a server's URL.
        strategy: The strategy to time, such as blend:every=4. By default, the executor's.
        observation: A real observation, saved with numpy.savez. By default, a made-up one.
        prompt: The instruction to send.
        requests: How many requests to time.
    """
    from segue.control.executor import default_strategy
    from segue.core.observation import stack
    from segue.net.preflight import measure
    from segue.net.verdict import explain
    from segue.net.warmup import example_observation
    from segue.strategies import parse_strategy

    chosen = parse_strategy(strategy) if strategy else None
    saved = _read(observation) if observation else None
    with ExitStack() as cleanup:
        loaded = _open_when_ready(cleanup, options, policy)
        spec = loaded.spec
        if saved is None:
            seen = dict(example_observation(loaded) or {})
        else:
            seen = stack([saved] * spec.history) if spec.history > 1 else saved
        if not seen:
            print("The policy declares no observations. Time a real one with --observation.")
        if prompt is not None:
            seen["prompt"] = prompt
        found = measure(loaded, chosen or default_strategy(spec), seen, requests)
        for heading, text in explain(found, loaded):
            print(f"{heading:<12}{text}")
    if not found.holds:
        raise SystemExit(1)


def _open_when_ready(stack: ExitStack, options: PolicyOptions, source: str) -> "Policy":
    """A server that was started a moment ago opens its port only once it is warm."""
    deadline, announced = time.monotonic() + _STARTING_S, False
    while True:
        try:
            return stack.enter_context(options.open(source))
        except LinkError as error:
            refused = isinstance(error.__cause__, ConnectionRefusedError)
            if not refused or time.monotonic() > deadline:
                raise
        if not announced:
            print(f"Waiting up to {_STARTING_S:g} s for a server at {source}.", flush=True)
            announced = True
        time.sleep(0.2)


def _read(path: Path) -> dict[str, Any]:
    import numpy as np

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            arrays = {key: np.asarray(value) for key, value in saved.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ConfigError(
            f"{path} is not one observation saved with numpy.savez(path, **observation): {error}"
        ) from None
    return {key: str(value) if value.dtype.kind == "U" else value for key, value in arrays.items()}
