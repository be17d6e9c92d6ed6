"""Matching a robot's joints to a policy's by name."""

from collections.abc import Sequence

from segue.core.errors import ConfigError


def match_names(policy_names: Sequence[str], robot_names: Sequence[str]) -> list[int]:
    """For each of the robot's joints, its place in the policy's order. Letter case is ignored."""
    places = {name.casefold(): index for index, name in enumerate(policy_names)}
    offered = [name.casefold() for name in robot_names]
    faults = {
        "lacks": [name for name in policy_names if name.casefold() not in offered],
        "has unknown joints": [name for name in robot_names if name.casefold() not in places],
        "repeats": [name for name in robot_names if offered.count(name.casefold()) > 1],
    }
    if found := [f"{fault} {names}" for fault, names in faults.items() if names]:
        raise ConfigError(
            f"The robot {' and '.join(found)}. The policy's joints are {list(policy_names)}."
        )
    return [places[name] for name in offered]
