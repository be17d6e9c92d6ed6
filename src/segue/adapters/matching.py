"""Matching a robot's joints, cameras and sensors to a policy's by name."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from segue.core.errors import ConfigError
from segue.core.names import match_names

EXAMPLE = """'{"wrist": "camera1"}'"""


def parse_rename(rename: str | Mapping[str, str] | None) -> dict[str, str]:
    """A rename map, from the robot's names to the policy's. Text is JSON, as in LeRobot."""
    try:
        found = msgspec.json.decode(rename) if isinstance(rename, str) else rename
        return msgspec.convert({} if found is None else found, dict[str, str])
    except msgspec.DecodeError:
        raise ConfigError(f"A rename map is JSON such as {EXAMPLE}, not {rename!r}.") from None


def find(name: str, among: Collection[str]) -> str | None:
    """The one key that `name` stands for. LeRobot's prefixes and letter case do not count."""
    if name in among:
        return name
    alike = [key for key in among if _short(key) == _short(name)]
    return alike[0] if len(alike) == 1 else None


def match_joints(policy_names: Sequence[str], robot_names: Sequence[str]) -> list[int]:
    """`match_names`, with the way out of a mismatch in its message."""
    try:
        return match_names(policy_names, robot_names)
    except ConfigError as error:
        raise ConfigError(
            f"{error} If only the spelling differs, give the robot's names in the policy's order "
            "with --names."
        ) from None


def check_respelling(declared: Sequence[str] | None, given: Sequence[str] | None) -> None:
    """Names that a user gives may respell a policy's joints, but not move one to another place."""
    ours, theirs = (
        [name.casefold().removesuffix(".pos") for name in names or ()]
        for names in (declared, given)
    )
    if any(new != old and new in ours for old, new in zip(ours, theirs, strict=False)):
        raise ConfigError(
            f"The policy gives its joints in the order {list(declared or ())}, and --names "
            f"{list(given or ())} would send one joint's target to another. Keep the policy's "
            "order: the robot's own is matched by name."
        )


def match_observations(
    offered: Collection[str],
    wanted: Collection[str] | None,
    rename: Mapping[str, str],
    measured: str | None = None,
) -> dict[str, str]:
    """For each key that the policy gets, the robot's key. `wanted` is None if it does not say."""
    renamed: dict[str, str] = {}
    for source, target in rename.items():
        if (key := find(source, offered)) is None:
            raise ConfigError(
                f"The rename map starts from {source!r}, but the robot has only {list(offered)}."
            )
        if wanted is not None and not find(target, wanted) and target not in ("prompt", measured):
            raise ConfigError(
                f"The rename map ends in {target!r}, but the policy takes {list(wanted)}. Correct "
                "it, or leave it out: the map from a checkpoint's training is applied already."
            )
        if (target := find(target, wanted or ()) or target) in renamed:
            raise ConfigError(f"The rename map sends two names to {target!r}.")
        renamed[target] = key
    keys = {key: key for key in offered if key not in renamed.values()} | renamed
    found = {key: find(key, keys) for key in wanted or ()}
    if missing := [key for key, match in found.items() if match is None]:
        spare = [key for name, key in keys.items() if name not in found.values()]
        example = msgspec.json.encode({_short(spare[-1]) if spare else "yours": missing[0]})
        raise ConfigError(
            f"The policy needs {missing}, but the robot gives {list(keys)}. Add what is missing to "
            f"the robot, or rename it: --rename-map '{example.decode()}'"
        )
    return keys | {key: keys[match] for key, match in found.items() if match}


def _short(name: str) -> str:
    return name.casefold().removeprefix("observation.").removeprefix("images.")
