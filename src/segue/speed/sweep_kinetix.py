"""The share of a Kinetix sweep's time that is neither the simulator's nor the network's."""

from collections.abc import Iterator

from segue.speed.measure import Measurement
from segue.speed.sweep import overhead


def run() -> Iterator[Measurement]:
    yield overhead("kinetix/hard_lunar_lander", (2,), 96, rounds=1)
