"""`segue speed`."""

import importlib
import os
import pkgutil
import platform
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import segue.speed
from segue.core.errors import ConfigError, needs_extra
from segue.core.files import check_writable, write_json

if TYPE_CHECKING:
    from segue.speed.measure import Measurement


def comparisons() -> Iterator[str]:
    """The modules of `segue.speed` that have a `run`, found without importing them."""
    folder = Path(segue.speed.__file__).parent
    for module in pkgutil.iter_modules([str(folder)]):
        if not module.ispkg and b"\ndef run(" in (folder / f"{module.name}.py").read_bytes():
            yield module.name


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def measure(name: str) -> list["Measurement"]:
    rows = []
    with needs_extra("speed"):
        module = importlib.import_module(f"segue.speed.{name}")
        print(f"{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        for row in module.run():
            interval = f" ({'–'.join(map(_digits, row.ci95))})" if row.ci95 else ""
            note = f"; {row.note}" if row.note else ""
            figure = f"{_digits(row.value)} {row.unit}{interval}"
            print(f"  {row.name}: {figure}, n={row.samples}{note}", flush=True)
            rows.append(row)
    return rows


def main(
    names: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME")] = (),
    /,
    json: Path | None = None,
) -> None:
    """Time Segue beside its baselines, in the same run. Use an idle machine.

    Args:
        names: The comparisons to run. By default, all.
        json: Write the figures here.
    """
    known = list(comparisons())
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(f"No comparison {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if json:
        check_writable(json)
    results, skipped = {}, {}
    for name in names or known:
        # A process each, so that no comparison inherits another's threads, imports or memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            try:
                results[name] = pool.submit(measure, name).result()
            except (ConfigError, ImportError) as error:
                if names:
                    raise
                skipped[name] = str(error)
                print(f"  {name} skipped: {error}")
    if json:
        machine = {"system": platform.platform(), "cpus": os.cpu_count()}
        write_json(json, {"machine": machine, "results": results, "skipped": skipped})
