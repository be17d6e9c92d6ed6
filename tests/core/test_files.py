import pytest

import segue
from segue.core.files import staged_file, staged_folder


def test_interrupted_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "results.json").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), staged_file(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_folder_is_replaced_whole_and_keeps_other_files(tmp_path):
    for text in ("first", "second"):
        with staged_folder(tmp_path / "out", "manifest") as folder:
            (folder / "manifest").write_text(text)
            (folder / f"{text}.md").touch()
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / "out", "manifest") as folder:
        (folder / "manifest").write_text("third")
        raise KeyboardInterrupt
    assert (tmp_path / "out/manifest").read_text() == "second"
    assert {each.name for each in tmp_path.rglob("*")} == {
        "out",
        "manifest",
        "first.md",
        "second.md",
    }


def test_folder_of_something_else_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with (
        pytest.raises(segue.ConfigError, match="something else"),
        staged_folder(tmp_path, "manifest"),
    ):
        pass
