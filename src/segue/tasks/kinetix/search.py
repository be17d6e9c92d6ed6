"""Lucky routes through a level, by Go-Explore (Ecoffet et al., 2021). Experts practise on them."""

import numpy as np

from segue.tasks.kinetix.level import GREEN, Level, Records
from segue.tasks.kinetix.quick import QuickEngine

SCOUTS, HOP = 256, 6
"""In each round, this many worlds go on from known cells, each with one action for this long."""
LONGEST = 36
"""The most hops in a route."""


def _cells(level: Level, worlds: Records) -> list[bytes]:
    """Where green is, how fast it moves, and where the other free bodies are."""
    green, free = level.bodies["role"] == GREEN, level.free
    place, velocity = (worlds[name][:, green].mean(1) for name in ("place", "velocity"))
    grid = np.stack([place / 0.2, velocity / 1.0, worlds["place"][:, free].mean(1) / 0.2], 1)
    return [cell.tobytes() for cell in np.nan_to_num(grid.view(float)).round().astype(np.int8)]


def find_waypoints(level: Level, seed: int, routes: int = 64, rounds: int = 600) -> Records:
    """The worlds along some routes that solve the level, or only its start if none is found."""
    generator, engine = np.random.default_rng(seed), QuickEngine(level)
    engine.reset(range(SCOUTS))
    start = engine.starts([seed])
    paths: dict[bytes, tuple[Records, ...]] = {_cells(level, start)[0]: (start,)}
    promise = dict.fromkeys(paths, 1.0)
    found = [start]
    for _ in range(rounds):
        known, weights = list(paths), np.fromiter(promise.values(), float)
        chosen = [known[i] for i in generator.choice(len(known), SCOUTS, p=weights / weights.sum())]
        origins = [paths[cell] for cell in chosen]
        engine.worlds[:] = np.concatenate([path[-1] for path in origins], dtype=start.dtype)
        actions = generator.normal(0.0, 1.0, (SCOUTS, level.actions.dim))
        verdicts = engine.hold(actions, HOP)
        nearness = np.exp(-level.distance(engine.worlds))
        for scout, cell in enumerate(_cells(level, engine.worlds)):
            path = origins[scout]
            promise[chosen[scout]] *= 0.5 if verdicts[scout] else 0.9
            if verdicts[scout] > 0:
                found.append(np.concatenate(path))
            elif not verdicts[scout] and len(path) < len(paths.get(cell, range(LONGEST))):
                paths[cell] = (*path, engine.worlds[[scout]])
                promise.setdefault(cell, nearness[scout])
        if len(found) > routes:
            break
    return np.concatenate(found)
