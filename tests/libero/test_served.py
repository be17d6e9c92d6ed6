import json
import subprocess
from pathlib import Path

import pytest

from segue.cli import main

SERVER = Path(__file__).parents[2] / ".venv" / "bin" / "segue"


@pytest.fixture(scope="module")
def url():
    command = [SERVER, "serve", "libero", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[-1]
        server.terminate()


def test_the_shipped_policy_moves_the_bowl_through_a_server_in_the_other_environment(url, tmp_path):
    out = tmp_path / "results.json"
    main(
        f"bench --task libero/spatial/2 --policy {url} --strategies rtc+reflex --delays 4 "
        f"--episodes 3 --workers 1 --request-timeout 60 --json {out}".split()
    )
    (cell,) = json.loads(out.read_text())["results"]
    assert cell["success_rate"] > 0  # contacts amplify the last bits, which differ by processor
    assert cell["hold_steps"] == 0
