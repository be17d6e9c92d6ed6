"""Film this folder's GIFs from wall-clock runs of the demo policy: python docs/media/make.py

Use an idle machine, since every late tick shows.
"""

import tempfile
from pathlib import Path

import segue
from segue.bench.rollout import never_blocking, record_episode
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds, evaluate
from segue.cli.demo import DELAYS, STRATEGIES, typical_episode
from segue.report import write_animation, write_pipeline
from segue.strategies import parse_strategy
from segue.tasks import make_task

HERE = Path(__file__).parent
task, policy = make_task("demo"), segue.load("demo")


def recorded(strategy, seed, delay):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.mcap")
        record_episode(task, Slowed(policy, delay_ticks=delay), strategy, seed, path)
        return segue.read_trace(path)


# The episode that `segue demo` shows.
seeds, delay = episode_seeds(0, 256), DELAYS[-1]
outcomes = {name: evaluate(task, policy, name, delay, seeds)[1].outcome for name in STRATEGIES}
seed = seeds[typical_episode(outcomes)]

shown = [name for name in STRATEGIES if not name.startswith("ensemble")]
traces = {name: recorded(never_blocking(parse_strategy(name)), seed, delay) for name in shown}
write_animation(HERE / "demo.gif", traces)

modes = {"sync": segue.Sync(every=12), "blend": segue.Blend(), "rtc": segue.RTC(initial_delay=5)}
traces = {name: recorded(strategy, seed, 5) for name, strategy in modes.items()}
write_pipeline(HERE / "pipeline.gif", traces, seconds=0.72)
