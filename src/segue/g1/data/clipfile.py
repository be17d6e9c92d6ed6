"""Users' clips, in the forms that retargeting tools write for the G1."""

import csv
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from segue.core.errors import ConfigError, FormatError
from segue.g1 import robot
from segue.g1.behaviours import BEHAVIOURS, Behaviour
from segue.g1.command import check_text
from segue.g1.teachers.clips import resample
from segue.g1.text import STOPS, words

COLUMNS = 7 + robot.DOF
SHORTEST_S, LONGEST_S = 0.5, 60
MAX_BYTES = 200 * 2**20

# The keys of each NPZ form: pelvis position, pelvis quaternion, joints; and the quaternion's order.
_FORMS = (
    ("root_pos", "root_rot", "dof_pos", "xyzw"),  # GMR
    ("body_pos_w", "body_quat_w", "joint_pos", "wxyz"),  # mjlab and BeyondMimic
    ("body_positions", "body_rotations", "dof_positions", "wxyz"),  # Isaac Lab's AMP motions
)
# Isaac Lab lists joints by their depth in the kinematic tree.
_DEPTHS = robot.per_joint(range(6), range(3), range(3, 10))
_FROM_ISAAC = np.argsort(np.argsort(_DEPTHS, kind="stable"))


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """A clip and its sentences. A CSV needs `fps` and `quaternion`, since it records neither."""

    file: str
    text: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    fps: float | None = None
    quaternion: Literal["xyzw", "wxyz"] | None = None
    start_s: float = 0
    end_s: float | None = None


def read_list(path: Path) -> list[Entry]:
    """The entries of a JSON list. Their files are relative to it."""
    try:
        entries = msgspec.json.decode(path.read_text("utf-8-sig"), type=list[Entry])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FormatError(f"{path} is not a list of clips: {error}.") from error
    return [msgspec.structs.replace(one, file=str(path.parent / one.file)) for one in entries]


def read_clips(entries: Sequence[Entry]) -> list[tuple[Behaviour, np.ndarray]]:
    """A new behaviour for each entry, with its clip."""
    owners = {words(text): one.name for one in BEHAVIOURS for text in one.wordings + one.held_out}
    added = []
    for entry in entries:
        given = [entry.text] if isinstance(entry.text, str) else entry.text
        for text in given:
            check_text(text)
        texts = tuple(dict.fromkeys(" ".join(text.casefold().split()) for text in given))
        for text in texts:
            if owner := "stand" if STOPS.intersection(words(text)) else owners.get(words(text)):
                raise ConfigError(
                    f"{text!r} already asks for {owner!r}. Describe {entry.file} in other words."
                )
        owners |= dict.fromkeys(map(words, texts), texts[0])
        clip = read_clip(entry)
        added.append((Behaviour(texts[0], texts, ticks=len(clip)), clip))
    return added


def read_clip(entry: Entry) -> np.ndarray:
    """(frames, 36) at 50 Hz."""
    path = Path(entry.file)
    readers = {".csv": _read_csv, ".tsv": _read_csv, ".txt": _read_csv, ".npz": _read_npz}
    if path.suffix.lower() not in readers:
        raise FormatError(f"{path} is neither a .csv nor an .npz file. Segue reads no pickles.")
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Cut the clip down.")
    frames, fps, order = readers[path.suffix.lower()](path)
    fps, order = fps if entry.fps is None else entry.fps, entry.quaternion or order
    if fps is None or order is None:
        raise ConfigError(
            f"{path} does not record its {'fps' if fps is None else 'quaternion order'}. Give fps "
            "and quaternion: 30 and xyzw for LAFAN1 and GMR, 30 and wxyz for Kimodo."
        )
    if not 5 <= fps <= 1000:
        raise ConfigError(f"The fps of {path} must be from 5 to 1000, not {fps:g}.")
    if order == "xyzw":
        frames[:, 3:7] = np.roll(frames[:, 3:7], 1, axis=1)
    length_s = (len(frames) - 1) / fps
    end_s = length_s if entry.end_s is None else entry.end_s
    if not 0 <= entry.start_s <= end_s <= length_s + 0.1:
        raise ConfigError(
            f"{path} lasts {length_s:.2f} s, so it has no part from {entry.start_s} to {end_s} s."
        )
    if not SHORTEST_S <= end_s - entry.start_s <= LONGEST_S:
        raise ConfigError(
            f"A clip lasts from {SHORTEST_S} to {LONGEST_S} s, but {path} gives "
            f"{end_s - entry.start_s:.2f} s. In a list of clips, start_s and end_s cut one."
        )
    first = round(entry.start_s * fps)
    frames = frames[first : round(end_s * fps) + 1]
    _check(frames, first, path, order)
    frames[:, 7:] = frames[:, 7:].clip(robot.JOINT_LOW, robot.JOINT_HIGH)
    return resample(frames, fps)


