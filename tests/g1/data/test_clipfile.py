import json

import mujoco
import numpy as np
import pytest

from segue import ConfigError, FormatError
from segue.g1 import robot
from segue.g1.data.clipfile import Entry, read_clip, read_clips, read_list
from segue.g1.mjcf import build_model
from segue.g1.plant import START

TIME = np.arange(40)[:, None] / 50
CLIP = np.c_[TIME, 0 * TIME, 0.78 + 0 * TIME, np.tile([0.6, 0, 0, 0.8], (40, 1))]
CLIP = np.c_[CLIP, START[7:] + 0.2 * np.sin(5 * TIME + np.arange(29))]
XYZW = CLIP[:, np.r_[:3, 4, 5, 6, 3, 7:36]]
NAMES = [f"{joint}_joint" for joint in robot.JOINTS]


def table(rows, separator=","):
    return "".join(separator.join(f"{value:.6f}" for value in row) + "\n" for row in rows)


def read_csv(tmp_path, text, **options):
    (tmp_path / "clip.csv").write_text(text, "utf-8")
    options = {"fps": 50, "quaternion": "xyzw"} | options
    return read_clip(Entry(str(tmp_path / "clip.csv"), "sway", **options))


def changed(column, value):
    rows = XYZW.copy()
    rows[9, column] = value
    return table(rows)


@pytest.mark.parametrize(
    "text",
    [
        table(XYZW),
        "\ufeff" + table(XYZW).replace("\n", ",\r\n\r\n"),
        "My clip\n" + table(XYZW, ";").replace(".", ","),
        table(XYZW, "\t"),
        table(XYZW, " "),
        ",".join(map(str, range(36))) + "\n" + table(XYZW),
        "x,y,z,qx,qy,qz,qw," + ",".join(NAMES[::-1]) + "\n" + table(XYZW[:, np.r_[:7, 35:6:-1]]),
    ],
    ids=["plain", "windows", "european", "tabs", "spaces", "pandas", "named columns"],
)
def test_csv_as_people_save_it_gives_the_same_clip(tmp_path, text):
    assert read_csv(tmp_path, text) == pytest.approx(CLIP, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (table(XYZW[:, :30]), "line 1 has 30 columns"),
        (table(XYZW).replace("0.780000", "high", 1), "line 1: 'high' is no number"),
        (changed(20, np.nan), "frame 10: a value is not finite"),
        (table(XYZW).replace("0.020000", "#VALUE!", 1), "line 2: .#VALUE!. is no number"),
        (changed(2, 78), "frame 10: the pelvis is not 0.1 to 1.5 m up"),
        (changed(3, 1), "not a unit quaternion"),
        (changed(10, 45), "frame 10: left_knee is out of its range"),
        (table(CLIP), "order is really xyzw"),
    ],
    ids=range(9),
)
def test_malformed_csv_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(FormatError, match=message):
        read_csv(tmp_path, text)


def test_csv_conventions_are_never_guessed(tmp_path):
    for unknown in ("fps", "quaternion"):
        with pytest.raises(ConfigError, match=f"does not record its {unknown}"):
            read_csv(tmp_path, table(XYZW), **{unknown: None})


def test_each_npz_form_gives_the_same_clip(tmp_path):
    model = build_model()
    data, bodies, quats = mujoco.MjData(model), [], []
    for data.qpos in CLIP:
        mujoco.mj_kinematics(model, data)
        bodies.append(data.xpos[1:].copy())
        quats.append(data.xquat[1:].copy())
    bodies, quats, joints = np.array(bodies), np.array(quats), CLIP[:, 7:]
    isaac = np.r_[0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11]
    isaac = np.r_[isaac, 17, 24, 18, 25, 19, 26, 20, 27, 21, 28]
    links = np.r_[0, isaac + 1]
    forms = [
        {"qpos": CLIP},
        {"root_pos": CLIP[:, :3], "root_rot": XYZW[:, 3:7], "dof_pos": joints},
        {"body_pos_w": bodies, "body_quat_w": quats, "joint_pos": joints},
        {"body_pos_w": bodies[:, links], "body_quat_w": quats[:, links]}
        | {"joint_pos": joints[:, isaac]},
        {"body_positions": bodies, "body_rotations": quats}
        | {"dof_positions": joints[:, ::-1], "dof_names": NAMES[::-1]},
    ]
    for form in forms:
        np.savez(tmp_path / "clip.npz", fps=[50], **form)
        assert read_clip(Entry(str(tmp_path / "clip.npz"), "sway")) == pytest.approx(CLIP)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"poses": CLIP}, "needs one of: qpos"),
        ({"qpos": CLIP[:, :30]}, "the G1 has 29"),
        ({"qpos": CLIP.astype(object)}, "Object arrays"),
    ],
)
def test_malformed_npz_is_refused_with_its_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "clip.npz", fps=50, **arrays)
    with pytest.raises(FormatError, match=message):
        read_clip(Entry(str(tmp_path / "clip.npz"), "sway"))


def test_list_cuts_labelled_parts_from_files_beside_it(tmp_path):
    np.savez(tmp_path / "clip.npz", qpos=CLIP, fps=50)
    entry = {"file": "clip.npz", "text": ["Sway  gently", "rock"], "start_s": 0.1, "end_s": 0.7}
    (tmp_path / "clips.json").write_text(json.dumps([entry]))
    [(behaviour, clip)] = read_clips(read_list(tmp_path / "clips.json"))
    assert (behaviour.wordings, behaviour.ticks) == (("sway gently", "rock"), 31)
    assert clip == pytest.approx(CLIP[5:36])
    for text, owner in (("Run!", "jog"), ("stop and bow", "stand")):
        with pytest.raises(ConfigError, match=f"already asks for '{owner}'"):
            read_clips([Entry(str(tmp_path / "clip.npz"), text)])
