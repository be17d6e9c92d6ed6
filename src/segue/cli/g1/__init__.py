"""`segue g1`: the humanoid."""

COMMANDS = {
    "view": "Steer the simulated robot from a browser",
    "eval": "Score a policy on the paper's protocols, and write a report",
    "tune": "Fine-tune the walking teacher against pushes",
    "collect": "Record the teachers",
    "train": "Train a policy on recorded teachers",
    "dagger": "Improve a policy with the teachers' corrections",
    "build": "Rebuild the shipped policy from nothing",
    "ablate": "Run the paper's ablations",
    "sim": "Simulate a G1 behind the robot's own DDS topics",
    "deploy": "Run a policy on a G1 over DDS",
    "rehearse": "Walk the simulated G1 over DDS, and report falls, timing and memory",
}
