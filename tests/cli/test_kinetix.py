"""What `segue kinetix` settles before anything trains."""

from dataclasses import replace
from importlib.metadata import distribution

import pytest

from segue import MissingExtraError
from segue.bench.kinetix import pipeline
from segue.bench.kinetix.settings import PRESETS
from segue.cli import main
from segue.tasks.kinetix import stock


@pytest.mark.parametrize("words", ["--preset paper --width 64", "--width 64 --preset=paper"])
def test_typed_size_wins_over_the_preset_even_if_it_is_the_default(words, tmp_path, monkeypatch):
    shops = []
    monkeypatch.setattr(pipeline, "build", lambda shop, *_: shops.append(shop))
    monkeypatch.setattr(pipeline, "sweep", lambda *_: [])
    main(["kinetix", "--out", str(tmp_path), "--levels", " Catapult", *words.split()])
    assert [shop.sizes for shop in shops] == [replace(PRESETS["paper"], width=64)]


def test_missing_simulator_is_named_as_the_task_is_made(monkeypatch):
    monkeypatch.setattr(stock, "distribution", lambda name: distribution(f"{name}-absent"))
    with pytest.raises(MissingExtraError, match=r"\.\[kinetix\]"):
        stock.StockEngine(None)
