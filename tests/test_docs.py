"""The manual against the program: its commands parse, its links lead somewhere, its code runs."""

import functools
import re
import shlex
from pathlib import Path

import pytest
import tyro

from segue.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each `segue` command in the page's shell blocks."""
    lines = "".join(blocks(page, "(?:ba)?sh")).replace("\\\n", " ")
    lines = re.sub(r"\$\(seq .*?\)", "1", lines)
    found = re.findall(r"(?:^ *|&& |/bin/)segue (.*?)(?= [&|>]|$)", lines, re.MULTILINE)
    return [shlex.split(each, comments=True) for each in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_command_has_options_that_exist(page, monkeypatch):
    parse, parsed = tyro.cli, []

    def parse_only(command, **options):
        parsed.append(parse(functools.wraps(command)(lambda *_, **__: None), **options))

    monkeypatch.setattr(tyro, "cli", parse_only)
    for words in commands(page):
        main(words)
    assert len(parsed) == len(commands(page))


@each_page
def test_every_link_within_the_project_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_a_strategy_takes_one_short_file(tmp_path, monkeypatch, capsys):
    page = ROOT / "docs" / "architecture.md"
    (tmp_path / "patient.py").write_text(blocks(page, "python")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    main([*commands(page)[0], "--episodes", "2", "--delays", "2", "--workers", "1"])
    assert "patient:Patient" in capsys.readouterr().out
