"""The results as a table, as JSON, and as a page that needs no network."""

from dataclasses import asdict
from pathlib import Path

from rich.table import Table

from segue.core.errors import needs_extra
from segue.core.files import write_json
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.evaluation import scores
from segue.g1.evaluation.plots import figures
from segue.g1.evaluation.protocols import TEXT_TICK
from segue.g1.evaluation.suite import Results

with needs_extra("g1-sim"):
    import jinja2
    from plotly.offline import get_plotlyjs

VERSION = 1
RESULTS, PAGE = "results.json", "report.html"
HEADINGS = ("What", "Result", "95% interval", "Trials", "Paper", "Target")


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3f}"


def _rows(results: Results) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name, score in results.scores.items():
        row, (low, high) = scores.ROWS[name], score.ci95
        bound = f"≥ {row.least}" if row.most is None else f"≤ {row.most}"
        target = {None: "", True: f"{bound}: met", False: f"{bound}: missed"}[score.met]
        interval = f"{_figure(low)}–{_figure(high)}"
        value, paper = _figure(score.value), _figure(row.paper)
        rows.append((row.title, value, interval, str(score.trials), paper, target))
    return rows


def _mismatches(results: Results) -> list[dict[str, str]]:
    names = {scores.FELL: "(fell)", scores.REFUSED: "(refused)"}
    names |= {label: behaviour.name for label, behaviour in enumerate(BEHAVIOURS)}
    return [
        {
            "text": run.trial.commands[TEXT_TICK].text,
            "means": names[run.trial.label],
            "seen_as": names[seen],
        }
        for run, seen in zip(results.runs.get("text", ()), results.seen_as, strict=True)
        if seen != run.trial.label
    ]


def table(results: Results) -> Table:
    shown = Table(*HEADINGS, box=None)
    for column in shown.columns[1:]:
        column.no_wrap = True
    for row in _rows(results):
        shown.add_row(*row, style="red" if row[-1].endswith("missed") else None)
    return shown


def write(folder: Path, results: Results, policy: str, safety: bool) -> None:
    about = {"policy": policy, "safety": safety, **asdict(results.protocols)}
    found = {"scores": results.scores, "text_mismatches": _mismatches(results)}
    write_json(folder / RESULTS, {"version": VERSION, **about, **found})
    template = Path(__file__).with_name("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        **about,
        headings=HEADINGS,
        rows=_rows(results),
        mismatches=found["text_mismatches"],
        plotly=get_plotlyjs(),
        figures=[
            figure.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False})
            for figure in figures(results)
        ],
    )
    (folder / PAGE).write_text(page, "utf-8")