def _check(frames: np.ndarray, first: int, path: Path, order: str) -> None:
    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise FormatError(f"{path}, frame {first + wrong.argmax() + 1}: {problem}.")

    refuse(~np.isfinite(frames).all(axis=1), "a value is not finite")
    length = np.linalg.norm(frames[:, 3:7], axis=1)
    refuse(np.abs(length - 1) > 0.05, "columns 4 to 7 are not a unit quaternion")
    refuse(np.abs(frames[:, 2] - 0.8) > 0.7, "the pelvis is not 0.1 to 1.5 m up. Use metres, z up")
    tilt = np.degrees(robot.tilt(frames[:, 3:7] / length[:, None]))
    refuse(
        tilt > (45 if np.median(tilt) > 45 else 75),
        f"the pelvis is not upright. Check that the quaternion's order is really {order}",
    )
    beyond = np.maximum(robot.JOINT_LOW - frames[:, 7:], frames[:, 7:] - robot.JOINT_HIGH)
    joint = robot.JOINTS[beyond.max(axis=0).argmax()]
    refuse(
        beyond[:, robot.JOINTS.index(joint)] > 0.3,
        f"{joint} is out of its range. Use radians, in the joint order of Unitree's SDK",
    )


def _read_csv(path: Path) -> tuple[np.ndarray, None, None]:
    """Lines above the first numbers are a header. If it names the joints, it gives their order."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    text = "".join(lines)
    separator = next((mark for mark in "\t;," if text.count(mark) > 4 * len(lines)), " ")
    rows: list[list[float]] = []
    order = np.arange(robot.DOF)
    try:
        table = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise FormatError(f"{path} is not a CSV file: {error}.") from error
    for number, cells in enumerate(table, 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells:
            continue
        values = [_number(cell) for cell in cells]
        numbers = [value for value in values if value is not None]
        if not rows and (len(numbers) <= len(cells) // 2 or numbers == [*range(len(numbers))]):
            if any("knee" in cell.casefold() for cell in cells):
                order = _joint_order(cells[-robot.DOF :], path)
        elif None in values:
            raise FormatError(f"{path}, line {number}: {cells[values.index(None)]!r} is no number.")
        elif len(numbers) != COLUMNS:
            raise FormatError(
                f"{path}, line {number} has {len(numbers)} columns. A G1 clip has {COLUMNS}: "
                f"position 3, quaternion 4 and joints {robot.DOF}."
            )
        else:
            rows.append(numbers)
    if not rows:
        raise FormatError(f"{path} has no rows of numbers. Save it as UTF-8, with commas.")
    return np.array(rows)[:, np.r_[:7, 7 + order]], None, None


def _number(cell: str) -> float | None:
    """No value in a clip reaches a thousand, so a comma can only be a decimal one."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _joint_order(names: Sequence[str], path: Path) -> np.ndarray:
    plain = ["_".join(name.casefold().replace("_", " ").split()) for name in names]
    plain = [name.removesuffix("_dof").removesuffix("_joint") for name in plain]
    if missing := [joint for joint in robot.JOINTS if joint not in plain]:
        raise FormatError(f"{path} is not for the 29-joint G1: it names no {missing[0]}.")
    return np.array([plain.index(joint) for joint in robot.JOINTS])


def _read_npz(path: Path) -> tuple[np.ndarray, float | None, str]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
        with np.load(path, allow_pickle=False) as arrays:
            frames, order = _npz_frames(arrays, path)
            return frames, float(arrays["fps"].item()) if "fps" in arrays else None, order
    except (ValueError, TypeError, IndexError, zipfile.BadZipFile, EOFError) as error:
        raise FormatError(f"{path} is not a clip that Segue can read: {error}.") from error


def _npz_frames(arrays: Mapping[str, np.ndarray], path: Path) -> tuple[np.ndarray, str]:
    if "qpos" in arrays:
        position, quat, joints = np.split(arrays["qpos"], [3, 7], axis=1)
        order = "wxyz"
    elif form := next((form for form in _FORMS if set(form[:3]) <= set(arrays)), None):
        position, quat, joints, order = arrays[form[0]], arrays[form[1]], arrays[form[2]], form[3]
    else:
        forms = "; ".join(", ".join(form[:3]) for form in _FORMS)
        raise ValueError(f"it has {', '.join(arrays)}, and needs one of: qpos; {forms}")
    if key := next((key for key in ("dof_names", "joint_names") if key in arrays), None):
        joints = joints[:, _joint_order(arrays[key].astype(str).tolist()[-joints.shape[1] :], path)]
    elif joints.shape[1:] != (robot.DOF,):
        raise ValueError(f"its joints have shape {joints.shape}, and the G1 has {robot.DOF}")
    elif position.ndim == 3 and _in_isaac_order(position[0], quat[0, 0]):
        joints = joints[:, _FROM_ISAAC]
    if position.ndim == 3:
        position, quat = position[:, 0], quat[:, 0]
    if position.shape[1:] != (3,) or quat.shape[1:] != (4,) or not len(quat):
        raise ValueError(f"its pelvis has shapes {position.shape} and {quat.shape}")
    return np.concatenate([position, quat, joints], axis=1, dtype=float), order


def _in_isaac_order(bodies: np.ndarray, pelvis: np.ndarray) -> bool:
    """Body 2 is the left hip's roll link in MuJoCo, and the right hip's pitch link in Isaac Lab."""
    return bool(robot.rotate(robot.conjugate(pelvis), bodies[2] - bodies[0])[1] < 0)
