"""Experts, demonstrations, policies, reflexes and sweeps, in that order."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import msgspec

from segue.bench.cell import Cell, write_results
from segue.bench.family import family_means
from segue.bench.jobs import Job
from segue.bench.kinetix.policies import Workshop
from segue.bench.kinetix.settings import Sizes
from segue.bench.kinetix.tables import TABLES
from segue.bench.runner import run_cells
from segue.bench.sweep import episode_seeds
from segue.core.errors import ConfigError, FormatError
from segue.core.files import write_json
from segue.learn.shards import difference
from segue.tasks.kinetix import NAMES
from segue.workers import Workers


def build(shop: Workshop, levels: Sequence[str], tables: Sequence[str], workers: Workers) -> None:
    """Make the bundles that `tables` need, where an earlier run has not."""
    _claim(shop)
    kinds = dict.fromkeys(TABLES[name].kind for name in tables)
    bases = dict.fromkeys("full" if kind in ("prefix", "reflex") else kind for kind in kinds)
    lacking = [(kind, level) for kind in bases for level in levels if not shop.has(kind, level)]
    untaught = dict.fromkeys(level for _, level in lacking)
    seeds = range(shop.sizes.experts)
    workers.map(shop.train_expert, [(level, seed) for level in untaught for seed in seeds])
    workers.map(shop.train_policy, lacking)
    if "reflex" in kinds:
        workers.map(shop.distil, [(level,) for level in levels if not shop.has("reflex", level)])


def sweep(
    shop: Workshop,
    levels: Sequence[str],
    tables: Sequence[str],
    seeds: Sequence[int],
    workers: Workers,
) -> Iterator[tuple[Path, list[Cell]]]:
    """Write each table's results file, and give it with the means over the levels."""
    whole = (set(levels), seeds) == (set(NAMES), episode_seeds(0, Sizes().episodes))
    other = zlib.crc32(repr((levels, seeds)).encode())  # so that it never replaces the whole table
    folder = shop.out / ("results" if whole else f"results-{other:08x}")
    for name in tables:
        kind, points, family = TABLES[name]
        jobs = [
            Job(
                f"{family}/{level}",
                str(shop.bundle(kind, level)),
                strategy,
                delay,
                seeds,
                defaults={"every": every},
            )
            for strategy, delay, every in points
            for level in levels
        ]
        runs = run_cells(jobs, workers, shop.out / "cells")
        path, means = folder / f"{name}.json", family_means(family, runs)
        policy = "full" if kind == "reflex" else kind  # a reflex leaves the policy as it is
        write_results(path, [run.cell for run in runs], means, policy=policy, first_seed=seeds[0])
        yield path, means


def _claim(shop: Workshop) -> None:
    """A folder holds one size of run, so that nothing stale is taken for finished."""
    path, sizes = shop.out / "sizes.json", asdict(shop.sizes)
    del sizes["episodes"]
    if not path.exists():
        write_json(path, sizes)
        return
    try:
        earlier = msgspec.json.decode(path.read_bytes(), type=dict)
    except msgspec.DecodeError as error:
        raise FormatError(f"{path} is damaged ({error}). Remove it to go on.") from error
    if change := difference(earlier, sizes):
        raise ConfigError(
            f"{shop.out} is from a run with {change}. Repeat its sizes to resume it, or choose "
            "another --out."
        )
