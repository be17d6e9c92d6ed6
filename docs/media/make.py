"""Film this folder's GIFs from wall-clock runs of the demo policy: python docs/media/make.py

Use an idle machine, since every late tick shows.
"""

from pathlib import Path

import segue
from segue.bench.sweep import episode_seeds, evaluate
from segue.cli.demo import DELAYS, STRATEGIES, traced, typical_episode
from segue.report import write_animation, write_pipeline
from segue.tasks import make_task

HERE = Path(__file__).parent
task, policy = make_task("demo"), segue.load("demo")

# The episode that `segue demo` shows.
seeds, delay = episode_seeds(0, 256), DELAYS[-1]
outcomes = {name: evaluate(task, policy, name, delay, seeds)[1].outcome for name in STRATEGIES}
seed = seeds[typical_episode(outcomes)]

traces = {name: traced(policy, name, seed, delay) for name in ("sync", "replace", "blend", "rtc")}
write_animation(HERE / "demo.gif", traces)

modes = {"sync": "sync:every=12", "blend": "blend", "rtc": "rtc:initial_delay=5"}
traces = {name: traced(policy, text, seed, 5) for name, text in modes.items()}
write_pipeline(HERE / "pipeline.gif", traces, seconds=0.72)
