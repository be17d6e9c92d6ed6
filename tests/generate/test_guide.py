import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "policies.md"


def test_the_guides_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], names)
    assert names["action"].shape == (2,)
