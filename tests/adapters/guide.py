"""The code in docs/guides, ready to run on this machine."""

import re
import shlex
from pathlib import Path

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
PATIENT = ["--timeout", "60", "--max-age", "60"]


def blocks(page, language, swaps=None):
    """The page's code, with short durations and with `swaps` made."""
    found = re.findall(rf"```{language}\n(.*?)```", (GUIDES / page).read_text(), re.DOTALL)
    for block in found:
        for old, new in (swaps or {}).items():
            block = block.replace(old, str(new))
        yield re.sub(r"(--duration |duration_s=)\d+", r"\g<1>0.2", block)


def commands(page, swaps=None):
    """The arguments of each `segue` command."""
    lines = "".join(blocks(page, "sh", swaps)).replace("\\\n", " ").splitlines()
    words = [shlex.split(line)[1:] for line in lines]
    return [each + PATIENT if each[0] == "run" else each for each in words]
