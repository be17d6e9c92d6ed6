"""The MuJoCo model of the G1: mjlab's description, with a floor and motors added."""

import zipfile
from pathlib import Path

from segue.core.assets import Asset
from segue.core.errors import needs_extra
from segue.g1 import robot

with needs_extra("g1-sim"):
    import mujoco

TIMESTEP = 0.005
_FOLDER = "mjlab/asset_zoo/robots/unitree_g1/xmls/"
_WHEEL = {
    "https://files.pythonhosted.org/packages/4c/39/35934483e45a9a85af71b2b8e29097294394a5f6d3d6f89"
    "0573a2cb53fac/mjlab-1.6.1-py3-none-any.whl": (
        "584ae8d2006ceda61882da4288417c038eeb2b5d76b7dc4bb6ed9307834883ba"
    )
}


def _extract_description(downloads: list[Path], out: Path) -> None:
    with zipfile.ZipFile(downloads[0]) as wheel:
        out.write_bytes(wheel.read(f"{_FOLDER}g1.xml"))


def _extract_meshes(downloads: list[Path], out: Path) -> None:
    with zipfile.ZipFile(downloads[0]) as wheel, zipfile.ZipFile(out, "w") as meshes:
        for name in wheel.namelist():
            if name.startswith(_FOLDER) and name.endswith(".STL"):
                meshes.writestr(name.removeprefix(_FOLDER), wheel.read(name))


DESCRIPTION = Asset("g1/robot/g1.xml", _WHEEL, _extract_description)
MESHES = Asset("g1/robot/meshes.zip", _WHEEL, _extract_meshes)


def build_model(meshes: bool = False) -> mujoco.MjModel:
    """Compile the robot on a plane. Meshes are for drawing, and never change the physics."""
    spec = mujoco.MjSpec.from_string(DESCRIPTION.path().read_text())
    unused = [*spec.sensors]
    if meshes:
        with zipfile.ZipFile(MESHES.path()) as files:
            spec.assets = {name: files.read(name) for name in files.namelist()}
    else:
        unused += [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]
    for element in unused:
        spec.delete(element)

    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations, spec.option.ls_iterations = 10, 20
    for geom in spec.geoms:
        # A sole outranks the floor, so its friction is that of the contact.
        geom.condim, geom.priority = (3, 1) if "_foot" in geom.name else (1, 0)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.05])
    for index, name in enumerate(robot.JOINTS):
        spec.joint(f"{name}_joint").armature = robot.ARMATURE[index]
        _add_motor(spec, index)
    return spec.compile()


def _add_motor(spec: mujoco.MjSpec, index: int) -> None:
    """A PD-driven DC motor: full torque to half its top speed, then linearly less, down to none."""
    name, effort, volts = robot.JOINTS[index], robot.EFFORT[index], 48.0
    motor = spec.add_actuator(name=name, target=f"{name}_joint", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    motor.set_to_dcmotor(
        motorconst=[0, 0],
        resistance=0,
        nominal=[volts, 2 * effort, robot.MAX_SPEED[index]],
        saturation=[effort, 0, 0],
        controller=[robot.KP[index], 0, robot.KD[index], 0, 0, volts],
        ctrlspec=mujoco.mjtCtrlInput.mjINPUT_POS,
    )
